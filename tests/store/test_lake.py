"""How records land."""

from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from pdpp_pipeline import api
from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces.store import Trace
from tests.support import (
    INSTANT,
    INTEGER,
    MAYBE_TEXT,
    TEXT,
    delete,
    done,
    record,
    state,
    stream,
    wire,
)

TYPED = {
    "n": INTEGER,
    "x": {"type": "number"},
    "flag": {"type": "boolean"},
    "at": INSTANT,
    "day": {"type": "string", "format": "date"},
    "tags": {"type": "array", "items": TEXT},
    "extra": {"type": "object"},
}


def nonzero(result, name="items"):
    return {outcome: count for outcome, count in result.streams[name].items() if count}


def test_columns_are_typed_from_the_manifest(bench):
    source = bench.add(stream(fields=TYPED))
    data = {
        "n": 2**62,
        "x": 1,
        "flag": True,
        "day": "2024-02-29",
        "tags": ["a"],
        "extra": {"k": [1]},
    }
    result = source.send(record("a", at="2024-01-01T00:30:00.5+01:00", **data))
    (row,) = source.rows()
    assert row == data | {
        "id": "a",
        "at": "2023-12-31T23:30:00.500000Z",
        "_key": "a",
        "_run_id": result.run_id,
        "_offset": 0,
        "_emitted_at": None,
        "_rescued": None,
    }
    assert bench.column("SELECT column_type FROM (DESCRIBE c.items)")[:8] == [
        *("VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMP WITH TIME ZONE", "DATE"),
        *("VARCHAR[]", "JSON"),
    ]


def test_nothing_is_coerced(bench):
    misfits = [
        *(("n", value) for value in (1.5, "7", True, 2**63, 10**30)),
        *(("x", value) for value in (2**53 + 1, "1.5", False)),
        *(
            ("at", value)
            for value in ("2024-01-01T10:00:00", "2024-01-01", "2024-02-30T00:00:00Z", 5)
        ),
        *(("tags", value) for value in ("a", ["a", 1])),
        *[("flag", 1), ("day", "2024-01-01T00:00:00Z"), ("extra", []), ("undeclared", {"a": None})],
    ]
    source = bench.add(stream(fields=TYPED))
    source.send(*(record(f"{n:02}", **{field: value}) for n, (field, value) in enumerate(misfits)))
    for row, (field, value) in zip(source.rows(), misfits, strict=True):
        assert (row.get(field), row["_rescued"]) == (None, {field: value})


def test_values_that_json_libraries_refuse_land(bench):
    source = bench.add(stream(fields={"text": TEXT, "x": {"type": "number"}}))
    line = wire(record("a", text="\ud83d!", x=0)).replace(b": 0", b": 1e999")
    assert source.plays(wire(line, done(1))).sync().status == "succeeded"
    assert source.rows("text, x, _rescued::VARCHAR AS r") == [
        {"text": "\ufffd!", "x": None, "r": '{"x":1E+999}'}
    ]
    assert source.finding("values_match_schema").fields == ["x"]


def test_an_outsize_number_can_be_audited_read_and_searched(bench, capsys):
    fields = {"text": TEXT, "extra": {"type": "array", "items": {"maximum": 5}}}
    query = {"search": {"lexical_fields": list(fields)}}
    source = bench.add(stream(fields=fields, query=query))
    line = wire(record("a", text="N", extra=["N", "word"])).replace(b'"N"', b"9" * 5000)
    source.plays(wire(line, done(1))).sync()
    assert source.finding("values_match_schema").fields == ["extra", "text"]
    reader = api.Reader(bench.home.root)
    (row,) = reader.records("c.items").data
    assert row["_rescued"]["text"] == row["extra"][0] == Decimal("9" * 5000)
    assert len(reader.search("word")) == 1
    assert not capsys.readouterr().err


