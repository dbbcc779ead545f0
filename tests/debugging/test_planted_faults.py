"""Faults planted in a plain connector: each must be noticed and named, and its look-alike not."""

import random

import msgspec
import pytest

from pdpp_pipeline.checks.stderr import last_refusal
from pdpp_pipeline.debugging.diagnosis import causes
from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose
from pdpp_pipeline.store.traces.store import Trace
from tests.support import (
    INSTANT,
    MAYBE_TEXT,
    TEXT,
    progress,
    record,
    skip,
    state,
    stream,
    whole_run,
)

FIELDS = {
    "content_type": TEXT,
    "content": MAYBE_TEXT,
    "cents": {"type": "number"},
    "currency": TEXT,
    "updated_at": INSTANT,
}
ITEMS = stream(fields=FIELDS, when="created_at")


def item(n, change=lambda n, data: None):
    when = f"2025-01-{1 + n // 1440:02}T{n // 60 % 24:02}:{n % 60:02}:00Z"
    data = {
        "id": f"k{n}",
        "content_type": ("text", "code", "thoughts")[n % 3],
        "content": f"private {n}",
        "cents": round(random.Random(n).lognormvariate(7.5, 1.2)),
        "currency": "USD",
        "created_at": when,
        "updated_at": when,
    }
    data |= change(n, data) or {}
    return record(data.pop("id"), **data)


def sends(change=lambda n, data: None, first=100, last=400, cursor=None, **request):
    def run(source):
        records = [item(n, change) for n in range(first, last)]
        return source.send(*records, state({"after": cursor or last}), **request)

    return run


def logs(line, then, records=0):
    def run(source):
        (source.folder / "output").write_bytes(whole_run(*map(item, range(100, 100 + records))))
        source.script(f"start(); print({line!r}, file=sys.stderr); {then}")
        return source.sync()

    return run


def plays(edit, exit_code=0):
    output = whole_run(*map(item, range(100, 400)))
    return lambda source: source.plays(edit(output), exit_code).sync()


def in_turn(*runs):
    return lambda source: [run(source) for run in runs][-1]


def stops_paging(source):
    total = progress(source_totals=[{"stream": "items", "value": 400}])
    return source.send(*map(item, range(100, 200)), total, state({"after": 200}))


def edits(source):
    def edit(turn):
        later = f"2025-02-0{turn}T00:00:00Z"
        return lambda n, d: {
            "content": f"edit {turn}",
            "cents": n + 900 * turn,
            "updated_at": later,
        }

    return source.send(*(item(n, edit(turn)) for turn in (1, 2, 3) for n in range(100, 200)))


def no_thoughts(n, data):
    return {"content": None} if data["content_type"] == "thoughts" else None


SUCCEED, FAIL = "send(open('output', 'rb').read())", "sys.exit(1)"
SAY_FAILED = "send(done(0, 'failed', error={'message': 'It failed.'})); sys.exit(1)"
GOOD = sends(first=0, last=100)
FAULTS = {
    "output cut at 64 KiB": (plays(lambda out: out[:65536]), causes.EXITED_EARLY),
    "an exit in mid-line": (plays(lambda out: out[:5000], 1), causes.EXITED_EARLY),
    "a debug print": (plays(lambda out: b"got 401 items\n" + out), causes.PROTOCOL_BROKEN),
    "a renamed field": (
        sends(lambda n, data: {"body": data.pop("content")}),
        causes.SHAPE_CHANGED,
    ),
    "content null for one type": (sends(no_thoughts), causes.VALUES_LOST),
    "paging that stops early": (stops_paging, causes.RECORDS_SHORT),
    "a full run that stops early": (sends(first=0, last=50, full=True), causes.RECORDS_SHORT),
    "a 401 in the log": (logs("GET /v1/items?page=2 -> 401", FAIL), causes.NOT_SIGNED_IN),
    "a 401, and success": (logs("request failed: status=401", SUCCEED), causes.NOT_SIGNED_IN),
    "a 429 in the log": (logs("ERROR api returned 429", SAY_FAILED), causes.RATE_LIMITED),
    "a 429, and success": (logs("HTTP 429, giving up", SUCCEED, 20), causes.RATE_LIMITED),
    "an uncaught exception": (logs("working", "raise RuntimeError('private')"), causes.CRASHED),
    "a crash after a retry": (logs("HTTP 429, retrying", "{}['private']"), causes.CRASHED),
    "times as epoch numbers": (
        sends(lambda n, data: {"created_at": 1735689600 + n}),
        causes.SHAPE_CHANGED,
    ),
    "a cursor that never advances": (sends(first=0, cursor=100), causes.CURSOR_STUCK),
    "a cursor that stays as records come": (
        in_turn(sends(last=200, cursor=100), sends(first=200, cursor=100)),
        causes.CURSOR_STUCK,
    ),
    "a key that is not unique": (
        sends(lambda n, data: {"id": f"k{100 + n % 100}"}),
        causes.KEYS_COLLIDE,
    ),
    "cents that become dollars": (
        sends(lambda n, data: {"cents": data["cents"] / 100}, last=120),
        causes.UNIT_CHANGED,
    ),
    "every amount rewritten in another unit": (
        sends(lambda n, data: {"cents": data["cents"] * 1000}, 0, 100, full=True),
        causes.UNIT_CHANGED,
    ),
}
LOOK_ALIKES = {
    "a 429 that a retry gets past": logs("HTTP 429, retrying in 2 s", SUCCEED),
    "a 429, then records": logs("429 Too Many Requests", SUCCEED, 20),
    "a count of 401": logs("received 401 records", SUCCEED),
    "a few nulls of every type": sends(lambda n, data: {"content": None} if n % 50 == 0 else None),
    "pictures with no text": sends(
        lambda n, data: {"content_type": "image", "content": None} if n % 10 == 0 else None
    ),
    "nothing new, and an overlap": in_turn(*[sends(first=80, last=100)] * 3),
    "successive edits": edits,
    "a record that is sent twice": lambda source: source.send(*map(item, [*range(100, 150)] * 2)),
    "a dear month": sends(lambda n, data: {"cents": data["cents"] * 5}),
    "a few huge amounts": sends(lambda n, data: {"cents": 10**8} if n % 20 == 0 else None),
    "another currency": sends(lambda n, data: {"cents": data["cents"] * 150, "currency": "JPY"}),
}


