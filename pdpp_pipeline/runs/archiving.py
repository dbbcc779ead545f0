"""Keeping each finished run's trace as Parquet."""

from pdpp_pipeline.home import Home
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import mark_archived, unarchived_runs
from pdpp_pipeline.store.traces.archive import write_archive
from pdpp_pipeline.store.traces.store import Trace, sequence_of


def archive_runs(home: Home, name: str) -> dict[str, int]:
    """Those that are not archived yet. Returns the lines of each. The caller holds the lock."""
    with open_ledger(home, name) as ledger:
        traces = [Trace(home, run.run_id) for run in unarchived_runs(ledger)]
    lines = {}
    for trace in traces:
        if trace.path.exists():
            lines[trace.run_id] = write_archive(trace.run_id, trace.chunks(), trace.archive)
        with open_ledger(home, name, write=True) as ledger:
            mark_archived(ledger, sequence_of(trace.run_id))
    return lines
