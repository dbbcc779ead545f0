"""Removing chosen runs from the traces and the ledger, in a way that recovery can finish."""

from collections import Counter
from pathlib import Path

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import sync_path, write_file
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.home.versions import decode_versioned
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.inventory import remove
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import StoredRun, latest_runs, remove_runs
from pdpp_pipeline.store.ledger.streams import StreamFacts, store_stream_facts, stream_facts
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_MARKER_VERSION = 1


class _Expiring(msgspec.Struct):
    incremental_streams: dict[str, list[str]]  # By run.
    version: int = _MARKER_VERSION


def begin_expiry(home: Home, name: str, incremental_streams: dict[str, list[str]]) -> None:
    write_file(_marker(home, name), msgspec.json.encode(_Expiring(incremental_streams)))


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


def _marker(home: Home, name: str) -> Path:
    return home.staging / f"{name}.expiring"


def records_received(runs: list[StoredRun]) -> Counter[str]:
    received: Counter[str] = Counter()
    for run in runs:
        received.update({stream: n["received"] for stream, n in run.result.streams.items()})
    return +received


def _agree(facts: dict[str, StreamFacts], runs: list[StoredRun]) -> bool:
    return records_received(runs) == Counter({name: stream.sent for name, stream in facts.items()})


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
