"""A large trace is kept once, as its archive. A small or a failed one stays readable as text."""

import random

import pytest

from pdpp_pipeline.runs import archiving
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.traces import archive
from pdpp_pipeline.store.traces.store import Trace
from tests.operations.test_forget import forget, holders
from tests.support import record, whole_run

RECORDS = [record(f"k{n}", text=f"text number {n}") for n in range(3000)]


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(archiving, "LARGE_TRACE_BYTES", 100_000)
    monkeypatch.setattr(archive, "_GROUP_BYTES", 30_000)


def test_a_large_run_is_archived_as_it_goes_and_loses_its_plain_copy(bench, large):
    source = bench.add()
    trace = Trace(bench.home, source.send(*RECORDS).run_id)
    assert not trace.path.exists() and b"".join(trace.chunks()) == whole_run(*RECORDS)
    assert archive_runs(bench.home, "c") == {trace.run_id: 3001}
    rebuild(bench.home, "c", source.connection.manifest)
    assert len(source.keys()) == 3000


def test_a_small_or_failed_run_keeps_it(bench, large):
    source = bench.add()
    runs = [source.send(*RECORDS[:10]), source.send(*RECORDS, error={"message": "no"})]
    archive_runs(bench.home, "c")
    traces = [Trace(bench.home, run.run_id) for run in runs]
    assert all(trace.path.exists() and trace.archive.exists() for trace in traces)


def test_an_earlier_large_run_loses_it_only_to_an_archive_that_reads_back(bench, monkeypatch):
    trace = Trace(bench.home, bench.add().send(*RECORDS).run_id)
    archive_runs(bench.home, "c")
    archive.write_archive(trace.run_id, [whole_run(*RECORDS[1:])], trace.archive)
    monkeypatch.setattr(archiving, "LARGE_TRACE_BYTES", 100_000)
    archive_runs(bench.home, "c")
    assert not trace.path.exists() and b"".join(trace.chunks()) == whole_run(*RECORDS)


def test_a_forgotten_record_reaches_no_archive(bench, large):
    source = bench.add()
    source.send(*RECORDS)
    forget(bench.home, "c", "items", "k2999")
    source.send(*RECORDS)
    archive_runs(bench.home, "c")
    assert holders(bench.home, "text number 2999") == []


def test_an_archive_holds_exactly_its_own_bytes(tmp_path, large):
    chance, path = random.Random(0), tmp_path / "archive.parquet"
    for _ in range(20):
        content = bytes(chance.choices(b'ab\n{"', [40, 40, 1, 1, 1], k=chance.randrange(1, 99_999)))
        cuts = [0, *sorted(chance.sample(range(1, len(content) + 9), 8)), len(content) + 9]
        chunks = list(filter(None, map(content.__getitem__, map(slice, cuts, cuts[1:]))))
        archive.write_archive("run", chunks, path)
        offset = chance.randrange(len(content))
        assert b"".join(archive.archived_chunks(path, offset)) == content[offset:]
        assert archive.holds_exactly(path, chunks)
        changed = content[:offset] + b"x" + content[offset + 1 :]
        for other in (content[:-1], content + b"\n", changed):
            assert not archive.holds_exactly(path, [other])
