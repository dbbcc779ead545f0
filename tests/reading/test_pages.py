"""Streams, schemas, pages, filters and changes, through the Python API."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from pdpp_pipeline import api
from pdpp_pipeline.api import Expired, PdppError, Reader, UsageError
from pdpp_pipeline.operations.housekeeping.compaction import compact_tables, vacuum_tables
from pdpp_pipeline.operations.housekeeping.expiry import expire_runs
from pdpp_pipeline.operations.housekeeping.forget import erase, plan_erasure
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.inventory import remove
from pdpp_pipeline.store.lake.delta import Table
from tests.support import INTEGER, MAYBE_TEXT, ROOT, TEXT, delete, record, stream


@pytest.fixture
def reader(bench):
    return Reader(bench.home.root)


def pages(reader, cursor=None, **options):
    while True:
        page = reader.records("c.items", cursor=cursor, **options)
        yield from page.data
        if (cursor := page.next_cursor) is None:
            return


def follow(reader, copy, token, limit=100):
    while True:
        changes = reader.changes("c.items", since=token, limit=limit)
        for change in changes.data:
            if change.op == "delete":
                copy.pop(change.key, None)
            else:
                copy[change.key] = change.record["n"]
        token = changes.next_token
        if not changes.has_more:
            return token


def test_streams_and_schema_say_what_there_is_and_how_far_to_trust_it(bench, reader):
    search = {"search": {"lexical_fields": ["text"]}}
    absent = {"unavailable_streams": [{"name": "calls", "reason": "Not in the export."}]}
    source = bench.add(stream(when="at", query=search), stream("Odd Name"), top=absent)
    assert reader.records("c.items") == api.Page(data=[], next_cursor=None)
    source.send(record("a"), record("b", "Odd Name"))
    listed = reader.streams()
    assert [(s.stream, s.rows, s.available) for s in listed] == [
        ("items", 1, True),
        ("Odd Name", 1, True),
        ("calls", 0, False),
    ]
    assert (listed[0].tier, listed[0].private_schema) == ("generated/private", True)
    assert len(listed[0].guarantees) == 3 and listed[0].coverage_statement["kind"] == "full"
    assert [
        (f.name, f.type, f.required, f.searchable) for f in reader.schema("c.items").fields
    ] == [
        ("id", "string", True, False),
        ("text", "string", False, True),
        ("at", "date-time", False, False),
    ]
    with reader.duckdb() as database:
        table = reader.schema("c.Odd Name").table
        assert database.sql(f"SELECT id FROM {table}").fetchall() == [("b",)]
    for address, said in ("c.calls", "not available"), ("c.item", "Did you mean"), ("c", "form"):
        with pytest.raises(UsageError, match=said):
            reader.records(address)
    source.declare(stream(when="at"))
    assert reader.records("c.Odd Name").data[0]["id"] == "b"
    remove([bench.home.lake / "c" / "items" / "_delta_log"])
    with pytest.raises(PdppError, match="pdpp rebuild"):
        reader.records("c.items")


def test_a_mistyped_home_is_not_made(tmp_path):
    with pytest.raises(UsageError, match="no home"):
        Reader(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_the_manual_describes_every_public_name():
    manual = (ROOT / "docs" / "python-api.md").read_text()
    for name in api.__all__:
        assert f"`{name}" in manual
        for field in getattr(getattr(api, name), "__dataclass_fields__", ()):
            assert f"`{field}`" in manual, (name, field)


def test_every_kind_of_field_can_be_filtered(bench, reader):
    fields = {
        "text": MAYBE_TEXT,
        "n": INTEGER,
        "x": {"type": "number"},
        "ok": {"type": "boolean"},
        "day": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": TEXT},
        "any": {},
        'a<"b': INTEGER,
    }
    one = {"text": "it's >= 1", "n": 2**53 + 1, "x": 0.1, "ok": True, "day": "2020-01-02"}
    two = {"text": "null", "n": 9, "x": 2, "ok": False, "day": "2021-01-02", 'a<"b': 1}
    bench.add(stream(when="at", fields=fields)).send(
        record(
            "a", **one, tags=["p", "q"], any={"k": 10**30, "l": 1}, at="2020-01-01T23:00:00-02:00"
        ),
        record("b", **two, tags=[], any=10, at="2021-01-01T00:00:00Z"),
        record("c", any="9", n="misfit"),
        record("d", any=[1, "z"]),
    )
    expected = {
        "text=it's >= 1": "a",
        "text=' OR true --": "",
        "text=null": "cd",
        'text="null"': "b",
        "text!=null": "ab",
        "n>=10": "a",
        f"n={2**53}": "",
        "n < 9.5": "b",
        "n!=9": "acd",
        "x=0.1": "a",
        "ok=false": "b",
        "day>2020-01-02": "b",
        "at>=2020-01-02": "ab",
        "at<2020-01-02T03:00:00+02:00": "",
        "at=2020-01-02T01:00:00Z": "a",
        "tags=q": "a",
        "tags!=q": "bcd",
        "any>9.5": "b",
        "any=9": "c",
        "any=z": "d",
        f'any={{"l": 1, "k": {10**30}}}': "a",
        'a<"b>=1': "b",
        "_key=c": "c",
        "_rescued!=null": "c",
    }
    for text, keys in expected.items():
        found = reader.records("c.items", filters=[text]).data
        assert "".join(sorted(row["id"] for row in found)) == keys, text
    (row,) = reader.records("c.items", filters=["n>1", "ok=true"]).data
    assert (row["any"]["k"], row["at"]) == (10**30, datetime(2020, 1, 2, 1, tzinfo=UTC))
    wrong = {"nn=1": "Did you mean n", "n=x": "a number", "at>soon": "a time", "n": "needs one of"}
    for text, said in wrong.items():
        with pytest.raises(UsageError, match=said):
            reader.records("c.items", filters=[text])


@pytest.mark.parametrize("time_type", [{"type": "string", "format": "date-time"}, {}])
def test_pages_and_a_copy_stay_right_through_syncs_and_upkeep(bench, reader, time_type):
    source = bench.add(stream(when="at", fields={"n": INTEGER, "at": time_type}))
    chance, truth = random.Random(len(time_type)), {}
    times = ["2019-12-31T23:30:00-02:00", "2019-05-01T00:00:00Z", "2020-02-02", None]

    def change():
        messages = []
        for key in chance.choices("abcdefghijklmn", k=12):
            if chance.random() < 0.25:
                messages.append(delete(key))
                truth.pop(key, None)
            else:
                truth[key] = chance.randrange(10**6)
                messages.append(record(key, n=truth[key], at=chance.choice(times)))
        source.send(*messages)

    copy = {}
    token = follow(reader, copy, None)
    change()
    change()
    whole, first = list(pages(reader)), reader.records("c.items", limit=2)
    assert {row["id"]: row["n"] for row in whole} == truth
    started = reader.changes("c.items", since=token, limit=7)
    copy |= {c.key: c.record["n"] for c in started.data if c.op == "upsert"}
    assert started.has_more
    change()
    change()
    assert first.data + list(pages(reader, first.next_cursor, limit=3)) == whole
    token = follow(reader, copy, follow(reader, copy, started.next_token, limit=3), limit=3)
    assert copy == truth
    change()
    rebuild(bench.home, "c", source.connection.manifest)
    vacuum_tables(bench.home, "c", None)
    assert first.data + list(pages(reader, first.next_cursor)) == whole
    token = follow(reader, copy, token)
    assert copy == truth
    assert reader.changes("c.items", since=token).data == []


def test_tokens_outlive_compaction_expiry_and_a_new_field(bench, reader):
    source = bench.add(stream(fields={"n": INTEGER}))
    for key in "abcd":
        source.send(record(key, n=1))
    cursor, token = reader.records("c.items", limit=1).next_cursor, follow(reader, {}, None)
    for _ in range(3):
        source.send()
    later = bench.now + timedelta(days=90)
    assert compact_tables(bench.home, "c") and expire_runs(bench.home, "c", later, later)[0]
    vacuum_tables(bench.home, "c", None)
    assert reader.changes("c.items", since=token).data == []
    source.declare(stream(fields={"n": INTEGER, "more": TEXT}))
    source.send(delete("b"), record("b", n=2), delete("c"), record("d", n=1))
    assert [row["id"] for row in pages(reader, cursor)] == ["b", "c", "d"]
    changes = reader.changes("c.items", since=token)
    assert [(c.op, c.key) for c in changes.data] == [("delete", "c"), ("upsert", "b")]
    source.send(delete("never held"))
    (change,) = reader.changes("c.items", since=changes.next_token).data
    assert (change.op, change.key, change.record) == ("delete", "never held", None)


def test_a_reader_between_the_commits_of_a_landing_sees_none_of_it(bench, reader, monkeypatch):
    source = bench.add(stream(fields={"n": INTEGER}))
    source.send(*(record(key, n=1) for key in "abc"))
    cursor, token = reader.records("c.items", limit=1).next_cursor, follow(reader, {}, None)
    seen, commit = [], Table.commit

    def look_then_commit(*arguments):
        rest = [(row["id"], row["n"]) for row in pages(reader, cursor)]
        seen.append((rest, reader.changes("c.items", since=token)))
        commit(*arguments)

    monkeypatch.setattr(Table, "commit", look_then_commit)
    source.send(record("b", n=2), delete("c"))
    assert len(seen) >= 3  # Versions, tombstones and the live table.
    for rest, changes in seen:
        assert (rest, changes.data) == ([("b", 1), ("c", 1)], [])
        assert len(reader.changes("c.items", since=changes.next_token).data) == 2


def test_a_bookmark_that_no_longer_fits_is_refused(bench, reader):
    source = bench.add(stream(fields={"n": INTEGER}), stream("other"))
    source.send(*(record(f"key-{n}", n=n) for n in range(3)))
    cursor, token = reader.records("c.items", limit=1).next_cursor, follow(reader, {}, None)
    wrong = {
        cursor[:-3]: "not a cursor",
        "é": "not a cursor",
        "v2.x.y": "release",
        token: "request",
    }
    for text, said in wrong.items():
        with pytest.raises(UsageError, match=said):
            reader.records("c.items", cursor=text)
    for address, filters in ("c.other", []), ("c.items", ["n=1"]):
        with pytest.raises(UsageError, match="same stream and filters"):
            reader.records(address, filters=filters, cursor=cursor)
    erase(bench.home, plan_erasure(bench.home, "c", "items", "key-1"))
    assert [row["id"] for row in pages(reader, cursor)] == ["key-2"]
    with pytest.raises(Expired, match="forgotten"):
        reader.changes("c.items", since=token)
    erase(bench.home, plan_erasure(bench.home, "c"))
    remove([source.folder])
    bench.add(stream(fields={"n": INTEGER})).send(record("a", n=1), record("b", n=1))
    with pytest.raises(Expired):
        reader.records("c.items", cursor=cursor)
