"""A trace lands alike whether or not a second process types part of it."""

import os
import random
import select
from collections import Counter

import psutil
import pytest

from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.operations.housekeeping.erasure import Erasure
from pdpp_pipeline.operations.housekeeping.forget import erase
from pdpp_pipeline.runs import feeding
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.parse_worker import ParseWorker
from pdpp_pipeline.runs.process import recorder
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces import store
from tests.awkward import all_that_lands, awkward_line
from tests.support import done, progress, record, skip, state, stream, wire

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="it needs Linux")

MESSAGES = [state(1), progress(message="on"), skip(), b"\n"]
TROUBLE = [{"type": "STATE"}, state(1, "unknown"), {"type": ["RECORD"]}, b"x" * 30_000 + b"\n"]


@pytest.fixture
def share(monkeypatch):
    """Once called, small traces are shared too. It counts what became of the offers."""
    seen = Counter()

    class Awaited(ParseWorker):
        @property
        def has_replied(self):
            """Always or never late, so that the same blocks are sent every time."""
            return not self.is_slow

        def __init__(self, spec):
            super().__init__(spec)
            select.select([self._socket], [], [], 120)
            self._is_ready = bool(self._socket.recv(1))

        def collect(self):
            if seen.total() == self.dies_after:
                self._process.kill()
            work = super().collect()
            seen["typed" if work else "declined"] += 1
            return work

    def begin(dies_after=None, is_slow=True):
        Awaited.dies_after, Awaited.is_slow = dies_after, is_slow
        for module in (store, feeding):
            monkeypatch.setattr(module, "CHUNK_BYTES", 700)
        monkeypatch.setattr(os, "cpu_count", lambda: 2)
        monkeypatch.setattr(feeding, "ParseWorker", Awaited)
        monkeypatch.setattr(feeding, "_BYTES_WORTH_A_PROCESS", 0)
        monkeypatch.setattr(feeding, "_BLOCK_BYTES", 2000)
        return seen

    return begin


def trace(folder, name, oddness=0.0, others=MESSAGES, after_done=0):
    rng = random.Random(name)
    lines = [awkward_line(rng, oddness) for _ in range(300 + after_done)]
    lines.insert(300, done(300))
    for other in others * 3:
        lines.insert(rng.randrange(100, 300), other)
    (folder / name).write_bytes(wire(*lines))
    return folder / name


@pytest.mark.parametrize("is_slow", [True, False])
def test_rows_counts_and_faults_are_the_same(bench, share, is_slow):
    traces = [
        trace(bench.folder, "sound"),
        trace(bench.folder, "odd", oddness=0.03),
        trace(bench.folder, "troubled", others=TROUBLE),
        trace(bench.folder, "malformed", others=TROUBLE[:1]),
        trace(bench.folder, "goes on", after_done=100),
    ]
    expected = all_that_lands(bench, "alone", traces)
    children, seen = psutil.Process().children(), share(is_slow=is_slow)
    assert all_that_lands(bench, "shared", traces) == expected
    assert [expected[path.name][1] is None for path in traces] == [True, *[False] * 4]
    assert seen["typed"] > 50 and seen["declined"] > 5
    assert psutil.Process().children() == children
    table = Tables(bench.home.lake / "shared").live("items")
    for file in table.files:  # Paging relies on their order.
        rows = [row for chunk in table.chunks(file) for row in chunk.to_pylist()]
        assert rows == sorted(rows, key=lambda row: (row["_run_id"], row["_offset"]))


def test_a_worker_that_dies_loses_nothing(bench, share):
    traces = [trace(bench.folder, "sound")]
    expected, seen = all_that_lands(bench, "alone", traces), share(dies_after=3)
    assert all_that_lands(bench, "shared", traces) == expected
    assert seen["typed"] in (3, 4, 5)  # It may have finished both buffers.


def test_a_long_trace_lands_alike_at_the_workers_own_pace(bench, monkeypatch):
    rng = random.Random(0)
    lines = [awkward_line(rng, 0.0) for _ in range(3000)]
    (path := bench.folder / "long").write_bytes(wire(*lines, done(3000)))
    expected = all_that_lands(bench, "alone", [path])

    class Started(ParseWorker):
        def __init__(self, spec):
            super().__init__(spec)
            select.select([self._socket], [], [], 120)

    monkeypatch.setattr(store, "CHUNK_BYTES", 700)
    monkeypatch.setattr(feeding, "ParseWorker", Started)
    monkeypatch.setattr(feeding, "_BYTES_WORTH_A_PROCESS", 0)
    monkeypatch.setattr(feeding, "_BLOCK_BYTES", 5000)
    assert all_that_lands(bench, "shared", [path]) == expected


def test_what_was_forgotten_does_not_come_back_that_way(bench, share):
    def forget(source):
        if source.keys():
            with locked(bench.home, source.name):
                erase(bench.home, Erasure(source.name, "items", source.keys()[0]))

    traces = [trace(bench.folder, "first"), trace(bench.folder, "second")]
    expected = all_that_lands(bench, "alone", traces, forget)
    share()
    assert all_that_lands(bench, "shared", traces, forget) == expected
    assert expected["second"][0]["items"]["rejected"]


def test_a_rebuild_under_a_new_key_follows_every_record(bench, share):
    source = bench.add()
    records = [record(f"k{n}", text=f"t{n}") for n in range(200)]
    source.send(*records, *({**record(f"k{n}"), "op": "delete"} for n in range(1, 200)))
    source.declare(stream(key=("text",)))
    share()
    rebuild(bench.home, "c", source.connection.manifest)
    assert source.keys() == ["t0"]


def test_a_live_run_that_outruns_us_lands_alike_and_is_still_answered(bench, share, monkeypatch):
    class Counting(Observer):
        records = messages = 0

        def progress(self, batch, report):
            self.records += sum(len(records.offsets) for records in batch.sampled.values())
            self.messages += len(batch.messages)

    source, seen, observer = bench.add(), share(is_slow=False), Counting()
    monkeypatch.setattr(recorder, "_BACKLOG_BYTES", 0)
    source.script("""
        start()
        for half in "ab":
            send(b"".join(json.dumps(record(f"{half}{n}")).encode() + b"\\n" for n in range(500)))
            send(state(half), {"type": "DETAIL_GAPS_PAGE_REQUEST", "request_id": half})
            assert hear()["request_id"] == half
        send(done(1000))
    """)
    assert source.sync(observer).status == "succeeded"
    assert (len(source.keys()), observer.records, observer.messages) == (1000, 1000, 5)
    assert seen["typed"] > 5 and source.cursors() == {"items": "b"}
