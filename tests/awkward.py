"""Awkward values, traces made of them, and all that such a trace leaves in a home."""

import json
from decimal import Decimal

import msgspec

from pdpp_pipeline.protocol import judge
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.importing import import_trace
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces import store
from tests.support import INSTANT, INTEGER, MAYBE_TEXT, TEXT, stream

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


def all_that_lands(bench, name, traces, before_each=lambda source: None):
    source = bench.add(*STREAMS, name=name, max_bad_lines=1000, max_line_bytes=20_000)
    start, landed = judge.start_for_all(source.connection.manifest, "run"), {}
    for path in traces:
        before_each(source)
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
