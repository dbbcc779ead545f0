"""The protocol core, with no I/O."""

import json
import random

import msgspec
import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol.gaps import holes
from pdpp_pipeline.protocol.judge import Judge, start_for_all
from pdpp_pipeline.protocol.manifest import manifest_from, parse_manifest
from pdpp_pipeline.protocol.messages import Start, TimeRange
from pdpp_pipeline.protocol.report import Ending, Limits
from tests.support import INTEGER, done, manifest, record, skip, state, stream, whole_run, wire

CHILD = {"state_stream": "items", "coverage_strategy": "checkpoint_window"}


def details(*parents):
    return {"parent_streams": list(parents), "coverage_strategy": "parent_detail_accounting"}


def judge(output, *streams, exit_code=None, pieces=None, scope=None, limits=None, answered=None):
    declared = manifest_from(manifest(*streams), "test")
    start = start_for_all(declared, "run")
    if scope:
        start = msgspec.convert({"run_id": "run", "scope": {"streams": scope}}, Start)
    core = Judge(declared, start, limits or Limits(), answered)
    batches = [*map(core.feed, pieces or [output]), core.flush()]
    keys = [key for batch in batches for records in batch.records.values() for key in records.keys]
    rejected = [rejection.reason for batch in batches for rejection in batch.rejections]
    return core.verdict(Ending(exit_code)), keys, rejected


def coverage(name, parent, required, hydrated, **more):
    keys = {"required_keys": required, "hydrated_keys": hydrated, **more}
    return {"type": "DETAIL_COVERAGE", "stream": name, "state_stream": parent, **keys}


