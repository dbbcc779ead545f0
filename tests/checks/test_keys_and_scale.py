"""Keys that hide records, and numbers that change their unit."""

import random
from collections import Counter

import pytest

from pdpp_pipeline.checks import scale
from tests.support import INSTANT, INTEGER, TEXT, delete, record, state, stream


def made(key, minute, **data):
    return record(key, created_at=f"2025-01-01T00:{minute:02}:00Z", **{"text": "x"} | data)


def found(source, check):
    return [(problem.kind, problem.count) for problem in source.finding(check).problems]


@pytest.mark.parametrize("semantics", ["mutable_state", "append_only"])
def test_hidden_records_are_reported_until_a_full_run_tells_them_apart(bench, semantics):
    source = bench.add(stream(when="created_at", semantics=semantics))
    colliding = [made(f"k{n % 3}", n) for n in range(9)]
    source.send(*colliding, state(1))
    source.send(made("k0", 59, text="later"), made("new", 30), state(2), years=(2025, 2025))
    assert found(source, "keys_distinct")[0][0] == "key_repeated"
    source.send(*colliding, full=True)
    assert found(source, "keys_distinct")[0][1] >= 6
    source.send(*(made(f"k{n}", n) for n in range(9)), full=True)
    assert found(source, "keys_distinct") == []


@pytest.mark.parametrize(
    ("second", "is_hidden"),
    [
        ({"a": "2", "b": "2", "c": "2"}, True),
        ({"a": "2", "b": "2"}, False),
        ({"a": "2", "b": "2", "c": "2", "updatedAt": "2025-01-02T00:00:00Z"}, False),
        ({"a": "2", "b": "2", "c": "2", "revision": 2}, False),
        ({"date": "2025-01-03", "status": "posted"}, False),
        ({"date": "2025-01-03", "a": "2", "b": "2"}, True),
    ],
)
def test_with_no_creation_time_nearly_all_must_differ(bench, second, is_hidden):
    fields = dict.fromkeys(("a", "b", "c", "status"), TEXT)
    fields |= {"updatedAt": INSTANT, "revision": INTEGER, "date": TEXT | {"format": "date"}}
    first = {"a": "1", "b": "1", "c": "1", "status": "pending", "revision": 1}
    first |= {"updatedAt": "2025-01-01T00:00:00Z", "date": "2025-01-01"}
    source = bench.add(stream(fields=fields, when="date"))
    source.send(record("k", **first), record("k", **first | second))
    assert found(source, "keys_distinct") == [("key_repeated", 1)] * is_hidden


def test_a_key_that_is_deleted_and_used_again_hides_nothing(bench):
    source = bench.add(stream(when="created_at"))
    source.send(made("k", 1), delete("k"), made("k", 2))
    assert found(source, "keys_distinct") == []


def test_a_new_primary_key_that_merges_rows(bench):
    source = bench.add(stream(fields={"day": TEXT}))
    source.send(record("a", day="1"), record("b", day="1"), record("c", day="2"), state(1))
    source.send(record("d", day="2"), record("e", day="3"))
    source.declare(stream(key=("day",), fields={"day": TEXT}))
    assert found(source, "keys_distinct") == [("keys_merged", 2)]
    source.declare(stream(key=("id", "day"), fields={"day": TEXT}))
    assert found(source, "keys_distinct") == []


def amounts(numbers, divisor=1):
    sizes = {n: round(random.Random(n).lognormvariate(8, 1)) for n in numbers}
    return [record(f"k{n}", cents=-size // divisor, seq=n**3) for n, size in sizes.items()]


def test_a_jump_shows_in_a_trickle_stays_and_clears_when_the_rows_are_fixed(bench):
    source = bench.add(stream(fields={"cents": INTEGER, "seq": INTEGER}))
    source.send(*amounts(range(40)), state(0))
    runs = [source.send(*amounts(range(n, n + 3), 100)) for n in (400, 403, 406)]
    source.send(*amounts(range(500, 700), 100))
    (problem,) = source.finding("values_steady").problems
    assert (
        problem.message == f"cents became roughly 100 times smaller in {runs[0].run_id} (209 rows)"
    )
    source.send(*amounts([*range(40), *range(400, 409), *range(500, 700)]), full=True)
    assert source.failing() == []


def test_chance_is_not_taken_for_a_jump():
    rng = random.Random(1)
    for _ in range(300):
        spread = rng.uniform(0.1, 1.2) * scale._BINS_A_DECADE
        runs = {
            f"c-{run}": Counter(int(rng.gauss(30, spread)) for _ in range(rng.randint(1, 40)))
            for run in range(6)
        }
        assert list(scale._jumps(runs, scale._SMALLEST_FACTOR)) == []


def test_a_file_is_read_once(bench, monkeypatch):
    source = bench.add(stream(when="created_at", fields={"text": TEXT, "cents": INTEGER}))
    source.send(made("a", 1, cents=1), made("a", 2, cents=2), state(1))
    before = source.audit()
    monkeypatch.delattr(scale.duck, "scratch")
    assert source.audit() == before


def test_a_price_as_text_is_no_unit(bench):
    def priced(messages):
        return [m | {"data": m["data"] | {"unit_price": m["key"]}} for m in messages]

    source = bench.add(stream(fields={"cents": INTEGER, "seq": INTEGER, "unit_price": TEXT}))
    source.send(*priced(amounts(range(40))), state(0))
    source.send(*priced(amounts(range(100, 140), 100)))
    assert found(source, "values_steady") == [("scale_jump", 40)]
