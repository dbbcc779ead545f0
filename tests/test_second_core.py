"""A trace lands alike whether or not a second process types part of it."""

import random
import select
from collections import Counter

import psutil
import pytest

from pdpp_pipeline.housekeeping.erasure import Erasure
from pdpp_pipeline.housekeeping.forget import erase
from pdpp_pipeline.lake.tables import Tables
from pdpp_pipeline.locks import locked
from pdpp_pipeline.runs import pouring
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.runs.typist import Typist
from pdpp_pipeline.traces import store
from tests.awkward import all_that_lands, awkward_line
from tests.support import done, progress, record, skip, state, stream, wire

MESSAGES = [state(1), progress(message="on"), skip(), b"\n"]
TROUBLE = [{"type": "STATE"}, state(1, "unknown"), {"type": ["RECORD"]}, b"x" * 30_000 + b"\n"]


@pytest.fixture
def share(monkeypatch):
    """Once called, small traces are shared too. It counts what became of the offers."""
    seen = Counter()

    class Awaited(Typist):
        def __init__(self, orders):
            super().__init__(orders)
            select.select([self._line], [], [], 120)

        def collect(self):
            was_offered = self._is_busy
            if was_offered and seen.total() == self.dies_after:
                self._process.kill()
            work = super().collect()
            seen["typed" if work else "declined"] += was_offered
            return work

    def begin(dies_after=None):
        Awaited.dies_after = dies_after
        monkeypatch.setattr(store, "CHUNK_BYTES", 700)
        monkeypatch.setattr(pouring.os, "cpu_count", lambda: 2)
        monkeypatch.setattr(pouring, "Typist", Awaited)
        for name, size in ("_BYTES_WORTH_A_PROCESS", 0), ("_OWN_BYTES", 1), ("_LENT_BYTES", 3000):
            monkeypatch.setattr(pouring, name, size)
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


def test_rows_counts_and_faults_are_the_same(bench, share):
    traces = [
        trace(bench.folder, "sound"),
        trace(bench.folder, "odd", oddness=0.03),
        trace(bench.folder, "troubled", others=TROUBLE),
        trace(bench.folder, "malformed", others=TROUBLE[:1]),
        trace(bench.folder, "goes on", after_done=100),
    ]
    expected = all_that_lands(bench, "alone", traces)
    children, seen = psutil.Process().children(), share()
    assert all_that_lands(bench, "shared", traces) == expected
    assert [expected[path.name][1] is None for path in traces] == [True, *[False] * 4]
    assert seen["typed"] > 50 and seen["declined"] > 5
    assert psutil.Process().children() == children
    table = Tables(bench.home.lake / "shared").live("items")
    for file in table.files:  # Paging relies on their order.
        rows = [row for chunk in table.chunks(file) for row in chunk.to_pylist()]
        assert rows == sorted(rows, key=lambda row: (row["_run_id"], row["_offset"]))


def test_a_typist_that_dies_loses_nothing(bench, share):
    traces = [trace(bench.folder, "sound")]
    expected, seen = all_that_lands(bench, "alone", traces), share(dies_after=3)
    assert all_that_lands(bench, "shared", traces) == expected
    assert seen["typed"] in (3, 4)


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
