import random

import pytest

from pdpp_pipeline.debugging.nulls import RunShare, _onset, why_null
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.store.traces.store import Trace
from tests.support import INTEGER, MAYBE_TEXT, TEXT, record, stream
from tests.web.story import lose_thoughts

ITEMS = stream(fields={"text": MAYBE_TEXT, "kind": TEXT, "twin": MAYBE_TEXT, "n": INTEGER})


def test_absent_sent_as_null_and_rescued_are_told_apart(bench):
    source = bench.add(ITEMS)
    source.send(record("a"), record("b", n=None), record("c", n="7"), record("d", n=1))
    source.send(record("d", n=None), record("e", n=2))
    report = why_null(source.connection, "items", "n")
    counts = report.rows, report.nulls, report.absent, report.sent_as_null, report.rescued
    assert (counts, report.emptied) == ((5, 4, 1, 2, 1), 1)
    causes = {"a": "absent", "b": "sent_as_null", "c": "rescued", "d": "sent_as_null"}
    assert {sample.key: sample.cause for sample in report.samples} == causes
    for sample in report.samples:
        line = Trace(bench.home, sample.run_id).line_at(sample.offset)
        assert f'"key": "{sample.key}"' in line.decode()


def test_the_command_names_the_run_and_the_predictor(bench):
    run_id = lose_thoughts(bench).run_id
    report = bench.pdpp("why-null", "chat.messages", "content", "--json")
    assert (report["nulls"], report["began_in"]) == (12, run_id)
    sentence = "null in every row where content_type is thoughts, and in no other"
    assert report["predictor"]["sentence"] == sentence


@pytest.mark.parametrize(
    ("is_null", "condition"),
    [
        (lambda n: n % 8 == 1 and n > 9, "kind is k1"),
        (lambda n: n % 8 in (1, 2), "kind is k2 or k1"),
        (lambda n: n % 8 != 3, "kind is not k3"),
        (lambda n: n % 7 == 0, "twin is null"),
    ],
)
def test_a_value_is_preferred_to_a_field_that_is_null_along(bench, is_null, condition):
    source = bench.add(ITEMS)
    texts = [None if is_null(n) else f"t{n}" for n in range(80)]
    source.send(*(record(f"r{n}", text=t, twin=t, kind=f"k{n % 8}") for n, t in enumerate(texts)))
    assert why_null(source.connection, "items", "text").predictor.condition == condition


def test_rare_nulls_that_share_one_value_are_predicted(bench):
    source = bench.add(ITEMS)
    texts = [None if n % 100 == 1 else "t" for n in range(800)]
    source.send(*(record(f"r{n}", text=t, kind=f"k{n % 4}") for n, t in enumerate(texts)))
    sentence = "null in 8 of the 200 rows where kind is k1, and in no other"
    assert why_null(source.connection, "items", "text").predictor.sentence == sentence


def test_chance_is_not_taken_for_a_predictor_or_an_onset(bench):
    source, chance = bench.add(ITEMS), random.Random(7)

    def send(first, rate):
        return source.send(
            *(
                record(
                    f"r{n}",
                    text=None if chance.random() < rate else "t",
                    kind=chance.choice("abcdefgh"),
                    n=chance.randrange(100),
                )
                for n in range(first, first + 200)
            )
        ).run_id

    first, _ = send(0, 0.1), send(200, 0.1)
    report = why_null(source.connection, "items", "text")
    assert (report.predictor, report.began_in) == (None, first)
    jump, _ = send(400, 0.8), send(600, 0.8)
    assert why_null(source.connection, "items", "text").began_in == jump


def test_the_onset_outlives_updates_and_ignores_what_was_mended(bench):
    source = bench.add(ITEMS)
    source.send(record("a", text=None), record("b", text="t"))
    source.send(record("a", text="mended"))
    began = source.send(record("b", text=None)).run_id
    source.send(record("b", text=None, n=2))
    assert why_null(source.connection, "items", "text").began_in == began


def test_a_renamed_field_is_found_among_the_undeclared(bench):
    source = bench.add(ITEMS)
    source.send(record("a", text="t"), record("b", body="t"), record("c", body="t"))
    assert why_null(source.connection, "items", "text").predictor.field == "body"
    with pytest.raises(UsageError, match="_rescued, in 2 rows"):
        why_null(source.connection, "items", "body")
    with pytest.raises(UsageError, match="Did you mean text"):
        why_null(source.connection, "items", "txet")


def test_names_stay_text_and_edge_cases_are_said(bench):
    odd = 'it\'s "odd".$[0]'
    fields = {odd: MAYBE_TEXT, "is_null": TEXT, "value": {"type": "array", "items": TEXT}}
    source = bench.add(stream("Odd Name", fields=fields))
    assert why_null(source.connection, "Odd Name", odd).headline == "c.Odd Name has no rows."
    rows = [{odd: 1, "is_null": "y"}] * 2 + [{odd: "t", "is_null": "n"}] * 2
    source.send(*(record(f"r{n}", "Odd Name", **row) for n, row in enumerate(rows)))
    report = why_null(source.connection, "Odd Name", odd)
    assert (report.rescued, report.predictor.condition) == (2, "is_null is y")
    assert "No row has a value" in why_null(source.connection, "Odd Name", "value").remarks[0]
    assert why_null(source.connection, "Odd Name", "id").remarks == []


@pytest.mark.parametrize(
    ("shares", "began"),
    [
        ([(400, 1), (400, 0), (400, 57)], 3),
        ([(20, 1), (400, 2), (400, 57), (400, 60)], 3),
        ([(400, 1), (5, 0), *[(5, 1)] * 12], 3),
        ([(400, 0), (400, 30), (400, 60)], 2),
        ([(400, 40), (400, 45), (400, 57)], 1),
    ],
)
def test_stray_nulls_are_not_the_onset(shares, began):
    assert _onset([RunShare(str(n), *share) for n, share in enumerate(shares, 1)]) == str(began)
