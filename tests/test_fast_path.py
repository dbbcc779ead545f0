"""No speed comes from checking less: each shortcut is held to the plain way, on awkward values."""

import gc
import json
import random
from decimal import Decimal

import msgspec
import pyarrow as pa
import pytest

from pdpp_pipeline.checks.rules import Rule, broken_rules
from pdpp_pipeline.lake import landing, merge, resolution, spool, values, writer
from pdpp_pipeline.lake.delta import Table
from pdpp_pipeline.lake.layout import Column
from pdpp_pipeline.lake.tables import Tables
from pdpp_pipeline.protocol import judge
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.importing import import_trace
from pdpp_pipeline.traces import store
from tests.support import INSTANT, INTEGER, MAYBE_TEXT, TEXT, done, stream, wire

AWKWARD = [
    *(None, True, 0, -1, 7.0, 1.5, -0.0, 2**53, 2**53 + 1, 2**60, 2**63, -(2**63), 1e300),
    *(Decimal("1e999"), "", "7", "é", [], ["a", None], [1, 2], [1.5, 2**53 + 1], [True]),
    *({}, {"a": 1}, {"b": [{"c": 1.0}], "a": None}),
    *("2024-02-29", "2023-02-29", "0000-01-01", "2024-1-1", "٢٠٢٤-01-01", "2024-01-01\n"),
    *("2024-01-01T00:00:00Z", "2024-01-01t00:00:00z", "2024-01-01 00:00:00Z"),
    *("2024-01-01T24:00:00Z", "2024-01-01\n2024-01-02", "9999-12-31T23:59:59-01:00"),
    *("2016-12-31T23:59:60Z", "2023-12-31T23:59:59.9999999Z", "2024-01-01T00:00:00.120000000Z"),
    *("2024-01-01T00:00:00-23:59", "2024-01-01T00:00:00+24:00", "0001-01-01T00:00:00+01:00"),
    *("2024-01-01T00:00:00.5+05:30", "2024-04-31T00:00:00Z", "2024-01-01T00:00:00Z\n"),
]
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


FIELDS = {
    "part": INTEGER,
    "text": MAYBE_TEXT,
    "x": {"type": "number"},
    "at": INSTANT,
    "tags": {"type": "array", "items": TEXT},
    "extra": {},
}
STREAMS = (
    stream("items", when="at", fields=FIELDS),
    stream("events", when="at", fields=FIELDS, semantics="append_only"),
    stream("pairs", key=("id", "part"), fields=FIELDS),
)
ODD_JSON = [
    *(msgspec.json.Encoder(decimal_format="number").encode(value) for value in AWKWARD),
    *(b'"\\ud800"', b'"\xff"', b'"\\u0000"', b"1" * 30, b"1" * 5000, b"-0", b"1E2", b"1e-400"),
    *(b"NaN", b"01", b'{"a":1,"a":2}', b"1e99999999999999999999"),
    *(b"[" * depth + b"]" * depth for depth in (5, 6, 198, 199, 200)),
]


def awkward_line(rng, oddness):
    def object_of(members):
        pairs = [(name, json.dumps(value).encode()) for name, value in members.items()]
        if rng.random() < oddness:
            pairs.append((rng.choice(["more", *members]), rng.choice(ODD_JSON)))
        if rng.random() < oddness / 2:
            rng.shuffle(pairs)
            del pairs[: rng.randrange(2)]
        return b"{%b}" % b",".join(b'"%b":%b' % (name.encode(), text) for name, text in pairs)

    name, key, version = rng.choice(STREAMS)["name"], f"k{rng.randrange(30)}", rng.randrange(3)
    data = {"id": key, "part": 1, "text": [None, "a", "b"][version], "x": version / 2}
    data |= {"at": f"202{version}-06-01T00:00:00Z", "tags": ["t"] * version, "extra": {"v": 1}}
    message = {"type": "RECORD", "stream": name, "key": [key, "1"] if name == "pairs" else key}
    message |= {"data": "DATA", "emitted_at": "2026-01-01T00:00:00Z"}
    message |= {"op": "delete"} if rng.random() < 0.1 else {}
    return object_of(message).replace(b'"DATA"', object_of(data)) + b"\n"


def all_that_lands(bench, name, traces):
    source = bench.add(*STREAMS, name=name, max_bad_lines=1000)
    start, landed = judge.start_for_all(source.connection.manifest, "run"), {}
    for path in traces:
        result = import_trace(source.connection, path, start, Ending(), print)
        landed[path.name] = (result.streams, result.error, result.notes)
    tables = Tables(bench.home.lake / name)
    for folder in tables.all_folders():
        table = Table(tables.root / folder)
        rows = [
            {k: store.sequence_of(v) if k.endswith("run_id") else v for k, v in row.items()}
            | {"_year": file.year}
            for file in table.files
            for chunk in table.chunks(file)
            for row in chunk.to_pylist()
        ]
        landed[folder] = sorted(map(repr, rows))
    return landed


@pytest.mark.parametrize(("seed", "oddness"), [(1, 0.03), (2, 0.5)])
def test_a_trace_lands_alike_with_every_shortcut_and_with_none(bench, monkeypatch, seed, oddness):
    rng = random.Random(seed)
    traces = [bench.folder / "first", bench.folder / "second"]
    for path in traces:
        path.write_bytes(wire(*(awkward_line(rng, oddness) for _ in range(200)), done(200)))

    def refuse(*_):
        raise KeyError

    with monkeypatch.context() as plain:
        plain.setattr(judge, "shallow_decoder", lambda _: refuse)
        plain.setattr(values, "_quickly", lambda *_: None)
        plain.setattr(store, "CHUNK_BYTES", 200)
        plain.setattr(spool, "_RECORDS_WORTH_TYPING", 1)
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
        list(broken_rules([], pa.table({})))  # Whatever pandera's import allocates.
        before = pa.total_allocated_bytes()
        for last in (1, None):
            rows = pa.table({"a": [*range(100_000), last]})
            broken = broken_rules([Rule("check", "null", "a", "a", is_null)], rows)
            assert len(list(broken)) == (last is None)
        del rows
        assert pa.total_allocated_bytes() - before < 100_000
    finally:
        gc.enable()
