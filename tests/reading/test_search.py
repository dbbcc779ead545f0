"""Search, its index, and the asset that keeps it up."""

import sqlite3
from contextlib import closing

import dagster as dg
import pytest

from pdpp_pipeline.api import Reader
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.assets.jobs import connection_assets
from pdpp_pipeline.assets.search import search_definitions
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.operations.housekeeping.compaction import vacuum_tables
from pdpp_pipeline.operations.housekeeping.forget import erase, plan_erasure
from pdpp_pipeline.reading import index
from pdpp_pipeline.reading.index import Upkeep, index_folder, update_indexes
from pdpp_pipeline.runs.actions import perform
from pdpp_pipeline.runs.rebuild import rebuild
from tests.support import MAYBE_TEXT, TEXT, delete, record, stream


def searched(*lexical, **more):
    fields = {"text": MAYBE_TEXT, "note": MAYBE_TEXT, "tags": {"type": "array", "items": TEXT}}
    query = {"search": {"lexical_fields": list(lexical or ["text"])}}
    return stream(fields=fields | {"any": {}}, query=query, **more)


@pytest.fixture
def find(bench):
    reader = Reader(bench.home.root)
    return lambda text, **options: [hit.key for hit in reader.search(text, **options)]


def update(source):
    return update_indexes(source.connection, print).get("items")


def test_it_is_blind_to_case_and_accents_and_takes_any_text(bench, find):
    texts = {
        "latin": "Crème BRÛLÉE in der Straße, Łódź",
        "apart": "cafe\u0301 ｗｉｄｅ",
        "greek": "ΟΔΌΣ Ёлка",
        "cjk": "明日は東京タワーへ 서울에서 🙂",
        "mail": "don't write to a@b.com\x00 AND NOT",
    }
    bench.add(searched("text", "tags", "any")).send(
        *(record(key, text=text) for key, text in texts.items()),
        record("nested", tags=["red"], any={"label": ["blue"]}, note="unlisted"),
        record("misfit", text=["rescued"]),
    )
    expected = {
        "latin": ["creme brulee", "STRASSE", "lodz", '"crème brûlée"', "brul*", "lodz creme"],
        "apart": ["CAFÉ", "wide"],
        "greek": ["οδος", "елка"],
        "cjk": ["東京", "タワー", "서울", "🙂"],
        "mail": ["a@b.com don't", "AND NOT", '"write', "(write) -to ^a:", "com\x00"],
        "nested": ["red blue"],
        "misfit": ["rescued"],
    }
    for key, queries in expected.items():
        for query in queries:
            assert find(query) == [key], query
    for query in ("", '"', "*", "\udc80", "brul", '"brulee creme"', "京東", "unlisted", "label"):
        assert find(query) == [], query


def test_hits_of_all_connections_are_ranked_together(bench, find):
    long = "Ünïcödé 日本語 filler " * 300 + "the Zébra crossed " + "more filler " * 300
    bench.add(searched()).send(record("far", text=long), record("best", text="zebra, zebra!"))
    others = (record(str(n), text="nothing here") for n in range(20))
    bench.add(searched(), name="d").send(record("fair", text="I once saw a zebra"), *others)
    bench.add(searched(), name="never_synced")
    assert find("zebra") == ["best", "fair", "far"]
    assert (find("zebra", limit=1), find("zebra", within=["d"])) == (["best"], ["fair"])
    snippet = Reader(bench.home.root).search("zebra")[-1].snippet
    assert "the Zébra crossed" in snippet and len(snippet) < 200 and snippet[0] == "…"


def test_the_index_follows_the_table_and_does_only_what_is_new(bench, find):
    source = bench.add(searched())
    source.send(record("a", text="old é"), record("b", text="old"), record("c"), record("d"))
    assert update(source) == Upkeep(indexed=4)
    source.send(record("a", text="new"), delete("b"), delete("c"), record("c", text="back"))
    assert update(source) == Upkeep(indexed=2, removed=2)
    assert (find("old"), find("e"), find("new"), find("back")) == ([], [], ["a"], ["c"])
    rebuild(bench.home, "c", source.connection.manifest)
    vacuum_tables(bench.home, "c", None)
    assert update(source) == Upkeep()
    source.send(delete("a"), record("d", note="aside"))
    assert (find("new"), find("aside")) == ([], [])
    source.declare(searched("note"))
    assert (find("aside"), find("back")) == (["d"], [])
    source.declare(stream())
    assert update(source) is None and not list(index_folder(bench.home, "c").iterdir())


