"""Finished runs."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
import sqlalchemy as sa

from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.schema import runs
from pdpp_pipeline.store.results import RunResult


class StoredRun(msgspec.Struct):
    run_id: str
    result: RunResult
    trigger: str
    dagster_run_id: str | None
    cursor_offsets: dict[str, int]  # Where the cursors that it committed are in its trace.
    years: dict[str, dict[int, Account]]  # By stream.
    finished: list[str]  # The streams that the connector saw through.
    changed_the_lake: bool


def store_run(ledger: Ledger, sequence: int, run: StoredRun, trace_bytes: int) -> None:
    started = run.result.started_at.timestamp() if run.result.started_at else 0
    columns = {"started": started, "trace_bytes": trace_bytes, "archived": False}
    ledger.put(runs, [{"sequence": sequence, **columns, "document": run}])


def remove_runs(ledger: Ledger, sequences: Iterable[int]) -> None:
    ledger.remove(runs, [{"sequence": sequence} for sequence in sequences])


def last_sequence(ledger: Ledger) -> int:
    query = ledger.select(runs, "sequence").order_by(runs.c.sequence.desc()).limit(1)
    return ledger.sql.scalar(query) or 0


def run_at(ledger: Ledger, sequence: int) -> StoredRun | None:
    return ledger.document(runs, StoredRun, sequence=sequence)


def latest_runs(ledger: Ledger, limit: int | None = None) -> list[StoredRun]:
    """Newest first."""
    query = ledger.select(runs).order_by(runs.c.sequence.desc()).limit(limit)
    return ledger.documents(query, StoredRun)


def runs_since(ledger: Ledger, moment: datetime) -> list[StoredRun]:
    query = ledger.select(runs).where(runs.c.started > moment.timestamp())
    return ledger.documents(query.order_by(runs.c.started), StoredRun)


def runs_of_size(ledger: Ledger, trace_bytes: int) -> list[StoredRun]:
    return ledger.documents(ledger.select(runs, trace_bytes=trace_bytes), StoredRun)


def runs_larger_than(ledger: Ledger, trace_bytes: int) -> list[StoredRun]:
    return ledger.documents(ledger.select(runs).where(runs.c.trace_bytes > trace_bytes), StoredRun)


def unarchived_runs(ledger: Ledger) -> list[StoredRun]:
    return ledger.documents(ledger.select(runs, archived=False), StoredRun)


def mark_archived(ledger: Ledger, sequence: int) -> None:
    where = sa.and_(runs.c.connection == ledger.connection, runs.c.sequence == sequence)
    ledger.sql.execute(runs.update().where(where).values(archived=True))


def trace_sizes(ledger: Ledger) -> dict[int, int]:
    """By sequence."""
    rows = ledger.sql.execute(ledger.select(runs, "sequence", "trace_bytes"))
    return {row.sequence: row.trace_bytes for row in rows}
