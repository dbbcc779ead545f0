"""What an old run no longer needs: the .jsonl that its archive repeats, and its START's cursors."""

import json
from datetime import datetime
from typing import Any

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.operations.housekeeping.expiry import runs_of_gaps
from pdpp_pipeline.runs.archiving import drop_plain_copy
from pdpp_pipeline.store.journal import key_digest
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.traces.store import Trace

_LARGE_CURSOR_BYTES = 64 * 2**10


def thin_traces(home: Home, name: str, before: datetime) -> tuple[int, int]:
    """Returns how many .jsonl files went, and the bytes freed. The caller holds the lock."""
    with open_ledger(home, name) as ledger:
        runs, compared = latest_runs(ledger), runs_of_gaps(ledger)
    dropped = freed = 0
    for run in runs:
        ended = run.result.ended_at or run.result.started_at
        if ended is None or ended > before:
            continue
        trace = Trace(home, run.run_id)
        if run.run_id not in compared:  # A gap may close on a run from the very same cursors.
            freed += _shorten_start(trace)
        if trace.path.exists() and not run.result.failed:
            dropped, freed = dropped + 1, freed + drop_plain_copy(trace)
    return dropped, freed


def cursor_stand_in(home: Home, cursor: Any) -> dict[str, str]:
    """A rebuild asks only whether a START had a cursor, and whether two had the same."""
    return {"pdpp_cursor_digest_v1": key_digest(home, json.dumps(cursor, sort_keys=True))}


def _shorten_start(trace: Trace) -> int:
    path = trace.beside("start.json")
    if not path.exists() or (size := path.stat().st_size) < _LARGE_CURSOR_BYTES:
        return 0
    start = json.loads(path.read_bytes())
    large = {
        stream: cursor_stand_in(trace.home, cursor)
        for stream, cursor in (start.get("state") or {}).items()
        if len(json.dumps(cursor)) >= _LARGE_CURSOR_BYTES
    }
    if large:
        write_file(path, json.dumps(start | {"state": start["state"] | large}).encode() + b"\n")
    return size - path.stat().st_size
