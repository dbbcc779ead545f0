"""Traces, tables and ledger against each other. Every byte is read, and nothing is fixed."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from pdpp_pipeline.errors import BusyError, PdppError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.operations.housekeeping.doctor import Diagnosis, summed_up
from pdpp_pipeline.operations.housekeeping.shapes import judged
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.inventory import manifest_of, remove
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import DamagedTable, Table
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import open_gaps
from pdpp_pipeline.store.ledger.runs import StoredRun, latest_runs, trace_sizes
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.ledger.totals import StoredTotal
from pdpp_pipeline.store.ledger.years import stored_years
from pdpp_pipeline.store.traces.archive import holds_exactly
from pdpp_pipeline.store.traces.store import Trace, sequence_of, traces_of

_RESTORE = "Restore it from a backup."


def examine_deeply(home: Home, name: str) -> list[Diagnosis]:
    try:
        with storage_errors(home.root), locked(home, name):
            traces = _traces(home, name)
            if traces.status == "ok":
                return [traces, *_against_a_rebuild(home, name), _blobs(home, name)]
            message = "Tables and ledger cannot be compared with traces that are not in order."
            return [traces, Diagnosis(name, "rows", "warn", message), _blobs(home, name)]
    except BusyError as error:
        return [Diagnosis(name, "traces", "warn", f"Not checked. {error}")]
    except PdppError as error:
        return [Diagnosis(name, "rows", "error", str(error))]


def _traces(home: Home, name: str) -> Diagnosis:
    with open_ledger(home, name) as ledger:
        runs = {run.run_id: run for run in reversed(latest_runs(ledger))}
        sizes = trace_sizes(ledger)
    problems = [
        f"The ledger lacks the run {trace.run_id}. Run `pdpp rebuild {name}`."
        for trace in traces_of(home, name)
        if trace.run_id not in runs
    ]
    for run_id, run in runs.items():
        problems += _trace_problems(Trace(home, run_id), run, sizes[sequence_of(run_id)])
    all_well = f"{counted(len(runs), 'trace')}, each as the ledger and its archive say."
    return summed_up(name, "traces", problems, all_well)


def _trace_problems(trace: Trace, run: StoredRun, size: int) -> Iterator[str]:
    path = trace.path if trace.path.exists() else trace.archive
    try:
        report = judged(trace).verdict.report
    except PdppError as error:
        yield str(error)
        return
    except (OSError, pa.ArrowException, ValueError, KeyError):
        yield f"{path}, or a note beside it, cannot be read. {_RESTORE}"
        return
    has_both = trace.path.exists() and trace.archive.exists()
    entered = Counter({stream: n["received"] for stream, n in run.result.streams.items()})
    if report.end.offset != size:
        yield f"{path} has {report.end.offset:,} bytes, and the ledger says {size:,}. {_RESTORE}"
    elif report.received != entered:
        yield (
            f"{path} holds {counted(report.received.total(), 'record')}, and the ledger says"
            f" {entered.total():,}, or has them in other streams. {_RESTORE}"
        )
    elif has_both and not holds_exactly(trace.archive, trace.chunks()):
        yield f"{trace.archive} differs from {path}. Delete the one that is damaged."


def _against_a_rebuild(home: Home, name: str) -> list[Diagnosis]:
    """The traces are landed again in a scratch home, which then must equal this one."""
    scratch = Home(home.staging / f"{name}.doctor")
    remove([scratch.root])
    try:
        scratch.open().traces.rmdir()
        scratch.traces.symlink_to(home.traces)
        if home.journal(name).exists():
            scratch.journal(name).parent.mkdir()
            shutil.copy(home.journal(name), scratch.journal(name))
        rebuild(scratch, name, manifest_of(home, name))
        with duck.scratch() as database:
            rows = list(_table_problems(database, home, scratch, name))
        stored, derived = _ledger_facts(home, name), _ledger_facts(scratch, name)
    finally:
        remove([scratch.root])
    facts = [
        f"The {what} in the ledger are not those that the traces give. Move {home.ledger} away,"
        " and run `pdpp rebuild` for each connection."
        for what in stored
        if stored[what] != derived[what]
    ]
    return [
        summed_up(name, "rows", rows, "Every table has the very rows that the traces give."),
        summed_up(
            name, "facts", facts, f"The ledger's {', '.join(stored)} follow from the traces."
        ),
    ]


def _table_problems(
    database: duckdb.DuckDBPyConnection, home: Home, scratch: Home, name: str
) -> Iterator[str]:
    stored, derived = Tables(home.lake / name), Tables(scratch.lake / name)
    for folder in sorted({*stored.all_folders(), *derived.all_folders()}):
        path, wanted = stored.root / folder, _fingerprint(database, derived.root / folder)
        try:
            found = _fingerprint(database, path)
        except (DamagedTable, duckdb.Error):
            yield f"{path} cannot be read. Run `pdpp rebuild {name}`."
            continue
        if found != wanted:
            differs = "other values" if found[0] == wanted[0] else f"{wanted[0]:,}"
            rows = counted(found[0], "row")
            yield f"{path} has {rows}, and the traces give {differs}. Run `pdpp rebuild {name}`."


def _fingerprint(database: duckdb.DuckDBPyConnection, path: Path) -> tuple[int, int]:
    """The rows, and a digest that does not depend on their order or their files."""
    table, rows, digest = Table(path), 0, 0
    for file in table.files:
        query = f"""SELECT count(*), sum(md5_number_lower(
            json_array({file.year or 0}, *COLUMNS(*))::VARCHAR))
            FROM {duck.parquet([path / file.path])}"""
        ((count, part),) = database.execute(query).fetchall()
        rows, digest = rows + count, digest + (part or 0)
    return rows, digest


def _ledger_facts(home: Home, name: str) -> dict[str, Any]:
    gone = Forgotten.of(home, name).streams
    with open_ledger(home, name) as ledger:
        totals = ledger.documents(ledger.select(schema.totals), StoredTotal)
        return {
            "counts": {
                stream: (facts.sent, facts.total, facts.lost)
                for stream, facts in stream_facts(ledger).items()
                if facts.sent or facts.total.received
            },
            "cursors": {s: c.value for s, c in stored_cursors(ledger).items() if s not in gone},
            "open gaps": {g.id for g in open_gaps(ledger) if g.gap.stream not in gone},
            "source totals": {stored.id: (stored.total, stored.observed) for stored in totals},
            "frozen years": {y for y, entry in stored_years(ledger).items() if entry.is_frozen},
        }


def _blobs(home: Home, name: str) -> Diagnosis:
    store, problems = BlobStore(home, name), []
    digests = [sha256 for sha256, uses in store.uses() if uses]
    for sha256 in digests:
        try:
            with store.path(sha256).open("rb") as file:
                is_whole = hashlib.file_digest(file, "sha256").hexdigest() == sha256
        except OSError:
            is_whole = False
        if not is_whole:
            problems.append(f"{store.path(sha256)} is gone or damaged. {_RESTORE}")
    return summed_up(
        name, "blobs", problems, f"{counted(len(digests), 'blob')}, each matching its hash."
    )
