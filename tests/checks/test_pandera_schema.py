"""The pandera schema that is made from a manifest."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pandera.errors import SchemaErrors

from pdpp_pipeline.api import Reader
from pdpp_pipeline.api.validating import pandera_schema
from pdpp_pipeline.checks.rules import BAD_FORMAT, WRONG_TYPE, rules_of
from pdpp_pipeline.checks.schema import broken_rules
from pdpp_pipeline.protocol.batch import Records
from pdpp_pipeline.protocol.manifest import manifest_from
from pdpp_pipeline.store.lake.layout import layout_of
from pdpp_pipeline.store.lake.rows import typed
from tests.support import TEXT, manifest, record, stream

FIELDS = {
    "kind": {"type": ["string", "null"], "enum": ["a", "b", None]},
    "n": {"type": "integer", "minimum": 0, "exclusiveMaximum": 10},
    "code": {"type": "string", "pattern": "^x"},
    "tags": {"type": "array", "items": TEXT},
    "part": {"type": "object"},
    "day": {"type": "string", "format": "date"},
}


def test_it_has_the_manifest_s_names_types_and_rules_and_validates_the_table(bench):
    source = bench.add(stream(fields=dict(FIELDS), required=["id", "n"], when="at"))
    schema = pandera_schema("c.items", home=bench.home.root)
    assert list(schema.columns) == ["id", *FIELDS, "at", "_key"]
    n, kind = schema.columns["n"], schema.columns["kind"]
    assert (str(n.dtype), n.nullable, kind.nullable) == ("Int64", False, True)
    assert [check.name for check in n.checks] == ["greater_than_or_equal_to", "less_than"]
    assert kind.checks[0].statistics["allowed_values"] == ["a", "b"]
    assert schema.columns["_key"].unique

    def table():
        with Reader(bench.home.root).duckdb() as database:
            return database.sql("FROM c.items").to_arrow_table()

    full = {"tags": ["t"], "part": {"a": 1}, "day": "2020-01-01", "at": "2020-01-01T00:00:00Z"}
    source.send(record("1", kind="a", n=1, code="x", **full), record("2", n=0))
    schema.validate(table())
    source.send(record("3", kind="c", n=10, code="y"), record("4"))
    with pytest.raises(SchemaErrors) as errors:
        schema.validate(pa.concat_tables([table()] * 2), lazy=True)
    failed = sorted(error.schema.name for error in errors.value.schema_errors)
    assert failed == ["_key", "code", "kind", "n", "n"]


def test_pandera_finds_just_what_the_json_schema_does():
    fields = FIELDS | {
        "^a.*$": {"type": "number", "minimum": 0.5, "maximum": 7},
        "check_output": {"type": "integer", "enum": [1, 7]},
        "*": {"type": "integer", "maximum": 0.5},
        "big": {"type": "integer", "minimum": 1, "maximum": 2**70},
        "mixed": {"enum": ["a", 1]},
    }
    document = manifest(stream(fields=fields, required=["id", "n", "*"]))
    declared = manifest_from(document, "test").streams["items"]
    layout, rng = layout_of(declared), random.Random(1)
    rules, values = rules_of(declared, layout), [None, "a", "x", 0, 1, 7, 10, 0.5, 2**62, ["a"], {}]
    for _ in range(12):
        data = [{f: rng.choice(values) for f in fields if rng.random() < 0.9} for _ in range(3)]
        records = Records([rng.choice("abcde") for _ in data], [0, 1, 2], [None] * 3, data)
        rows = pa.table(typed(layout, "run", records).upserts[0])
        for marks in (WRONG_TYPE, BAD_FORMAT):
            rows = rows.append_column(marks, pa.array([None, '["n"]', None]))
        expected = [rule for rule in rules if pc.any(rule.broken(rows)).as_py()]
        found = [rule for rule, _ in broken_rules(rules, rows, layout.schema)]
        assert sorted(map(rules.index, found)) == list(map(rules.index, expected))
