"""Random histories against a dictionary, and rebuilds against the live tables."""

import random
import shutil
from collections import Counter

import pytest

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.ledger import schema
from pdpp_pipeline.ledger.database import open_ledger
from pdpp_pipeline.runs.actions import reset_cursor
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.traces.store import traces_of
from tests.support import INTEGER, MAYBE_TEXT, delete, record, skip, state, stream

TABLES = [
    f"{name}{side}" for name in ("items", "log") for side in ("", "__versions", "__tombstones")
]


def streams(**more_fields):
    fields = {"n": {**INTEGER, "maximum": 2}, **more_fields}
    return stream(when="at", fields=dict(fields)), stream(
        "log", semantics="append_only", fields=fields
    )


def random_record(rng):
    name, key = rng.choice(["items", "log"]), f"k{rng.randrange(8)}"
    if name == "items" and rng.random() < 0.2:
        return delete(key)
    data = {"n": rng.choice([1, 3, None, "x"]), "note": rng.choice(["a", None])}
    data["at"] = rng.choice(["2019-05-01T00:00:00Z", "2020-05-01T00:00:00Z", "soon"])
    return record(
        key, name, **{field: value for field, value in data.items() if rng.random() < 0.9}
    )


def play(model, message):
    """What one record does to a dictionary. None is a tombstone."""
    place = message["stream"], message["key"]
    new = None if message.get("op") else message["data"]
    if place in model and (model[place] == new or message["stream"] == "log"):
        return "unchanged"
    outcome = "deleted" if new is None else "updated" if model.get(place) else "inserted"
    model[place] = new
    return outcome


@pytest.mark.parametrize("seed", range(3))
def test_a_random_history(bench, seed):
    rng, model, cursor = random.Random(seed), {}, None
    source = bench.add(*streams())
    for number in range(6):
        if number == 3:
            source.declare(*streams(note=MAYBE_TEXT))
        messages = [random_record(rng) for _ in range(rng.randrange(25))]
        fails = rng.random() < 0.3
        result = source.send(*messages, state(number), error={"message": "no"} if fails else None)
        expected = Counter((m["stream"], play(model, m)) for m in messages)
        counts = {
            (s, o): n for s, by in result.streams.items() for o, n in by.items() if o != "received"
        }
        assert +Counter(counts) == expected
        cursor = cursor if fails else number
        assert source.cursors().get("items") == cursor
        findings = source.audit()  # Leaves summaries behind for the next round to build on.

    for name in ("items", "log"):
        live = {key: data for (of, key), data in model.items() if of == name and data}
        rows = {row["id"]: row | (row["_rescued"] or {}) for row in source.rows(table=name)}
        assert rows.keys() == live.keys()
        assert all(
            rows[key].get(f) == data.get(f)
            for key, data in live.items()
            for f in ("n", "at", "note")
        )
        too_large = sum(data.get("n") == 3 for data in live.values())
        problems = source.finding("values_match_schema", name).problems
        assert sum(p.count for p in problems if p.kind == "out_of_range") == too_large
        rates = source.finding("fields_populated", name).details["fill_rates"]
        assert rates["n"] == round(
            sum(d.get("n") is not None for d in live.values()) / len(live), 4
        )
    assert "records_accounted" not in source.failing()

    with open_ledger(bench.home, "c", write=True) as ledger:
        ledger.clear(schema.summaries)
    assert source.audit() == findings, "the summaries must equal a recount"
    before = [source.rows(table=table) for table in TABLES]
    rebuild(bench.home, "c", source.connection.manifest)
    assert [source.rows(table=table) for table in TABLES] == before
    assert source.audit() == findings


@pytest.mark.parametrize("victim", ["*/*.parquet", "_delta_log/*0.json"])
def test_damage_is_reported_and_a_rebuild_mends_it(bench, victim):
    source = bench.add()
    source.send(record("a", text="x"))
    before = source.rows()
    assert source.failing() == []
    next((bench.home.lake / "c" / "items").glob(victim)).write_bytes(b"rubbish")
    assert "pdpp rebuild c" in source.finding("records_accounted").next_step
    rebuild(bench.home, "c", source.connection.manifest)
    assert (source.rows(), source.failing()) == (before, [])


def test_the_lake_and_the_ledger_come_back_from_archived_traces_alone(bench):
    source = bench.add(stream(), stream("other"))
    source.send(record("a", text="x"), skip(), state(1), state(5, "other"))
    reset_cursor(source.connection, "other")
    source.send(record("b"), state(2))
    before = source.rows(), source.cursors(), source.gaps(), source.audit()
    archive_runs(bench.home, "c")
    shutil.rmtree(bench.home.lake / "c")
    for path in [*bench.home.traces.glob("*.jsonl"), *bench.home.root.glob("ledger*")]:
        path.unlink()
    rebuild(bench.home, "c", source.connection.manifest)
    assert (source.rows(), source.cursors(), source.gaps(), source.audit()) == before


def test_a_rebuild_that_would_lose_rows_is_refused(bench):
    source = bench.add()
    source.send(record("a"))
    traces_of(bench.home, "c")[0].path.unlink()
    with pytest.raises(PdppError, match="is gone"):
        rebuild(bench.home, "c", source.connection.manifest)
    assert source.keys() == ["a"]
