"""What the owner can do to cursors and years. Each goes into the journal, then the ledger."""

import json
from typing import Any

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection, suggestion
from pdpp_pipeline.store.journal import JOURNAL_VERSION, Action, append_action
from pdpp_pipeline.store.ledger import cursors, runs, schema, years
from pdpp_pipeline.store.ledger.database import Ledger, open_ledger
from pdpp_pipeline.store.ledger.status import status_of, store_status
from pdpp_pipeline.store.traces.store import Trace, find_trace, sequence_of


def thaw(connection: Connection, year: int) -> None:
    with open_ledger(connection.home, connection.name) as ledger:
        known = years.stored_years(ledger).values()
    if not any(entry.spans(year) and (entry.is_frozen or entry.change) for entry in known):
        name = connection.name
        raise UsageError(f"{year} of {name} is not frozen. `pdpp years {name}` shows which are.")
    perform(connection.home, connection.name, action="thaw", year=year)


def reset_cursor(connection: Connection, stream: str) -> None:
    if stream not in connection.manifest.streams:
        hint = suggestion(stream, connection.manifest.streams)
        raise UsageError(f"{connection.name} has no stream {stream!r}. {hint}")
    perform(connection.home, connection.name, action="reset", stream=stream)


def rewind(connection: Connection, run_id: str) -> None:
    """Set every cursor to what it was when that run had finished. No row changes."""
    home, name = connection.home, connection.name
    trace = find_trace(home, run_id)
    if trace.connection != name:
        raise UsageError(f"{run_id} is a run of {trace.connection}, not of {name}.")
    with open_ledger(home, name) as ledger:
        history = [
            r for r in runs.latest_runs(ledger) if sequence_of(r.run_id) <= sequence_of(run_id)
        ]
    places: dict[str, tuple[str, int]] = {}
    for run in history:
        places = {s: (run.run_id, offset) for s, offset in run.cursor_offsets.items()} | places
    _read_cursors(home, places)  # Fail now if a trace is gone, and not once it is in the journal.
    perform(home, name, action="rewind", cursors=places)


def resume(connection: Connection) -> None:
    """The owner has acted, so schedules may start the connector again."""
    home, name = connection.home, connection.name
    with open_ledger(home, name) as ledger:
        if not ((status := status_of(ledger)).needs_owner or status.told):
            return
    with home.backend.ledger_lock(name), open_ledger(home, name, write=True) as ledger:
        status = status_of(ledger)
        status.needs_owner, status.told = None, []
        store_status(ledger, status)


def perform(home: Home, name: str, **fields: Any) -> None:
    with locked(home, name), open_ledger(home, name, write=True) as ledger:
        after = runs.last_sequence(ledger)
        action = Action(version=JOURNAL_VERSION, at=system_clock(), after_sequence=after, **fields)
        append_action(home, name, action)
        apply_action(home, ledger, action)


def apply_action(home: Home, ledger: Ledger, action: Action) -> None:
    if action.action == "thaw":
        thawed = [e for e in years.stored_years(ledger).values() if e.spans(action.year or 0)]
        for entry in thawed:
            entry.reopen()
            entry.change = None
        years.store_years(ledger, thawed)
    elif action.action == "reset":
        cursors.clear_cursor(ledger, action.stream or "")
    elif action.action == "rewind":
        ledger.clear(schema.cursors)
        for stream, text in _read_cursors(home, action.cursors).items():
            cursors.store_cursors(ledger, action.cursors[stream][0], {stream: text})


def _read_cursors(home: Home, places: dict[str, tuple[str, int]]) -> dict[str, str]:
    return {
        stream: json.dumps(json.loads(Trace(home, run_id).line_at(offset))["cursor"])
        for stream, (run_id, offset) in places.items()
    }
