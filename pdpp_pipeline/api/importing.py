"""Importing exports, from Python or by `pdpp import`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pdpp_pipeline.api.homes import HomePath, open_home
from pdpp_pipeline.api.syncing import Synced, sync_connection
from pdpp_pipeline.errors import BusyError, UsageError, storage_errors
from pdpp_pipeline.home.settings.connection import Connection, absolute
from pdpp_pipeline.operations.importing.planning import Plan, Question, Step, Wishes, plan_import
from pdpp_pipeline.operations.importing.recording import note_landed, record
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import open_gaps
from pdpp_pipeline.store.results import not_started

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class FoundExport:
    path: str
    what: str
    state: str  # Before this import: new, unfinished, imported, copy or undecided.
    connection: str | None
    account: str | None
    note: str | None


@dataclass
class Imported:
    exports: list[FoundExport]
    passed_over: dict[str, str]  # Each path, with the reason.
    notes: list[str]
    synced: dict[str, Synced] = field(default_factory=dict)
    missing: dict[str, list[str]] = field(default_factory=dict)  # Each connection's open gaps.

    @property
    def ok(self) -> bool:
        return all(synced.ok for synced in self.synced.values())


class Owner:
    """Whoever watches an import. This one sees nothing, knows no answer, and agrees."""

    has_stopped = False

    def progress(self, doing: str, done: int, total: int) -> None:
        """It may be called from any thread."""

    def answer(self, question: Question) -> str | None:
        return None

    def approves(self, plan: Plan) -> bool:
        return True

    def sync(self, connection: Connection) -> Synced:
        try:
            return sync_connection(connection, RunRequest(), Observer())
        except (UsageError, BusyError) as error:
            return Synced(not_started(connection.name, str(error)), [])


def import_exports(
    paths: _Path | Iterable[_Path],
    *,
    home: HomePath = None,
    into: str | None = None,
    account: str | None = None,
    connectors: Iterable[_Path] = (),
    dry_run: bool = False,
    _owner: Owner | None = None,
) -> Imported:
    """As `pdpp import --yes`. It makes the home. A failed run is returned, not raised."""
    owner, opened = _owner or Owner(), open_home(home, create=True)
    places = [absolute(path, Path.cwd()) for path in _several(paths)]
    with storage_errors(opened.root):
        opened.backend.refresh()
        wishes = Wishes(into, account, _several(connectors))
        plan = plan_import(opened, places, wishes, owner.answer, owner.progress)
        passed_over = {str(path): reason for path, reason in plan.passed_over.items()}
        imported = Imported(list(map(_described, plan.steps)), passed_over, plan.notes)
        if owner.approves(plan) and not dry_run:
            _carry_out(plan, owner, imported)
    return imported


def _carry_out(plan: Plan, owner: Owner, imported: Imported) -> None:
    holders = list(dict.fromkeys(step.holder for step in plan.steps if step.holder))
    changed = {step.holder for step in plan.steps if step.export}.union(plan.to_sync)
    connections = []
    for holder in filter(changed.__contains__, holders):
        try:
            connection = record(plan, holder)
            connections += [connection] if holder in plan.to_sync else []
        except BusyError as error:
            if holder in plan.to_sync:
                imported.synced[holder.name] = Synced(not_started(holder.name, str(error)), [])
    for connection in connections:
        if owner.has_stopped:
            break
        synced = imported.synced[connection.name] = owner.sync(connection)
        for path in () if synced.run.failed else note_landed(connection):
            imported.notes.append(f"{path} has changed or gone, maybe unread. Import it again.")
    for holder in holders:
        with open_ledger(plan.home, holder.name) as ledger:
            gaps = open_gaps(ledger)
        accepted = holder.connection.settings.acceptance if holder.connection else None
        messages = [
            stored.gap.message or stored.gap.reason
            for stored in gaps
            if not (accepted and accepted("no_open_gaps", stored.gap.stream, id=stored.id))
        ]
        if messages:
            imported.missing[holder.name] = list(dict.fromkeys(messages))


def _described(step: Step) -> FoundExport:
    return FoundExport(
        str(step.path),
        step.what,
        step.state,
        step.holder.name if step.holder else None,
        step.account,
        step.note,
    )


def _several(paths: _Path | Iterable[_Path]) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return [os.fspath(path) for path in listed]