def test_rows_are_placed_by_their_utc_year(bench):
    times = {
        "2024-01-01T00:30:00+01:00": 2023,
        "2023-12-31T23:59:59.9999999Z": 2023,
        "2019-06-01T10:00:00": 2019,
        "last week": None,
    }
    source = bench.add(stream(when="at"), stream("games", when="at", fields={"at": INTEGER}))
    source.send(*(record(text, at=text) for text in times), record("g", "games", at=1_600_000_000))
    for name, expected in {"items": times, "games": {"g": 2020}}.items():
        rows = pa.table(DeltaTable(str(bench.home.lake / "c" / name)).scan()).to_pylist()
        assert {row["id"]: row["_year"] for row in rows} == expected
    assert source.finding("values_match_schema").problems[0].count == 2  # Nanoseconds are valid.


def test_the_last_record_wins_and_history_is_kept(bench):
    source = bench.add()
    first = source.send(record("a", text="1"), record("a", text="2"), record("b"), record("c"))
    second = source.send(record("a", text="3"), record("b"), delete("c"), delete("never"))
    third = source.send(delete("c"), record("never"))
    assert nonzero(first) == {"received": 4, "inserted": 3, "updated": 1}
    assert nonzero(second) == {"received": 4, "updated": 1, "unchanged": 1, "deleted": 2}
    assert nonzero(third) == {"received": 2, "inserted": 1, "unchanged": 1}
    assert source.rows("id, text, _run_id") == [
        {"id": "a", "text": "3", "_run_id": second.run_id},
        {"id": "b", "text": None, "_run_id": first.run_id},
        {"id": "never", "text": None, "_run_id": third.run_id},
    ]
    versions = [
        tuple(row.values()) for row in source.rows("id, text, _ended_by", "items__versions")
    ]
    assert versions == [("a", "1", "replaced"), ("a", "2", "replaced"), ("c", None, "deleted")]
    assert source.keys("items__tombstones") == ["c", "never"]


def test_the_first_record_of_an_append_only_key_stands(bench):
    source = bench.add(stream(semantics="append"))
    source.send(record("a", text="1"), record("a", text="1"), record("a", text="2"))
    result = source.send(record("a", text="2"), record("a", text="3"), delete("a"))
    assert nonzero(result) == {"received": 3, "unchanged": 3}
    assert source.rows("text") == [{"text": "1"}]
    assert source.rows("text", "items__versions") == [{"text": "2"}, {"text": "3"}]
    assert "repeats differ" in result.notes[0]


def test_a_key_that_moves_to_another_year_has_one_row(bench):
    source = bench.add(stream(when="at"))
    source.send(record("a", at="2019-01-01T00:00:00Z"))
    source.send(record("a", at="2021-01-01T00:00:00Z"))
    files = Tables(bench.home.lake / "c").live("items").files
    assert [(file.year, file.rows) for file in files] == [(2021, 1)]
    assert source.finding("records_accounted").passed


def test_an_unchanged_record_writes_nothing_whatever_the_order_of_its_keys(bench):
    source = bench.add(stream(when="at", fields=TYPED))
    old = {"at": "2019-01-01T00:00:00Z", "extra": {"a": 1, "b": 2}, "p": 1, "q": 2}
    source.send(record("old", **old))
    before = Tables(bench.home.lake / "c").live("items").files
    again = {"q": 2, "p": 1, "extra": {"b": 2, "a": 1}, "at": old["at"]}
    source.send(record("old", **again), record("new", at="2024-01-01T00:00:00Z"))
    assert Tables(bench.home.lake / "c").live("items").files[:1] == before


def test_a_rejected_record_is_kept_with_its_reason_and_position(bench):
    source = bench.add()
    result = source.send(record("a"), record("b", id="c"), record(None), record("d", "stray"))
    assert (result.status, source.keys()) == ("partial", ["a"])
    assert nonzero(result) == {"received": 3, "inserted": 1, "rejected": 2}
    rejected = source.rows("_line, reason, _offset, record", "_rejected")
    assert [row["reason"] for row in rejected] == [
        "contradicting_key",
        "missing_key",
        "undeclared_stream",
    ]
    for row in rejected:
        assert Trace(bench.home, result.run_id).line_at(row["_offset"]).decode() == row["record"]


