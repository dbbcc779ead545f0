"""Runs that report success, and what the checks make of them."""

import random
from datetime import timedelta

import pytest

from pdpp_pipeline.checks.report import html_report
from pdpp_pipeline.runs.retrying import plan_retry
from tests.operations.test_forget import forget
from tests.support import (
    INTEGER,
    MAYBE_TEXT,
    TEXT,
    delete,
    progress,
    record,
    skip,
    state,
    stream,
    whole_run,
)

RETRY = {"recovery_hint": "retry_by_runtime"}


def texts(numbers, text="words"):
    return [record(f"k{n}", text=text) for n in numbers]


def dated(*years):
    return [record(f"k{year}", text="x", at=f"{year}-06-01T00:00:00Z") for year in years]


def totals(*figures):
    return progress(source_totals=[{"stream": "items", **figure} for figure in figures])


def kinds(finding):
    return [(problem.kind, problem.field, problem.count) for problem in finding.problems]


def test_a_healthy_connection_is_all_green_and_unknown_is_no_pass(bench):
    source = bench.add(stream(when="at"))
    source.send(*dated(2019, 2020), state(1))
    source.send(state(2))
    assert source.failing() == []
    assert source.finding("source_totals") is None
    account = source.finding("records_accounted").details["account"]
    assert [(row["year"], row["source"], row["received"], row["rows"]) for row in account] == [
        (2019, None, 1, 1),
        (2020, None, 1, 1),
    ]


def test_story_28_percent_skipped_for_rate_limits(bench):
    source = bench.add()
    skips = [skip(record_key=f"k{n}", **RETRY) for n in range(72, 100)]
    assert source.send(*texts(range(72)), *skips, state(1)).status == "partial"
    assert source.send(state(2)).status == "succeeded"
    finding = source.finding("no_open_gaps")
    assert (finding.is_error, kinds(finding)) == (True, [("rate_limited", None, 28)])
    assert finding.next_step == "Run `pdpp gaps retry c`."
    source.send(*texts(range(72, 99)))
    assert [stored.gap.record_key for stored in source.gaps()] == ["k99"]


def test_story_the_text_of_67_percent_is_lost(bench):
    source = bench.add()
    source.send(*texts(range(5000)), state(1))
    lost = [record(f"new{n}", text=None if n % 3 else "words") for n in range(30)]
    bad = source.send(*lost, state(2))
    source.send(*texts(range(5000, 5100)), state(3))
    finding = source.finding("fields_populated")
    assert kinds(finding) == [("null_rate_jump", "text", 20)]
    assert f"from 0% to 67% in {bad.run_id}" in finding.message
    assert finding.problems[0].positions[0].offset == len(whole_run(lost[0]).split(b"\n")[0]) + 1
    source.send(*(record(f"new{n}", text="words") for n in range(30)))
    assert source.failing() == []


def test_a_trickle_of_empty_rows_shows_too(bench):
    source = bench.add()
    source.send(*texts(range(200)), state(0))
    for n in range(3):
        source.send(*texts([f"a{n}", f"b{n}"], None))
    assert kinds(source.finding("fields_populated")) == [("null_rate_jump", "text", 6)]


def test_story_a_bank_shortens_the_date_range(bench):
    source = bench.add(stream(when="at"), since="2019-01-01")
    source.send(*dated(2019, 2020, 2021))
    source.send(*dated(2021))
    assert source.finding("volume_steady").problems[0].by_year == {2019: 1, 2020: 1}
    assert (source.keys("items__missing"), len(source.keys())) == (["k2019", "k2020"], 3)

    gave = progress(covered=[{"time_range": {"since": "2021-01-01T00:00:00Z"}}])
    assert source.send(*dated(2021), gave).status == "partial"
    (stored,) = source.gaps()
    assert [bound.year for bound in stored.gap.time_range.bounds] == [2019, 2021]
    source.send(
        *dated(2019, 2020, 2021), progress(covered=[{"time_range": {"since": "2019-01-01"}}])
    )
    assert source.failing() == []


def test_story_a_missing_folder_gives_a_green_run_with_no_rows(bench):
    source = bench.add()
    assert source.send(progress()).status == "succeeded"
    assert kinds(source.finding("volume_steady")) == [("never_had_a_row", None, 0)]


def test_a_full_collection_is_judged_within_its_own_scope(bench):
    source = bench.add(stream(when="at"), stream("forgetful", source_forgets=True))
    source.send(*dated(2019, 2020), record("old", "forgetful", text="x"), state(1))
    source.send(*dated(2020), years=(2020, 2020))
    source.send(error={"message": "no"}, full=True)
    source.send(*dated(2019, 2020), full=True)
    assert source.failing() == []