def test_an_index_that_is_interrupted_damaged_or_newer_is_made_again(bench, find, monkeypatch):
    source = bench.add(searched())
    source.send(record("a", text="word"))
    assert find("word") == ["a"]
    source.send(record("a", text="word again"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(index, "_add", lambda *_: 1 / 0)
        find("word")
    assert update(source) == Upkeep(indexed=1) and find("again") == ["a"]
    path = index_folder(bench.home, "c") / "items.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TABLE state; PRAGMA user_version = 99")
    assert find("word") == ["a"]
    path.write_bytes(b"not a database" * 100)
    assert find("word") == ["a"]


def test_a_forgotten_record_is_never_shown_and_leaves_the_disk(bench, find):
    source = bench.add(searched())
    source.send(record("key-1", text="shared confidential"), record("key-2", text="shared"))
    assert len(find("shared")) == 2 and bench.files_with("confidential")
    erase(bench.home, plan_erasure(bench.home, "c", "items", "key-1"))
    assert bench.files_with("confidential") == []
    assert find("shared") == ["key-2"]
    perform(bench.home, "c", action="forget", stream="items")  # As far as the journal only.
    assert find("shared") == []


def test_the_sensor_runs_the_asset_once_after_each_change(bench):
    source = bench.add(searched(when="at"))
    blueprint = Blueprint.of(source.connection)
    own = search_definitions(blueprint, 60)
    definitions = dg.Definitions.merge(
        own, dg.Definitions([blueprint.source_spec(), connection_assets(blueprint)])
    )
    dg.Definitions.validate_loadable(definitions)
    with open_instance(bench.home) as instance:

        def tick(cursor=None):
            context = dg.build_sensor_context(instance, cursor, definitions=definitions)
            return own.sensors[0].evaluate_tick(context)

        assert not tick().run_requests
        source.send(record("a", text="private words", at="2020-01-01T00:00:00Z"))
        assert len((asked := tick()).run_requests) == 1 and not tick(asked.cursor).run_requests
        run = definitions.resolve_job_def("c_search_index").execute_in_process(instance=instance)
        (event,) = run.get_asset_materialization_events()
        assert event.materialization.metadata["indexed"].value == 1
        assert not tick().run_requests
        source.send(delete("a"))
        assert tick(asked.cursor).run_requests
    assert not search_definitions(Blueprint.of(bench.add(name="plain").connection), 60).assets


def test_repeated_rows_come_after_all_others(bench, find):
    months = (record(f"month {n}", text="Groceries") for n in range(60))
    bench.add(searched()).send(record("row", text="Groceries and gifts"), *months)
    bench.add(searched(), name="mail").send(record("mail", text="Please get the groceries today"))
    assert find("groceries", limit=4) == ["month 59", "row", "mail", "month 58"]
    assert len(find("groceries", limit=100)) == 62


@pytest.mark.filterwarnings("ignore:There is no index of meanings")
def test_short_rows_do_not_bury_messages(bench, find):
    bench.add(searched()).send(*(record(f"row {n}", text=f"Groceries {n}") for n in range(30)))
    chat = searched() | {"query": {"search": {"lexical_fields": ["text"], "thread_field": "note"}}}
    bench.add(chat, name="chat").send(
        record("message", text="Could you get the groceries on your way home?"),
        record("other", text="Yes"),
    )
    assert find("groceries").index("message") == 2
    bench.add(searched(when="at"), name="emptied").send(record("gone", text="x"), delete("gone"))
    assert find("groceries", mode="meaning").index("message") == 2
    assert find("groceries", mode="meaning", since="2020") == []


@pytest.mark.filterwarnings("ignore:There is no index of meanings")
def test_a_hit_has_its_time_person_and_thread_and_is_narrowed_by_them(bench, find):
    words = {"search": {"lexical_fields": ["text"]}}
    fields = dict.fromkeys(("text", "sender", "name", "to", "thread", "mail"), MAYBE_TEXT)
    of_mail = [{"stream": "items", "foreign_key": "mail"}]
    event = {"time": "at", "thread": "thread", "title": "text", "recipients": "to"}
    meanings = {
        "items": {"event": event | {"author": "sender", "author_name": "name"}},
        "files": {"attachment": {"message": "mail"}},
    }
    source = bench.add(
        stream(when="at", fields=fields, query=words),
        stream("bodies", fields=fields, query=words, relationships=of_mail),
        stream("files", fields=fields, query=words, relationships=of_mail),
        top={"x_pdpp_meanings": meanings},
        timezone="America/Chicago",
    )
    ada, bo = {"sender": "Ada@x.org", "name": "Ada Lee"}, {"sender": "bo@x.org", "name": "Bo Ng"}
    source.send(
        record("a", text="tea 1", at="2024-01-01T03:00:00Z", thread="t", to="cy@x.org", **ada),
        record("b", text="tea 2", at="2024-06-01T12:00:00Z", to="ada@x.org", **bo),
        record("undated", text="tea 3"),
        record("body", "bodies", text="tea and scones", mail="a"),
        record("file", "files", text="tea.pdf", mail="b"),
    )
    (hit,) = Reader(bench.home.root).search("scones")
    assert (hit.time, hit.person, hit.thread) == ("2024-01-01T03:00:00Z", "Ada Lee", "t")
    assert (hit.title, hit.part_of) == ("tea 1", "a")
    narrowed = [
        ({"person": "cy@x.org"}, "a body"),
        ({"person": "ada"}, "a b body file"),
        ({"until": "2023"}, "a body"),  # In the owner's zone.
        ({"since": "2024-06-01", "within": "c.items"}, "b"),
        ({"has_attachment": True}, "b file"),
        ({"has_attachment": True, "person": "cy@x.org"}, ""),
    ]
    for mode in "words", "meaning":
        for options, keys in narrowed:
            assert sorted(find("tea", mode=mode, **options)) == keys.split(), (mode, options)
    source.send(record("late", "files", text="other", mail="a"))
    assert find("scones", has_attachment=True) == ["body"]
    for wrong in {"person": "nobody"}, {"since": "May"}, {"mode": "fuzzy"}:
        with pytest.raises(UsageError):
            find("tea", **wrong)
