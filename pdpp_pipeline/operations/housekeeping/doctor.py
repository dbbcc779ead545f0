"""Whether the home, the tools and the settings are in order."""

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from pdpp_pipeline.errors import PdppError, UsageError, explain
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.settings.connection import Connection, load_connections, suggestion
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.runs.inputs import input_paths
from pdpp_pipeline.runs.pending import rebuild_marker, run_marker
from pdpp_pipeline.runs.policy import schedule_warning
from pdpp_pipeline.runs.process.launch import prepare
from pdpp_pipeline.runs.schedule import check_schedule
from pdpp_pipeline.store.inventory import (
    forget_marker,
    megabytes,
    stored_connections,
)
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.status import status_of

_LITTLE_ROOM = 10**9


@dataclass(frozen=True)
class Diagnosis:
    """`message` has counts, names and positions, never a record's values."""

    connection: str | None
    check: str
    status: Literal["ok", "warn", "error"]
    message: str


def examine(home: Home, names: tuple[str, ...] = ()) -> tuple[list[Diagnosis], list[str]]:
    """It fixes nothing. Also returns the connections whose stored data can be looked into."""
    found = [*_folder(home), ledger := _ledger(home)]
    stored = stored_connections(home) if ledger.status == "ok" else []
    try:
        connections = load_connections(home)
    except UsageError as error:
        return [*found, Diagnosis(None, "settings", "error", str(error))], stored
    known = sorted({*connections, *stored, *(p.stem for p in home.staging.glob("*.forgetting"))})
    for name in set(names).difference(known):
        raise UsageError(f"There is no connection {name!r}. {suggestion(name, known)}")
    message = f"{home.config} has {counted(len(connections), 'connection')}."
    found.append(Diagnosis(None, "settings", "ok", message))
    for name in names or known:
        found += _settings(name, connections.get(name))
        found += _unfinished(home, name)
        if name in stored:
            found += _stored(home, name)
    return found, [name for name in stored if not names or name in names]


def _folder(home: Home) -> Iterator[Diagnosis]:
    inner = [home.traces, home.lake, home.blobs, home.dagster, home.staging, home.root / "live"]
    if bad := [p for p in (home.root, *inner) if not os.access(p, os.R_OK | os.W_OK | os.X_OK)]:
        message = f"{bad[0]} is missing or cannot be written. Restore it, or fix its permissions."
        yield Diagnosis(None, "home", "error", message)
    elif _is_open(home.root) and any(map(_is_open, inner)):
        message = f"Other users can enter {home.root}. Run `chmod 700` on it."
        yield Diagnosis(None, "home", "warn", message)
    else:
        yield Diagnosis(None, "home", "ok", f"{home.root} is writable, and yours alone.")
    free = shutil.disk_usage(home.root).free
    if free < _LITTLE_ROOM:
        message = f"Only {megabytes(free)} are free. Run `pdpp prune`, or make room."
        yield Diagnosis(None, "disk", "warn", message)
    else:
        yield Diagnosis(None, "disk", "ok", f"{megabytes(free)} are free.")


def _is_open(folder: Path) -> bool:
    return bool(folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH))


def _ledger(home: Home) -> Diagnosis:
    try:
        with open_ledger(home, "") as ledger:
            verdict = ledger.sql.scalar(sa.text("PRAGMA quick_check(1)"))
    except (PdppError, OSError) as error:
        return Diagnosis(None, "ledger", "error", explain(error))
    if verdict != "ok":
        message = (
            f"{home.ledger} is damaged. Move it away, and run `pdpp rebuild` for each connection."
        )
        return Diagnosis(None, "ledger", "error", message)
    return Diagnosis(None, "ledger", "ok", "It is intact.")


def _settings(name: str, connection: Connection | UsageError | None) -> Iterator[Diagnosis]:
    if connection is None:
        message = (
            f"It has data, but is not in pdpp.toml. Add it again, or run `pdpp forget {name}`."
        )
        yield Diagnosis(name, "settings", "warn", message)
        return
    try:
        if isinstance(connection, UsageError):
            raise connection
        check_schedule(connection)
        prepare(connection)
    except UsageError as error:
        yield Diagnosis(name, "settings", "error", str(error))
        return
    yield Diagnosis(name, "settings", "ok", "Its manifest, command, tools and secrets are there.")
    if warning := schedule_warning(connection):
        yield Diagnosis(name, "schedule", "warn", f"It has a schedule, but {warning}")
    for path in input_paths(connection):
        if not os.access(path, os.R_OK):
            message = f"{path} is missing or cannot be read. Put it back, or correct the setting."
            yield Diagnosis(name, "input", "warn", message)


def _unfinished(home: Home, name: str) -> Iterator[Diagnosis]:
    steps = {
        forget_marker(home, name): "A `pdpp forget` was interrupted. Run it again.",
        run_marker(home, name): f"A run could not be finished. `pdpp sync {name}` says why.",
        rebuild_marker(home, name): f"A rebuild was interrupted. Run `pdpp rebuild {name}`.",
    }
    for marker, message in steps.items():
        if marker.exists() and not is_locked(home, name):
            yield Diagnosis(name, "unfinished", "error", message)


def _stored(home: Home, name: str) -> Iterator[Diagnosis]:
    with open_ledger(home, name) as ledger:
        if status_of(ledger).needs_owner:
            message = "It is paused until you act. `pdpp status` says why."
            yield Diagnosis(name, "paused", "warn", message)
    tables = Tables(home.lake / name)
    folders, problems = tables.all_folders(), []
    for folder in folders:
        try:
            table = Table(tables.root / folder)
            _ = table.layout  # One of a newer format is refused.
        except PdppError as error:
            problems.append(str(error))
            continue
        problems += [
            f"{path} is gone, or not the size that its log says. Run `pdpp rebuild {name}`."
            for file, path in zip(table.files, table.paths, strict=True)
            if not path.exists() or path.stat().st_size != file.size
        ]
    yield summed_up(name, "tables", problems, f"{counted(len(folders), 'table')} with all files.")


def summed_up(name: str, check: str, problems: list[str], all_well: str) -> Diagnosis:
    if not problems:
        return Diagnosis(name, check, "ok", all_well)
    more = f" ({len(problems) - 1:,} more like it.)" if problems[1:] else ""
    return Diagnosis(name, check, "error", problems[0] + more)