def test_values_that_turn_to_null_in_an_update(bench):
    source = bench.add(stream(fields={"text": MAYBE_TEXT, "n": INTEGER}))
    source.send(record("a", text="x", n=1), record("b", text="x", n=1), state(1))
    source.send(record("a", text=None, n=1))
    source.send(record("a", n=2))
    assert kinds(source.finding("fields_populated")) == [("emptied", "text", 1)]
    source.send(record("a", text="back", n=2))
    assert source.failing() == []


@pytest.mark.parametrize(
    ("texts", "is_emptied"),
    [
        (["x", None], True),
        ([None, "x", None], True),
        (["x", None, "y"], False),
        (["x", 5], False),
        (["x", 5, None], True),
        (["x", "deleted", None], False),
        (["deleted", "x", None, None], True),
    ],
)
def test_an_emptied_value_is_noticed_wherever_a_run_ends(bench, texts, is_emptied):
    def changes(key):
        return [delete(key) if text == "deleted" else record(key, text=text) for text in texts]

    source = bench.add(stream(fields={"text": MAYBE_TEXT}))
    cuts = range(len(texts))
    first = [change for cut in cuts for change in changes(f"cut {cut}")[:cut]]
    rest = [change for cut in cuts for change in changes(f"cut {cut}")[cut:]]
    # A run that fails lands its records, and the next one sends them again.
    first += [change for cut in cuts for change in changes(f"again {cut}")[: cut + 1]]
    rest += [change for cut in cuts for change in changes(f"again {cut}")]
    source.send(record("filled", text="x"), *first)
    source.send(*rest)
    emptied = [found for found in kinds(source.finding("fields_populated")) if "emptied" in found]
    assert emptied == [("emptied", "text", 2 * len(texts))] * is_emptied


def test_layer_1_names_the_field_the_count_and_the_first_positions(bench):
    fields = {
        "kind": {"type": "string", "enum": ["a"]},
        "n": {"type": "integer", "minimum": 0},
        "must": MAYBE_TEXT,
        "name": TEXT,
        "part": {"type": "object", "properties": {"size": INTEGER}},
        "tags": {"type": "array", "items": TEXT},
        "never": MAYBE_TEXT,
    }
    good = {"kind": "a", "n": 1, "must": None, "name": "x", "part": {"size": 1}, "tags": ["t"]}
    faults = [{"kind": "b"}, {"n": -1}, {"name": None}, {"name": 5}, {"part": {"size": "big"}}]
    faults += [{"tags": [None]}, {"kind": None}, {"extra": 1, "must": "x"}]
    messages = [record(f"k{n}", **good) for n in range(20_000)]
    messages += [record(f"bad{n}", **good | fault) for n, fault in enumerate(faults)]
    messages.append(record("bare", name="x"))
    source = bench.add(stream(fields=fields, required=["id", "must", "name"]))
    source.send(*messages)
    assert kinds(source.finding("values_match_schema")) == [
        ("bad_enum", "kind", 1),
        ("null", "kind", 1),
        ("out_of_range", "n", 1),
        ("wrong_type", "name", 1),
        ("bad_contents", "part", 1),
        ("bad_contents", "tags", 1),
    ]
    assert kinds(source.finding("required_present")) == [
        ("missing", "must", 1),
        ("null", "name", 1),
    ]
    assert source.finding("fields_populated").fields == ["never"]
    (problem,) = source.finding("no_undeclared_fields").problems
    assert bench.sql("SELECT _offset FROM c.items WHERE id = 'bad7'") == [
        {"_offset": problem.positions[0].offset}
    ]
    assert bench.column("SELECT kind FROM c.items WHERE id = 'bad0'") == ["b"]


def test_a_rejection_stays_until_a_full_collection_has_none(bench):
    source = bench.add()
    source.send(*texts([1]), record("a", id="b"), state(1))
    source.send(*texts([2]))
    assert kinds(source.finding("records_accounted")) == [("rejected", None, 1)]
    source.send(*texts([1, 2]), full=True)
    assert source.failing() == []


LEDGER = [
    record("a", account="x", cents=500, at="2019-01-01T00:00:00Z"),
    record("b", account="x", cents=-200, at="2020-01-01T00:00:00"),
    record("c", account=None, cents=2**60 + 1, at="2020-12-31T23:59:59Z"),
]
IN_2020 = {"since": "2020-01-01", "until": "2021-01-01"}


