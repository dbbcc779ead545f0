"""No speed comes from checking less: each shortcut is held to the plain way, on awkward values."""

import gc
import random

import pyarrow as pa
import pytest

from pdpp_pipeline.checks.rules import Rule
from pdpp_pipeline.checks.schema import broken_rules
from pdpp_pipeline.protocol import quick
from pdpp_pipeline.store.lake import landing, merge, resolution, spool, values, writer
from pdpp_pipeline.store.lake.layout import Column
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces import store
from tests.awkward import AWKWARD, STREAMS, all_that_lands, awkward_line
from tests.support import done, wire

SCALARS = ("string", "integer", "number", "boolean", "date", "date-time")


@pytest.mark.parametrize(
    "column",
    [
        *(Column("f", "f", kind) for kind in SCALARS),
        *(Column("f", "f", kind, is_list=True) for kind in SCALARS[:3]),
        Column("f", "f", "json", json_types=("object",)),
        Column("f", "f", "json", json_types=("integer", "string")),
    ],
    ids=repr,
)
def test_a_whole_column_is_typed_as_its_values_are_one_by_one(column):
    rng = random.Random(1)
    for some in [*([value] for value in AWKWARD), *(rng.sample(AWKWARD, 2) for _ in range(400))]:
        assert values.to_array(column, some) == values.carefully(column, some), some


@pytest.mark.parametrize(
    ("kind", "sound"), [("date", "2024-02-29"), ("date-time", "2023-12-31T23:59:59.5+13:45")]
)
def test_no_pair_of_digits_in_a_time_is_read_in_two_ways(kind, sound):
    column = Column("f", "f", kind)
    for at in range(len(sound) - 1):
        for number in range(100) if sound[at : at + 2].isdigit() else ():
            time = [f"{sound[:at]}{number:02}{sound[at + 2 :]}"]
            assert values.to_array(column, time) == values.carefully(column, time), time


@pytest.mark.parametrize(("seed", "oddness"), [(1, 0.03), (2, 0.5)])
def test_a_trace_lands_alike_with_every_shortcut_and_with_none(bench, monkeypatch, seed, oddness):
    rng = random.Random(seed)
    traces = [bench.folder / "first", bench.folder / "second"]
    for path in traces:
        path.write_bytes(wire(*(awkward_line(rng, oddness) for _ in range(200)), done(200)))

    def refuse(*_):
        raise KeyError

    with monkeypatch.context() as plain:
        plain.setattr(quick, "shallow_decoder", lambda _: refuse)
        plain.setattr(values, "_quickly", lambda *_: None)
        plain.setattr(store, "CHUNK_BYTES", 200)
        plain.setattr(spool, "RECORDS_WORTH_TYPING", 1)
        for module in (merge, resolution):
            plain.setattr(module, "in_parallel", lambda work, jobs: list(map(work, jobs)))
        expected = all_that_lands(bench, "plain", traces)

    # So small that a few records fill many chunks, parts and files, as millions would.
    monkeypatch.setattr(store, "CHUNK_BYTES", 5000)
    for module in (landing, spool, resolution, writer):
        monkeypatch.setattr(module, "CHUNK_BYTES", 3000 if module is not landing else 9000)
    monkeypatch.setattr(spool, "FILE_ROWS", 30)
    monkeypatch.setattr(resolution, "_KEYS_A_SLICE", 30)
    monkeypatch.setattr(resolution, "PAGE_BYTES", 0)
    assert all_that_lands(bench, "quick", traces) == expected
    assert all(expected[f"_versions/{declared['name']}"] for declared in STREAMS)
    assert len(Tables(bench.home.lake / "quick").live("pairs").files) > 1


def test_an_audit_lets_go_of_each_chunk_without_the_garbage_collector():
    def is_null(rows):
        return rows["a"].is_null()

    gc.disable()
    try:
        list(broken_rules([], pa.table({}), pa.schema({})))  # Whatever pandera's import allocates.
        before = pa.total_allocated_bytes()
        for last in (1, None):
            rows = pa.table({"a": [*range(100_000), last]})
            broken = broken_rules([Rule("check", "null", "a", "a", is_null)], rows, rows.schema)
            assert len(list(broken)) == (last is None)
        del rows
        assert pa.total_allocated_bytes() - before < 100_000
    finally:
        gc.enable()
