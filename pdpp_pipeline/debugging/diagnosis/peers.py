"""Other connectors that failed as this one did, at about the same time."""

from datetime import timedelta
from typing import NamedTuple

from pdpp_pipeline.debugging.diagnosis.crash import crash_of
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import run_at, runs_since
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_WINDOW = timedelta(hours=2)


class Peer(NamedTuple):
    run_id: str
    worked_before: bool


def failing_alike(connection: Connection, result: RunResult) -> list[Peer]:
    """One for each other connector. Two accounts of one connector share its bugs."""
    home, started = connection.home, result.started_at
    if started is None:
        return []
    signature, peers = _signature(connection, result), {}
    for other in load_connections(home).values():
        if not isinstance(other, Connection) or _program(other) == _program(connection):
            continue
        with open_ledger(home, other.name) as ledger:
            for run in runs_since(ledger, started - _WINDOW):
                if (run.result.started_at or started) > started + _WINDOW:
                    break
                if run.result.status == "failed" and _signature(other, run.result) == signature:
                    previous = run_at(ledger, sequence_of(run.run_id) - 1)
                    worked = previous is not None and not previous.result.failed
                    peers[_program(other)] = Peer(run.run_id, worked)
                    break
    return list(peers.values())


def _program(connection: Connection) -> tuple[str, ...]:
    return connection.manifest.key, str(connection.cwd), *connection.command


def _signature(connection: Connection, result: RunResult) -> tuple[object, ...]:
    assert result.error is not None and result.run_id is not None
    crash = crash_of(Trace(connection.home, result.run_id))
    fault = result.error
    # These codes say little, so the message, with its exit status, must agree as well.
    detail = fault.message if fault.code in (None, "no_done") else None
    return fault.code, detail, crash and crash.exception
