"""The check on the parts of an input that a connector has no rule for."""

import json
import shlex

import msgspec

from tests.in_process import pdpp
from tests.support import ROOT, delete, record, state, stream

UNRECOGNISED = json.loads((ROOT / "connectors/kit/unrecognised.json").read_bytes())


def part(key, path, counted_only=False, count=1):
    where = {"file": "private.csv", "place": f"line {key}", "value": "private words"}
    return record(key, "unrecognised", path=path, counted_only=counted_only, count=count, **where)


def understood(source):
    return source.finding("input_understood", "unrecognised")


def test_no_part_and_parts_that_are_only_counted_pass(bench):
    source = bench.add(stream(), UNRECOGNISED)
    assert understood(source).passed
    source.send(record("a", text="x"), part("1", "trace_id", True, 40), state(1))
    assert source.failing() == []
    assert understood(source).notes == ["New ids and flags, only counted: trace_id (40)."]
    assert source.finding("input_understood", "items") is None


def test_it_says_where_and_how_often_until_the_part_is_learnt_or_accepted(bench):
    source = bench.add(stream(), UNRECOGNISED)
    source.send(record("a", text="x"), part("2", "column Tip"), part("3", "blocks[poll]"), state(1))
    source.send(part("4", "column Tip"), state(2))
    finding = understood(source)
    assert (source.failing(), finding.severity) == (["input_understood"], "warn")
    assert [(p.field, p.count, p.example) for p in finding.problems] == [
        ("column Tip", 2, "private.csv, line 2"),
        ("blocks[poll]", 1, "private.csv, line 3"),
    ]
    assert "private" not in finding.explanation
    assert b"private words" not in msgspec.json.encode(finding)
    assert "column Tip, seen 2 times (such as in private.csv, line 2)" in pdpp(bench, "audit")

    pdpp(bench, *shlex.split(finding.next_step.split("`")[1])[1:])
    assert understood(source).fields == ["blocks[poll]"]
    source.send(delete("3", "unrecognised"))
    assert source.failing() == []
