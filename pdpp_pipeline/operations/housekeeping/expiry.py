"""Removing runs that changed nothing.

A run goes only from between two runs of its own shape, so every stretch of alike runs keeps its
first and its last. That is why a rebuild, even of a lost ledger, comes to the same findings.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import sync_path, write_file
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.home.settings.declared import signs_in_with_password
from pdpp_pipeline.home.versions import decode_versioned
from pdpp_pipeline.operations.housekeeping.inventory import remove
from pdpp_pipeline.operations.housekeeping.shapes import shapes_of
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.journal import read_journal
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import Ledger, open_ledger
from pdpp_pipeline.store.ledger.gaps import all_gaps
from pdpp_pipeline.store.ledger.runs import StoredRun, latest_runs, remove_runs
from pdpp_pipeline.store.ledger.status import standing_of
from pdpp_pipeline.store.ledger.streams import StreamFacts, store_stream_facts, stream_facts
from pdpp_pipeline.store.ledger.totals import StoredTotal, totals_revisions
from pdpp_pipeline.store.ledger.years import stored_years
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_MARKER_VERSION = 1
_LOGIN_WINDOW = timedelta(days=1)
_RUN_COLUMNS = "COLUMNS('^_run_id$|^missed_by_run_id$')"


class _Expiring(msgspec.Struct):
    incremental_streams: dict[str, list[str]]  # By run.
    version: int = _MARKER_VERSION


def expire_runs(home: Home, name: str, before: datetime, now: datetime) -> tuple[int, int]:
    """Returns the runs that went, and their bytes. The caller holds the lock, and has recovered."""
    if chosen := _choose(home, name, before, now):
        write_file(_marker(home, name), msgspec.json.encode(_Expiring(chosen)))
    return finish_expiry(home, name)


def finish_expiry(home: Home, name: str) -> tuple[int, int]:
    """Files go first: a rebuild would enter a trace that the ledger lacks as the newest run."""
    marker = _marker(home, name)
    if not marker.exists():
        return 0, 0
    going = decode_versioned(
        marker.read_bytes(), _Expiring, _MARKER_VERSION, marker
    ).incremental_streams
    traces = [Trace(home, run_id) for run_id in going]
    size = remove(trace.beside("run.json") for trace in traces)
    size += remove(p for p in home.traces.glob(f"{name}-*") if p.name.partition(".")[0] in going)
    size += remove(trace.archive for trace in traces)
    sync_path(home.traces)
    with committing(home, name), open_ledger(home, name, write=True) as ledger:
        facts, runs = stream_facts(ledger), latest_runs(ledger)
        if _agree(facts, runs):  # Otherwise a rebuild has come between, and left them out.
            for stream in facts.values():
                _deduct(stream, runs, going)
            store_stream_facts(ledger, facts)
        remove_runs(ledger, map(sequence_of, going))
    marker.unlink()
    return len(going), size


def runs_of_gaps(ledger: Ledger) -> set[str | None]:
    gaps = all_gaps(ledger)
    return {run for g in gaps for run in (g.first_run_id, g.last_run_id, g.closed_by_run_id)}


def _marker(home: Home, name: str) -> Path:
    return home.staging / f"{name}.expiring"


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
    may_hold_deletes = any(s in facts and facts[s].ignored_deletes for s in _received([run]))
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
    standing = standing_of(ledger)
    yield from (standing.last_run_id, *standing.backfilled.values())


def _cited_by_tables(home: Home, name: str) -> set[str]:
    """A rebuild under a changed manifest can give rows to a run that first had none."""
    tables, cited = Tables(home.lake / name), set()
    with duck.scratch() as database:
        for folder in tables.all_folders():
            if paths := Table(tables.root / folder).paths:
                query = f"SELECT DISTINCT {_RUN_COLUMNS} FROM {duck.parquet(paths)}"
                cited |= {run for row in database.execute(query).fetchall() for run in row}
    return cited


def _received(runs: list[StoredRun]) -> Counter[str]:
    received: Counter[str] = Counter()
    for run in runs:
        received.update({stream: n["received"] for stream, n in run.result.streams.items()})
    return +received


def _agree(facts: dict[str, StreamFacts], runs: list[StoredRun]) -> bool:
    return _received(runs) == Counter({name: stream.sent for name, stream in facts.items()})


def _deduct(facts: StreamFacts, runs: list[StoredRun], going: dict[str, list[str]]) -> None:
    """A stream's account is that of the traces that are kept. `runs` has the newest first."""
    for run in (run for run in runs if run.run_id in going):
        for year, account in run.years.get(facts.stream, {}).items():
            facts.sent -= account.received
            facts.by_year[year] = facts.by_year.get(year, Account()) + Account(
                unchanged=-account.unchanged, rejected=-account.rejected
            )
    facts.by_year = {year: a for year, a in facts.by_year.items() if a != Account()}
    full = facts.last_full
    last_full = sequence_of(full.run_id) if full else 0
    incremental = {run_id for run_id, streams in going.items() if facts.stream in streams}
    syncs = [
        run.run_id
        for run in runs
        if facts.stream in run.finished and run.result.kind in ("sync", "full")
    ]
    since = {run_id for run_id in syncs if sequence_of(run_id) > last_full}
    facts.incremental_runs = max(facts.incremental_runs - len(incremental & since), 0)
    if full is not None:
        earlier = [run_id for run_id in syncs if sequence_of(run_id) < last_full]
        counted = earlier[: full.incremental_runs_before]
        full.incremental_runs_before -= len(incremental.intersection(counted))