@pytest.mark.parametrize("error", [0, 1])
def test_counts_sums_and_balances(bench, error):
    figures = [
        {"value": 3},
        {"value": 2, "period": IN_2020},
        {"value": 2, "where": {"account": "x"}},
        {"value": 0, "where": {"account": "nobody"}},
        {"value": 2**60 + 1, "measure": "sum", "field": "cents", "where": {"account": None}},
        {
            "value": 1300,
            "measure": "balance",
            "field": "cents",
            "opening": 1000,
            "where": {"account": "x"},
        },
        {"value": 3, "relation": "at_least", "id": "least"},
        {"value": 3, "basis": "run"},
    ]
    source = bench.add(stream(when="at", fields={"account": MAYBE_TEXT, "cents": INTEGER}))
    source.send(
        *LEDGER, totals(*(figure | {"value": figure["value"] + error} for figure in figures))
    )
    finding = source.finding("source_totals")
    assert len(finding.problems) == error * len(figures)
    assert "1301" not in str(finding)  # Money stays out of Dagster.
    assert source.finding("records_accounted").details["account"][1]["source"] == 2 + error


def test_a_figure_stays_in_force_until_it_is_replaced(bench):
    source = bench.add()
    source.send(*texts([1, 2]), totals({"value": 2}), state(1))
    source.send(delete("k1"))
    assert "the source has 2, but 1 landed" in source.finding("source_totals").message
    source.send(totals({"value": 1}), error={"message": "no"})
    assert not source.finding("source_totals").passed
    source.send(totals({"value": 1}, {"value": 1, "where": {"nothing": 1}}))
    assert kinds(source.finding("source_totals")) == [("unknown", None, 1)]


def test_the_owner_s_own_figure(bench):
    source = bench.add(stream(when="at"), totals=[{"stream": "items", "year": 2019, "count": 41}])
    source.send(*dated(2019, 2020))
    assert "the source has 41 for 2019 (your total" in source.finding("source_totals").message


def test_a_quiet_run_does_not_make_up_for_fewer_covered_than_considered(bench):
    def coverage(considered, covered):
        names = {"stream": "items", "state_stream": "items"}
        return {"type": "DETAIL_COVERAGE", **names, "considered": considered, "covered": covered}

    source = bench.add()
    source.send(*texts(range(7)), coverage(10, 7), state(1))
    source.send(coverage(0, 0))
    assert source.failing() == ["source_totals"]
    source.send(*texts(range(9)), coverage(10, 10), full=True)
    assert source.failing() == ["source_totals"]
    source.send(*texts(range(10)), coverage(10, 10), full=True)
    assert source.failing() == []


@pytest.mark.parametrize(
    ("messages", "request_", "closes"),
    [
        (texts([2]), {}, False),
        ([progress()], {"full": True}, False),
        (texts([1]), {"full": True, "error": {"message": "no"}}, False),
        ([*texts([1]), skip("other", None)], {"full": True}, False),
        ([progress(covered=[{"ground": "other.csv"}])], {}, False),
        ([progress(covered=[{"ground": "a.csv"}])], {}, True),
        (texts([1]), {"full": True}, True),
    ],
)
def test_a_gap_closes_on_evidence_only(bench, messages, request_, closes):
    source = bench.add()
    source.send(*texts([1]), skip("bad_row", ground="a.csv", locator="line 3"), state(1))
    source.send(*messages, **request_)
    assert ("bad_row" not in [stored.gap.reason for stored in source.gaps()]) == closes


def test_the_gap_of_a_failed_run_closes_when_the_same_stretch_succeeds(bench):
    source = bench.add()
    source.send(*texts([1]), state(1))
    source.send(skip(), state(2), error={"message": "no"})
    source.send(*texts([2]), state(2))
    assert source.gaps() == []


def test_retries_back_off_and_count_their_tries(bench):
    source = bench.add()
    first = source.send(skip(**RETRY), skip("gone", recovery_hint="not_retriable"), state(1))
    for pause in (5, 10):
        request = plan_retry(source.connection, bench.now, ignore_back_off=False)
        assert (request.full, len(request.retried_gaps)) == (True, 1)
        last = source.send(skip(**RETRY), retried_gaps=request.retried_gaps)
        almost = bench.now + timedelta(minutes=pause, seconds=-1)
        assert "next retry is due" in plan_retry(source.connection, almost, ignore_back_off=False)
        bench.now += timedelta(minutes=pause)
    (stored,) = [stored for stored in source.gaps() if stored.gap.retryable]
    assert (stored.tries, stored.first_run_id, stored.last_run_id) == (3, first.run_id, last.run_id)