@pytest.mark.parametrize(
    ("streams", "cause"),
    [
        ([stream(**CHILD)], "names itself"),
        ([stream("a", **CHILD)], "unknown stream 'items'"),
        ([stream(), stream("a", **details("items", "items"))], "repeats a name"),
        ([stream(), stream("a", **details("items") | {"state_stream": "items"})], "sets both"),
        ([stream("a", **details())], "empty parent_streams"),
        ([stream(n, **details(p)) for n, p in ("ab", "bc", "ca")], "cycle"),
        ([stream(), stream("a", state_stream="items")], "must be 'checkpoint_window'"),
        ([stream(), stream("a", parent_streams=["items"])], "parent_detail_accounting"),
        ([stream(), stream()], "declared twice"),
        ([stream(key=["other"])], "not in its schema"),
        ([stream(semantics="sometimes")], "semantics 'sometimes'"),
        ([stream(fields={"n": {"type": "whole"}})], "not JSON Schema"),
        ([{"name": "items"}], "missing required field"),
    ],
)
def test_a_bad_manifest_is_refused_by_cause(streams, cause):
    with pytest.raises(UsageError, match=cause):
        manifest_from(manifest(*streams), "m.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows_loads(encoding):
    assert list(parse_manifest(json.dumps(manifest()).encode(encoding), "m").streams) == ["items"]


@pytest.mark.parametrize("seed", range(20))
def test_the_verdict_does_not_depend_on_how_the_bytes_are_cut(seed):
    rng = random.Random(seed)
    lines = [record(f"k{n}", text="é\u2028🙂" * n) for n in range(8)]
    lines += [b"\n", b"{oops}\r\n", b'"\xff"\n', state(1), b"x" * 500 + b"\n"]
    rng.shuffle(lines)
    output = wire(*lines, done(8))[: rng.choice([None, -1, -9])]
    cuts = sorted(rng.sample(range(len(output)), 30))
    limits = Limits(max_line_bytes=400)
    whole = judge(output, limits=limits)
    assert whole[0].status == "failed"
    assert len(whole[1]) == 8
    for pieces in (
        [output[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)],
        [output[n : n + 1] for n in range(len(output))],
    ):
        assert judge(output, pieces=pieces, limits=limits) == whole


def test_blank_lines_crlf_a_bom_and_no_last_newline_are_accepted():
    output = b"\xef\xbb\xbf" + wire(record("a"), b"\n", b"  \n", state(1), done(1))
    verdict, keys, _ = judge(output.replace(b"\n", b"\r\n").rstrip())
    assert (verdict.status, keys, list(verdict.cursors)) == ("succeeded", ["a"], ["items"])


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        (b'{"type":"RECORD","x":"\xc3\xa9\xff"}', 24, "invalid UTF-8"),
        (b'{"\xc3\xa9":1,,}', 8, "invalid JSON"),
        (b'{"a":"b\x01"}', 7, "invalid control character"),
        (b'{"NaN":NaN}', 7, "NaN"),
        (b'{"a":1E99999999999999999999}', 6, "exponent"),
        (b'{"a":[' + b"{}," * 201 + b'"' + b'\\"' * 200_000, 400_610, "unterminated"),
        (b'{"type":"RECORD","stream":"items","data":{"id":"x"},"x":"\xff"}', 57, "UTF-8"),
        (b"[1]", 0, "not an object"),
        (b"Loading...", 0, "invalid JSON"),
        (b'{"type":"HELLO"}', 0, "HELLO is not a message type"),
        (b'{"stream":"items","key":"x","data":{"id":"x"}}', 0, "no known type"),
        (b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}", 204, "200 levels"),
        ('{"type":"DONE"}'.encode("utf-16"), 0, "UTF-16"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_line_is_placed_to_the_byte_and_later_records_are_kept(line, column, words):
    first = wire(record("a"))
    verdict, keys, _ = judge(first + wire(line + b"\n", record("b"), state(1), done(2)))
    assert (verdict.fault.line, verdict.fault.byte_offset) == (2, len(first) + column)
    assert words in verdict.fault.message
    assert (verdict.status, keys, verdict.cursors) == ("failed", ["a", "b"], {})


@pytest.mark.parametrize(("depth", "status"), [(198, "succeeded"), (199, "failed")])
def test_the_nesting_limit_holds_for_records_and_ignores_brackets_in_text(depth, status):
    nested = json.loads("[" * depth + "]" * depth)
    assert judge(whole_run(record("a", text="[" * 900, x=nested)))[0].status == status


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([record("a"), done(2)], "wrong_record_count"),
        ([done(0), state(2)], "output_after_done"),
        ([done(0), done(0)], "output_after_done"),
        ([], "no_done"),
        ([{"type": "STATE", "cursor": 1}, done(0)], "malformed_message"),
        ([skip(recovery_hint="try_harder"), done(0)], "malformed_message"),
        ([skip(recovery_hint={"retryable": True}), done(0)], "malformed_message"),
        ([done(0, "failed", error={"message": "m", "code": "Bad Code"})], "malformed_message"),
        ([done(0, "finished")], "malformed_message"),
        ([coverage("items", "items", ["a", "a"], []), done(0)], "bad_coverage"),
        ([coverage("items", "items", ["a"], ["b"]), done(0)], "bad_coverage"),
        ([coverage("items", "other", [], []), done(0)], "out_of_scope"),
    ],
)
def test_a_violation_fails_the_run_and_commits_nothing(messages, code):
    verdict = judge(wire(state(1), *messages))[0]
    assert (verdict.status, verdict.fault.code, verdict.cursors) == ("failed", code, {})


@pytest.mark.parametrize(("said", "exit_code"), [("succeeded", 1), ("failed", 0)])
def test_the_exit_status_must_go_with_done(said, exit_code):
    verdict = judge(wire(state(1), done(0, said)), exit_code=exit_code)[0]
    assert (verdict.fault.code, verdict.cursors) == ("wrong_exit_status", {})


def test_a_cancelled_done_commits_nothing():
    verdict = judge(wire(state(1), done(0, "cancelled")), exit_code=1)[0]
    assert (verdict.status, verdict.cursors) == ("cancelled", {})


def test_a_second_prompt_is_a_violation_only_while_the_first_is_open():
    ask = {"type": "INTERACTION", "request_id": "r", "kind": "otp", "message": "code?"}
    output = wire(ask, ask, done(0))
    assert judge(output, answered={})[0].fault.code == "second_interaction"
    assert judge(output, answered={1: len(wire(ask))})[0].fault is None