@pytest.mark.parametrize("page_bytes", [0, 2**20])
def test_awkward_field_names_keep_their_values(bench, monkeypatch, page_bytes):
    monkeypatch.setattr("pdpp_pipeline.store.lake.resolution.PAGE_BYTES", page_bytes)
    names = [
        "select",
        'a"b',
        "it's",
        "a.b",
        "a b",
        "Name",
        "name",
        "NAME",
        "_key",
        "_year",
        "",
        "é*",
    ]
    names += ["file_index", "^a.*$", "key", "row", "c0", "file_row_number"]
    fields = {name: {"type": "string", "maxLength": 2} for name in names}
    source = bench.add(stream(fields=fields, required=["id", *names]))
    for suffix, outcome in ("", "inserted"), ("", "unchanged"), ("!", "updated"):
        message = record("a")
        message["data"] |= {name: f"{n}{suffix}" for n, name in enumerate(names)}
        assert source.send(message).streams["items"][outcome] == 1
    (row,) = source.rows()
    assert list(row.values())[1 : len(names) + 1] == [f"{n}!" for n in range(len(names))]
    assert (row["Name"], row["name__2"], row["_key"]) == ("5!", "6!", "a")
    assert source.failing() == ["values_match_schema"]
    assert source.finding("values_match_schema").fields == sorted(names[10:])


def test_stream_names_that_look_like_paths_stay_in_the_lake(bench):
    names = ["../../escape", "/etc/x", "Items", "items", "items__versions", "_trace", 'a"; --']
    source = bench.add(*map(stream, names))
    assert source.send(*(record(name, name) for name in names)).status == "succeeded"
    folders = Tables(bench.home.lake / "c").live_folders()
    assert sorted(source.keys(quoted(folder.name))[0] for folder in folders) == sorted(names)
    assert source.keys(quoted("../../escape")) == ["../../escape"]
    assert sorted(path.name for path in bench.folder.iterdir()) == ["c", "home"]


def test_a_changed_manifest_strands_no_row(bench):
    source = bench.add(stream(fields={"n": INTEGER}), stream("dropped"))
    first = source.send(record("a", n="7", note="x"), record("b", n=8), record("d", "dropped"))
    source.send(delete("b"), record("c", n="9"))
    source.declare(stream(key=["n"], fields={"n": TEXT, "note": MAYBE_TEXT}))
    source.send({**record("7", n="7", note="y"), "data": {"id": "a", "n": "7", "note": "y"}})
    assert source.rows("_key, id, note, _rescued") == [
        {"_key": "7", "id": "a", "note": "y", "_rescued": None},
        {"_key": "9", "id": "c", "note": None, "_rescued": None},
    ]
    assert source.rows("note, _run_id", "items__versions")[0] == {
        "note": "x",
        "_run_id": first.run_id,
    }
    assert source.keys("dropped") == ["d"]
    assert source.finding("records_accounted").passed


def test_declaring_a_stream_lands_the_records_that_were_rejected_for_it(bench):
    source = bench.add()
    source.send(record("a", "late"))
    assert not source.finding("records_accounted", "_trace").passed
    source.declare(stream(), stream("late"))
    source.send()
    assert source.keys("late") == ["a"]
    assert source.finding("records_accounted", "_trace") is None


def test_a_stream_that_was_never_synced_is_an_empty_table(bench):
    source = bench.add()
    assert [source.rows(table=table) for table in ("items", "items__versions", "_trace")] == [
        []
    ] * 3


def test_small_runs_leave_few_files_and_a_short_log_to_read(bench):
    source = bench.add()
    for number in range(12):
        source.send(record(f"k{number:02}", text="x"), state(number))
    table = Tables(bench.home.lake / "c").live("items")
    assert source.keys() == [f"k{number:02}" for number in range(12)]
    assert len(table.files) <= 4 and list(table.path.glob("_delta_log/*10.checkpoint.parquet"))
    assert source.failing() == []