@pytest.mark.parametrize("declared_by", ["parent", "child"])
def test_references_resolve_from_either_side(bench, declared_by):
    def link(side, other, cardinality):
        relationship = {"stream": other, "foreign_key": "chat_id", "cardinality": cardinality}
        return {"relationships": [relationship] if side == declared_by else []}

    children = stream(
        fields={"chat_id": {"type": ["integer", "null"]}}, **link("child", "chats", "has_one")
    )
    source = bench.add(stream("chats", fields={}, **link("parent", "items", "has_many")), children)
    rows = [record("a", chat_id=1), record("b", chat_id=2), record("c", chat_id=None)]
    source.send(*rows, record("1", "chats"), state(1))
    finding = source.finding("references_resolve")
    assert kinds(finding) == [("dangling", "chat_id", 1)]
    assert finding.notes == ["1 row came before their parent in chats."]
    source.send(record("2", "chats"))
    assert source.failing() == []
    source.send(delete("1", "chats"), delete("2", "chats"))
    assert kinds(source.finding("references_resolve")) == [("dangling", "chat_id", 2)]


def test_a_forgotten_parent_is_not_asked_for(bench):
    link = {"relationships": [{"stream": "chats", "foreign_key": "chat_id"}]}
    source = bench.add(stream("chats", fields={}), stream(fields={"chat_id": TEXT}, **link))
    source.send(record("1", "chats"), record("2", "chats"), record("a", chat_id="1"))
    forget(bench.home, "c", "chats", "1")
    finding = source.finding("references_resolve")
    assert (finding.passed, finding.notes) == (True, ["chat_id names a forgotten record in 1 row."])
    source.send(record("b", chat_id="3"))
    assert not source.finding("references_resolve").passed


def test_a_new_field_is_not_missed_until_a_row_could_have_had_it(bench):
    source = bench.add(stream(fields={"text": TEXT}))
    source.send(*texts([1]))
    source.declare(stream(fields={"text": TEXT, "colour": MAYBE_TEXT}))
    source.send()
    finding = source.finding("fields_populated")
    assert (finding.passed, finding.notes) == (True, ["colour is newer than the rows."])
    source.send(*texts([2]))
    assert kinds(source.finding("fields_populated")) == [("never_populated", "colour", 2)]


def test_coverage_is_declared_and_what_is_not_available_is_not_empty(bench):
    subset = {"kind": "curated_subset", "omitted": ["drafts"], "rationale": "Not exported."}
    absent = {"unavailable_streams": [{"name": "memories", "reason": "The export lacks them."}]}
    source = bench.add(
        stream(coverage_statement=subset), stream("mute", coverage_statement=None), top=absent
    )
    assert "Omits: drafts. Why: Not exported." in source.finding("coverage_declared").notes[0]
    assert not source.finding("coverage_declared", "mute").passed
    assert "Not available" in source.finding("coverage_declared", "memories").message


def test_an_accepted_finding_stays_visible_and_hides_no_other(bench):
    accept = [{"check": "fields_populated", "stream": "items", "field": "a", "reason": "Unused."}]
    source = bench.add(stream(fields={"a": MAYBE_TEXT, "b": MAYBE_TEXT}), accept=accept)
    source.send(record("1"))
    assert source.finding("fields_populated").fields == ["b"]
    source.send(record("1", b="x"))
    finding = source.finding("fields_populated")
    assert (finding.passed, finding.accepted[0].accepted) == (True, "Unused.")


def test_the_report_is_self_contained_and_escapes_names(bench):
    source = bench.add(stream(when="at", fields={"<script>": MAYBE_TEXT}))
    source.send(record("private-key", at="2019-01-01T00:00:00Z"))
    page = html_report(source.audit())
    assert all(text in page for text in ("Rows by year", "2019", "Fill rate", "&lt;script&gt;"))
    assert not any(text in page for text in ("<script", "http:", "https:", "private-key"))


@pytest.mark.parametrize("chats", [6, 1500])
def test_remembered_references_equal_a_recount(bench, chats):
    link = {"relationships": [{"stream": "chats", "foreign_key": "chat_id"}]}
    source = bench.add(stream("chats", fields={}), stream(fields={"chat_id": TEXT}, **link))
    rng, parents, children = random.Random(chats), set(), []
    for number in range(5):
        pointed_at = [str(rng.randrange(chats)) for _ in range(chats * (number % 2 == 0))]
        come = {str(rng.randrange(chats)) for _ in range(chats // 4)}
        go = set(sorted(parents - come)[:1]) if number == 3 else set()
        source.send(
            *(record(f"{number}-{n}", chat_id=chat) for n, chat in enumerate(pointed_at)),
            *(record(chat, "chats") for chat in come),
            *(delete(chat, "chats") for chat in go),
        )
        parents, children = (parents | come) - go, children + pointed_at
        problems = source.finding("references_resolve").problems
        assert sum(p.count for p in problems) == sum(chat not in parents for chat in children)
