"""Declarations, and how the joined tables follow the lake."""

import random
import shutil
from datetime import UTC, datetime

import duckdb
import pytest

from pdpp_pipeline.api import Reader
from pdpp_pipeline.joins.people import corrections
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.confined_sql import run_select
from tests.in_process import pdpp
from tests.joins.sources import LETTER, add_directory, add_mailbox, letter, member
from tests.support import INTEGER, MAYBE_TEXT, delete, record, skip, stream

ADA = "ada.quill@one.example"


def files_of(bench):
    return {p: p.stat().st_mtime_ns for p in (bench.home.root / "joined").rglob("*.parquet")}


def test_the_timeline_equals_the_stream_after_any_changes(bench):
    mail, chance = add_mailbox(bench), random.Random(7)
    live = {str(n): "first" for n in range(60)}
    mail.send(*(letter(key, ADA, subject=subject) for key, subject in live.items()))
    for turn, size in enumerate((2, 3, 30, 1)):
        assert bench.sql("FROM timeline")
        changed = {str(chance.randrange(80)): f"turn {turn}" for _ in range(size)}
        gone = chance.choice(sorted(set(live) - set(changed)))
        mail.send(*(letter(key, ADA, subject=text) for key, text in changed.items()), delete(gone))
        live = {key: text for key, text in (live | changed).items() if key != gone}
        rows = bench.sql("SELECT key, title FROM timeline ORDER BY ALL")
        assert [(row["key"], row["title"]) for row in rows] == sorted(live.items())
        assert bench.column("SELECT sent_count FROM people") == [len(live)]
    assert len([path for path in files_of(bench) if path.parent.parent.name == "base"]) == 2


def test_a_read_writes_nothing_when_nothing_changed_and_repairs_lost_files(bench):
    add_mailbox(bench).send(letter("a", ADA, "Ada Quill"))
    first, before = bench.sql("FROM timeline"), files_of(bench)
    assert bench.sql("FROM timeline") == first and files_of(bench) == before
    for path in before:
        path.write_bytes(b"cut")
    assert bench.sql("FROM timeline") == first
    shutil.rmtree(bench.home.root / "joined")
    assert bench.sql("FROM mail.items WHERE id <> 'people' -- timeline") and not files_of(bench)
    assert bench.sql("FROM timeline") == first


def test_a_stream_with_a_time_needs_no_declaration_and_settings_can_give_one(bench):
    fields = {"text": MAYBE_TEXT, "day": {"type": "string", "format": "date"}, "epoch": INTEGER}
    searched = {"search": {"lexical_fields": ["text"]}}
    source = bench.add(stream(when="day", fields=fields, query=searched), timezone="Asia/Tokyo")
    source.send(record("a", text="it's here", day="2025-03-14", epoch=1741942800))
    query = "SELECT occurred_at::DATE::TEXT AS day, kind, snippet, all_day FROM timeline"
    expected = {"day": "2025-03-14", "kind": "items", "snippet": "it's here", "all_day": True}
    assert bench.sql(query) == [expected]
    source.configure(meanings={"items": {"event": {"time": "epoch", "kind": {"value": "o'k"}}}})
    assert bench.sql(query) == [expected | {"kind": "o'k", "all_day": False}]
    source.configure(meanings={"items": {"setting": {"name": "id", "value": "epoch"}}})
    assert bench.sql(query) == []
    assert bench.column("SELECT value FROM settings") == ["1741942800"]


@pytest.mark.parametrize(
    ("meanings", "words"),
    [
        ({"itms": {"event": LETTER}}, "no such stream. Did you mean items?"),
        ({"items": {"evnt": LETTER}}, "no such meaning. Did you mean event?"),
        ({"items": {"event": {"titel": "subject"}}}, "no role 'titel'. Did you mean title?"),
        ({"items": {"event": {"title": "subjct"}}}, "no field 'subjct'. Did you mean subject?"),
        ({"items": {"event": {"time": "sent"}}}, "'sent' has the type boolean"),
        ({"items": {"event": {"title": "subject.x"}}}, "holds no objects"),
        ({"items": {"event": {"title": 3}}}, "Give a field's name"),
        ({"items": {"event": {"from_owner": {"value": "yes"}}}}, "no constant of the type"),
        ({"items": {"setting": {"name": "id"}, "event": False}}, "needs the role value"),
    ],
)
def test_a_wrong_declaration_is_named(bench, meanings, words):
    add_mailbox(bench, meanings=meanings)
    (problem,) = Joined(bench.home).problems
    assert words in problem and "pdpp.toml" in problem


def test_broken_connections_hide_no_other_and_are_named(bench):
    for name in ("good", "unloadable", "damaged"):
        add_mailbox(bench, name).send(letter("a", f"{name}@one.example"))
    (bench.folder / "unloadable" / "manifest.json").unlink()
    for path in (bench.home.lake / "damaged").rglob("part-*.parquet"):
        path.write_bytes(b"PAR1")
    assert pdpp(bench, "sql", "SELECT connection FROM timeline", "--json") == [
        {"connection": "good"}
    ]
    assert "unloadable cannot be loaded" in bench.stderr
    assert "damaged.items cannot be read" in bench.stderr
    with pytest.warns(UserWarning) as warned:
        Reader(bench.home.root).duckdb().close()
    assert len(warned) == 2