def diagnosis_of(source, result, **chosen):
    diagnosis = diagnose(Trace(source.bench.home, result.run_id), **chosen)
    assert b"private" not in msgspec.json.encode(diagnosis)
    return diagnosis


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_noticed_and_its_cause_named(bench, fault):
    source, (plant, cause) = bench.add(ITEMS), FAULTS[fault]
    result = in_turn(GOOD, plant)(source)
    assert result.failed or source.failing()
    assert diagnosis_of(source, result).summary == cause.summary


def test_content_that_is_null_for_one_type_from_the_first_run(bench):
    source = bench.add(ITEMS)
    result = sends(no_thoughts)(source)
    (problem,) = source.finding("fields_populated").problems
    assert problem.message == "content is null in all 100 rows with one value of content_type"
    assert diagnosis_of(source, result).summary == causes.VALUES_LOST.summary


@pytest.mark.parametrize("look_alike", LOOK_ALIKES)
def test_a_healthy_look_alike_stays_green(bench, look_alike):
    source = bench.add(ITEMS)
    result = in_turn(GOOD, LOOK_ALIKES[look_alike])(source)
    assert (result.status, source.failing()) == ("succeeded", [])


def test_a_short_count_is_put_down_to_the_keys_that_explain_it(bench):
    source, total = bench.add(ITEMS), progress(source_totals=[{"stream": "items", "value": 300}])
    result = source.send(*(item(n, lambda n, _: {"id": str(n % 100)}) for n in range(300)), total)
    assert source.finding("keys_distinct").problems[0].count == 200
    assert diagnosis_of(source, result).summary == causes.KEYS_COLLIDE.summary


def test_each_check_has_its_own_diagnosis_also_after_a_failed_run(bench):
    files = {"runtime_requirements": {"bindings": {"filesystem": {}}}}
    source = bench.add(ITEMS, top=files, options={"path": "."})
    GOOD(source)
    hole = skip("period_not_covered", time_range={"since": "2020-01-01", "until": "2020-02-01"})
    source.send(*(item(n, no_thoughts) for n in range(100, 200)), hole, state(1))
    failed = source.send(error={"message": "No.", "code": "auth_failed"})
    assert diagnosis_of(source, failed).summary == causes.NOT_SIGNED_IN.summary
    assert diagnosis_of(source, failed, check="fields_populated").category == "transform_bug"
    assert diagnosis_of(source, failed, check="keys_distinct").category is None
    gap = diagnosis_of(source, failed, check="no_open_gaps", stream="items")
    assert (gap.needs_owner, gap.blame) == (True, "yours to do")
    assert gap.next_step.startswith("No file covers 2020-01-01 to 2020-01-31. Download")


def test_a_code_that_was_not_given_is_no_bad_credential(bench):
    source = bench.add(ITEMS, prompt_timeout=0.05).script("""
        start()
        send({"type": "INTERACTION", "request_id": "1", "kind": "otp", "message": "Code?"})
        hear()
        error = {"message": "No code.", "recovery_hint": "refresh_credentials"}
        send(done(0, "failed", error=error)); sys.exit(1)
    """)
    diagnosis = diagnosis_of(source, source.sync())
    assert diagnosis.summary == causes.UNANSWERED.summary
    assert "secret set" not in diagnosis.next_step


@pytest.mark.parametrize(
    ("log", "status"),
    [
        ('"GET /items HTTP/1.1" 401 58', 401),
        ("2025-01-01 10:00:00,429 ERROR got 401 from api.example.test", 401),
        ('{"level":"error","statusCode":429}', 429),
        ("error: server responded with 401\nexiting", 401),
        ("<Response [429]>", 429),
        ("WARN rate limit exceeded", 429),
        ("API error (401): bad credentials", 401),
        ("GET https://example.test/items 429", 429),
        ("2025-01-01 10:00:00,429 INFO done", None),
        ("got 429 messages\nIt broke at item 401.", None),
        ("HTTP 429\nGET /items -> 200", None),
        ("rate limit remaining: 4999", None),
    ],
)
def test_a_status_is_read_from_a_plain_log_line(log, status):
    refusal = last_refusal(log)
    assert (refusal and refusal.status) == status