@pytest.mark.parametrize(
    ("key", "data", "op", "outcome"),
    [
        (["u", "7"], {"id": "u", "n": 7}, "upsert", '["u","7"]'),
        (["u", 7], {"id": "u", "n": 7}, "upsert", '["u","7"]'),
        ('["u","7"]', {"id": "u", "n": 7}, "upsert", '["u","7"]'),
        ("u", {"id": "u", "n": 7}, "upsert", '["u","7"]'),
        (["é", "7"], None, "delete", '["é","7"]'),
        (["7", "u"], {"id": "u", "n": 7}, "upsert", "contradicting_key"),
        (["u", "7"], {"id": "u"}, "upsert", "missing_key"),
        (["u", "7"], {"id": "u", "n": None}, "upsert", "missing_key"),
        ("u", {}, "delete", "missing_key"),
    ],
)
def test_compound_keys(key, data, op, outcome):
    message = {"type": "RECORD", "stream": "items", "key": key, "data": data, "op": op}
    _, keys, rejected = judge(whole_run(message), stream(key=["id", "n"], fields={"n": INTEGER}))
    assert keys + rejected == [outcome]


def test_a_stream_that_was_not_asked_for_is_a_loss_only_if_it_is_undeclared():
    streams, scope = (stream(), stream("other")), [{"name": "items"}]
    output = whole_run(record("a", "other"), state(1, "other"))
    verdict, _, rejected = judge(output, *streams, scope=scope)
    assert (verdict.status, verdict.cursors, rejected) == ("succeeded", {}, ["not_requested"])
    assert judge(whole_run(record("a", "stray")), *streams)[0].status == "partial"


def test_a_failure_confined_to_named_streams_lets_the_other_cursors_commit():
    streams = stream(), stream("child", **CHILD), stream("other")
    states = [state(1, name) for name in ("items", "child", "other")]
    error = {"message": "m", "code": "stream_collection_failed"}
    named = skip("stream_collection_failed", "child")
    verdict = judge(whole_run(*states, named, error=error), *streams)[0]
    assert (verdict.status, list(verdict.cursors)) == ("failed", ["other"])
    assert judge(whole_run(*states, error=error), *streams)[0].cursors == {}
    assert judge(whole_run(*states, named, error={"message": "m"}), *streams)[0].cursors == {}


@pytest.mark.parametrize(
    ("parents", "gap", "commits"),
    [
        (["items"], {"record_key": "x"}, True),
        (["items"], {"record_key": "x", "parent_stream": "items"}, True),
        (["items"], {"record_key": "y"}, False),
        (["items", "other"], {"record_key": "x"}, False),
        (["items", "other"], {"record_key": "x", "parent_stream": "items"}, True),
        (["items", "other"], {"record_key": "x", "parent_stream": "other"}, False),
    ],
)
def test_a_gap_key_needs_a_detail_gap_that_matches(parents, gap, commits):
    streams = stream(), stream("other"), stream("parts", **details(*parents))
    output = whole_run(
        {"type": "DETAIL_GAP", "stream": "parts", **gap},
        coverage("parts", "items", ["x"], [], gap_keys=["x"]),
        state(1),
    )
    verdict = judge(output, *streams)[0]
    assert (verdict.status, "items" in verdict.cursors) == ("partial", commits)


def test_a_detail_stream_that_sends_no_coverage_withholds_its_parent():
    verdict = judge(whole_run(state(1)), stream(), stream("parts", **details("items")))[0]
    assert (verdict.status, list(verdict.withheld)) == ("partial", ["items"])


@pytest.mark.parametrize("seed", range(30))
def test_holes_are_exactly_the_years_that_no_period_covers(seed):
    rng = random.Random(seed)
    spans = [sorted(rng.sample(range(2000, 2020), 2)) for _ in range(rng.randint(1, 4))]

    def period(first, end):
        return TimeRange(f"{first}-01-01", f"{end}-01-01")

    found = holes(period(2005, 2015), [period(*span) for span in spans])
    uncovered = [y for y in range(2005, 2015) if not any(a <= y < b for a, b in spans)]
    assert [y for h in found for y in range(int(h.since[:4]), int(h.until[:4]))] == uncovered


def test_a_lone_surrogate_stays_in_a_cursor_and_harms_nothing_beside_it():
    verdict, _, _ = judge(whole_run(state("\ud800") | {"\ud800": 1}))
    assert (verdict.status, verdict.cursors["items"].json) == ("succeeded", '"\\ud800"')