def test_an_agent_sees_nothing_of_another_connection(bench):
    add_mailbox(bench).send(letter("a", ADA), letter("b", "x@one.example"))
    add_directory(bench).send(member("U1", "Withheld Name", ADA), member("U2", "Withheld Too"))
    corrections.rename(bench.home, "U2", "Withheld Alias")
    assert "Withheld Name" in bench.column("SELECT name FROM people")
    for table in ("people", "identities", "timeline", "participants"):
        answer = run_select([], f"FROM {table}", joined=Joined(bench.home, ["mail"]))
        assert len(answer["data"]) == 2
        assert not any(word in str(answer) for word in ("Withheld", "U1", "chat"))


def test_forgetting_reaches_every_file(bench):
    mail = add_mailbox(bench)
    secret = letter("secret-key", "zq.hidden@one.example", "Zenobia Hidden", subject="unsaid thing")
    mail.send(secret, *(letter(str(n), ADA) for n in range(20)))
    corrections.rename(bench.home, "zq.hidden@one.example", "Dr Zenobia Hidden")
    run_select([], "FROM timeline", joined=Joined(bench.home, ["mail"]))
    pdpp(bench, "forget", "mail.items", "secret-key", "--yes")
    assert files_of(bench) == {}
    assert bench.column("SELECT value FROM identities") == [ADA]
    assert bench.files_with("Zenobia") == bench.files_with("zq.hidden") == []
    pdpp(bench, "forget", "mail", "--yes")
    assert files_of(bench) == {} and bench.sql("FROM timeline") == []


def test_a_read_only_home_answers_and_stays_as_it_is(bench, monkeypatch):
    mail = add_mailbox(bench)
    mail.send(*(letter(str(n), ADA) for n in range(20)))
    bench.sql("FROM timeline")
    mail.send(letter("late", ADA))
    before = files_of(bench)
    monkeypatch.setitem(vars(bench.home), "is_read_only", True)  # Root ignores permissions.
    assert bench.column("SELECT count(*) FROM timeline") == [21]
    assert files_of(bench) == before


def test_a_day_is_the_owners_and_says_which_gaps_touch_it(bench):
    gap = skip("lost", time_range={"since": "2025-04-01", "until": "2025-05-01"})
    add_mailbox(bench, timezone="America/Chicago").send(
        letter("late", ADA, "Ada Quill", ["bo@two.example"], "2025-03-15T03:00:00Z", subject="Hi"),
        letter("next", "cy@two.example", at="2025-03-15T06:00:00Z"),
        gap,
    )
    assert "22:00" in pdpp(bench, "timeline", "2025-03-14") and bench.stderr == ""
    reader = Reader(bench.home.root)
    (event,) = reader.timeline("2025-03-14").data
    assert (event.person, event.occurred_at) == ("Ada Quill", datetime(2025, 3, 15, 3, tzinfo=UTC))
    assert [e.key for e in reader.timeline(person="bo@two.example").data] == ["late"]
    assert pdpp(bench, "timeline", "2025-03", "2025-04", "--json")["gaps"][0]["reason"] == "lost"
    assert "mail.items has a gap from 2025-04-01 to 2025-04-30" in bench.stderr
    assert reader.gaps("timeline", "2025-05") == []
    assert reader.gaps("people", "2025") == reader.streams()[0].open_gaps != []
    for wrong in (["2025-13"], ["2025", "2024"], ["--person", "nobody"], ["--timezone", "Mars"]):
        pdpp(bench, "timeline", *wrong, status=2)


def test_the_owners_views_are_kept(bench):
    mail = add_mailbox(bench)
    mail.send(letter("a", ADA))
    pdpp(bench, "sql", "CREATE VIEW zed AS SELECT key FROM timeline JOIN mail.items ON key = id")
    pdpp(bench, "sql", 'CREATE VIEW "A/b" AS SELECT count(*) AS n FROM zed')
    assert "kept in the home" in bench.stderr
    mail.send(letter("b", ADA))
    assert pdpp(bench, "sql", 'FROM "A/b"', "--json") == [{"n": 2}]
    pdpp(bench, "sql", "CREATE OR REPLACE VIEW ZED AS SELECT 1")
    with Reader(bench.home.root).duckdb() as database:
        assert database.sql('FROM "A/b"').fetchall() == [(1,)]
        database.execute("CREATE TABLE people AS SELECT 7")  # As a program could before.
        assert database.sql("FROM people").fetchall() == [(7,)]
    pdpp(bench, "sql", "DROP VIEW zed")
    with pytest.raises(duckdb.Error, match="DROP VIEW"):
        bench.sql('FROM "A/b"')
    pdpp(bench, "sql", 'DROP VIEW "A/b"')
    assert list((bench.home.root / "views").iterdir()) == []
    pdpp(bench, "sql", "CREATE TABLE t AS SELECT 1")
    assert "t ends with this command" in bench.stderr


def test_streams_that_differ_in_case_answer_to_their_own_names(bench):
    bench.add(stream(), stream("Items")).send(record("lower"), record("upper", "Items"))
    query = """SELECT a.id AS a, b.id AS b, 'c."Items"' AS t FROM c."items" a, C . "Items" b"""
    assert pdpp(bench, "sql", query, "--json") == [{"a": "lower", "b": "upper", "t": 'c."Items"'}]
