"""Choosing the runs that changed nothing, and can be removed.

A run goes only from between two runs of its own shape, so every series of alike runs keeps its
first and its last. That is why a rebuild, even of a lost ledger, comes to the same findings.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.declared import signs_in_with_password
from pdpp_pipeline.operations.housekeeping.shapes import shapes_of
from pdpp_pipeline.runs.expiry import begin_expiry, finish_expiry, records_received
from pdpp_pipeline.store.journal import read_journal
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import Ledger, open_ledger
from pdpp_pipeline.store.ledger.gaps import all_gaps
from pdpp_pipeline.store.ledger.runs import StoredRun, latest_runs
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.ledger.streams import StreamFacts, stream_facts
from pdpp_pipeline.store.ledger.totals import StoredTotal, totals_revisions
from pdpp_pipeline.store.ledger.years import stored_years
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_LOGIN_WINDOW = timedelta(days=1)
_RUN_COLUMNS = "COLUMNS('^_run_id$|^missed_by_run_id$')"


def expire_runs(home: Home, name: str, before: datetime, now: datetime) -> tuple[int, int]:
    """Returns the runs that went, and their bytes. The caller holds the lock, and has recovered."""
    if chosen := _choose(home, name, before, now):
        begin_expiry(home, name, chosen)
    return finish_expiry(home, name)


def runs_of_gaps(ledger: Ledger) -> set[str | None]:
    gaps = all_gaps(ledger)
    return {run for g in gaps for run in (g.first_run_id, g.last_run_id, g.closed_by_run_id)}


def _choose(home: Home, name: str, before: datetime, now: datetime) -> dict[str, list[str]]:
    with open_ledger(home, name) as ledger:
        runs, facts = latest_runs(ledger), stream_facts(ledger)
        needed = {*runs_of_gaps(ledger), *_cited_by_the_ledger(ledger)}
    journal = read_journal(home, name)
    needed |= {run_id for action in journal for run_id, _ in action.cursors.values()}
    acted_after = {action.after_sequence for action in journal}
    trios = [
        (later, run, earlier)
        for later, run, earlier in zip(runs, runs[1:], runs[2:], strict=False)
        if run.run_id not in needed
        and sequence_of(run.run_id) not in acted_after
        and _changed_nothing(run, facts)
        and _has_served(Trace(home, run.run_id), run, before, now)
        and all(_is_readable(Trace(home, other.run_id)) for other in (later, run, earlier))
    ]
    if not trios:
        return {}
    shapes = shapes_of(home, name, {run.run_id: run for trio in trios for run in trio})
    with_rows = _cited_by_tables(home, name)
    return {
        trio[1].run_id: shapes[trio[1].run_id].incremental_streams
        for trio in trios
        if len({shapes[run.run_id].digest for run in trio}) == 1 and trio[1].run_id not in with_rows
    }


def _changed_nothing(run: StoredRun, facts: dict[str, StreamFacts]) -> bool:
    # Ignored deletes are counted for the stream alone, so any run that sent it may hold some.
    may_hold_deletes = any(s in facts and facts[s].ignored_deletes for s in records_received([run]))
    return not (
        run.changed_the_lake or run.result.failed or run.result.kind == "import" or may_hold_deletes
    )


def _has_served(trace: Trace, run: StoredRun, before: datetime, now: datetime) -> bool:
    started = run.result.started_at
    if started is None or (run.result.ended_at or started) > before or trace.cassette.exists():
        return False
    return started <= now - _LOGIN_WINDOW or (
        _is_readable(trace) and not signs_in_with_password(trace.manifest)
    )


def _is_readable(trace: Trace) -> bool:
    notes = ("run.json", "start.json", "manifest.json")
    return trace.exists and all(trace.beside(suffix).exists() for suffix in notes)


def _cited_by_the_ledger(ledger: Ledger) -> Iterator[str | None]:
    yield from (cursor.run_id for cursor in stored_cursors(ledger).values())
    yield from (t.run_id for t in ledger.documents(ledger.select(schema.totals), StoredTotal))
    yield from totals_revisions(ledger).values()
    for year in stored_years(ledger).values():
        yield from year.witnesses
        yield year.change.run_id if year.change else None
    for stream in stream_facts(ledger).values():
        yield stream.last_full.run_id if stream.last_full else None
    status = status_of(ledger)
    yield from (status.last_run_id, *status.backfilled.values())


def _cited_by_tables(home: Home, name: str) -> set[str]:
    """A rebuild under a changed manifest can give rows to a run that first had none."""
    tables, cited = Tables(home.lake / name), set()
    with duck.scratch() as database:
        for folder in tables.all_folders():
            if paths := Table(tables.root / folder).paths:
                query = f"SELECT DISTINCT {_RUN_COLUMNS} FROM {duck.parquet(paths)}"
                cited |= {run for row in database.execute(query).fetchall() for run in row}
    return cited
