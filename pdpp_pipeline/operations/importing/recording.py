"""Carrying out a plan up to the sync: the connections, and their lists of imported files."""

import os
import unicodedata
from itertools import count
from pathlib import Path

from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import Connection, load_connection
from pdpp_pipeline.home.settings.file import editing
from pdpp_pipeline.operations.importing.accounts import Holder
from pdpp_pipeline.operations.importing.finding import Export
from pdpp_pipeline.operations.importing.listing import Listing
from pdpp_pipeline.operations.importing.planning import Plan, Step
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.inputs import input_paths
from pdpp_pipeline.store.imports import ImportedExport, ImportedFile, read_imports, write_imports


def options_to_set(holder: Holder) -> Json:
    """Those that the connector wants for an import, where the owner has not chosen otherwise."""
    importing = holder.connector.model.manifest.importing
    chosen = holder.connection.settings.options if holder.connection else {}
    return {k: v for k, v in (importing.options if importing else {}).items() if k not in chosen}


def record(plan: Plan, holder: Holder) -> Connection:
    """From here on any sync of the connection reads the files, so a killed import goes on."""
    steps = [step for step in plan.steps if step.holder is holder and step.export]
    connection = _configured(plan, holder)
    with locked(plan.home, holder.name):
        entries = read_imports(plan.home, holder.name)
        for step in sorted(steps, key=lambda step: step.state == "copy"):
            _note(step, entries, connection, plan.listing)
        if steps:
            write_imports(plan.home, holder.name, entries)
    return connection


def note_landed(connection: Connection) -> list[str]:
    """After a sync that did not fail. Returns the paths that it may have missed, and drops them."""
    with locked(connection.home, connection.name):
        entries = read_imports(connection.home, connection.name)
        waiting = [entry for entry in entries if not entry.has_landed]
        for entry in waiting:
            entry.has_landed = entry.is_unchanged
        write_imports(connection.home, connection.name, [e for e in entries if e.has_landed])
    return [entry.path for entry in waiting if not entry.has_landed]


def _configured(plan: Plan, holder: Holder) -> Connection:
    home, options = plan.home, options_to_set(holder)
    if holder.connection is None:
        model = holder.connector.model.settings
        table = {key: getattr(model, key) for key in ("connector", "manifest", "command", "cwd")}
        table |= {"imported": True, "options": options}
        return add_connection(home, holder.name, table, {}, {})[0]
    if holder in plan.to_sync and (options or not holder.connection.settings.imported):
        with editing(home) as connections:
            connections[holder.name]["imported"] = True
            if options:
                connections[holder.name].setdefault("options", {}).update(options)
    return load_connection(home, holder.name)


def _note(
    step: Step, entries: list[ImportedExport], connection: Connection, listing: Listing
) -> None:
    export = step.export
    assert export
    same = next((entry for entry in entries if entry.digest == export.digest), None)
    if step.state == "copy":
        if same and len(export.files) == 1:
            copy = ImportedFile("", *listing.stamp(export.path))
            same.copies = [*(c for c in same.copies if c.is_unchanged and c != copy), copy]
        return
    replaced = step.earlier.digest if step.earlier else export.digest
    earlier = next((entry for entry in entries if entry.digest == replaced), None)
    entries[:] = [entry for entry in entries if entry is not earlier]
    has_moved = earlier is not None and step.state != "new"
    names = [file.name for file in earlier.files] if earlier and has_moved else []
    if not names or _are_taken(names, export, entries):
        names = _free_names(export, entries, connection)
    entry = ImportedExport(
        what=step.what,
        path=str(export.path),
        digest=export.digest,
        files=[
            ImportedFile(n, *listing.stamp(f)) for n, f in zip(names, export.files, strict=True)
        ],
        account=export.identity.account or (earlier.account if earlier else None),
        part_of=export.sign.part_of,
        folder=export.folder or (earlier.folder if earlier and has_moved else None),
        has_landed=step.state == "imported",
    )
    entries.append(entry)


def _free_names(export: Export, entries: list[ImportedExport], connection: Connection) -> list[str]:
    """As if `path` were the export itself. A number in front tells it from another of its name."""
    own = {path.name for path in input_paths(connection) if path.resolve() != export.root}
    folder = f"{export.folder}/" if export.folder else ""
    for number in count(1):
        prefix = folder if number == 1 else f"{number}/{folder}"
        names = [_tidy(prefix + export.inner_name(file)) for file in export.files]
        if not (_are_taken(names, export, entries) or names[0].partition("/")[0] in own):
            break
    return names


def _are_taken(names: list[str], export: Export, entries: list[ImportedExport]) -> bool:
    """A file in the place of an earlier one takes its name, and so closes its gaps."""
    top = _top(names[0], export)
    places = {str(export.path), str(export.root), *map(str, export.files)}
    return any(
        entry.path not in places and f"{entry.files[0].name}/".startswith(f"{top}/")
        for entry in entries
    )


def _top(name: str, export: Export) -> str:
    """The part of the first file's name that stands for the export's root."""
    depth = len(export.files[0].relative_to(export.root).parts)
    return name.rsplit("/", depth)[0]


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(Path(name)).decode(errors="replace"))
