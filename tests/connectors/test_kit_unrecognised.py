"""The account of the input: what a connector has no rule for is kept, counted or named."""

import json
from pathlib import Path

import pytest

from pdpp_pipeline.connectors import kit
from pdpp_pipeline.connectors.kit import ByType, Each, Shape
from pdpp_pipeline.connectors.kit.redaction import redact
from pdpp_pipeline.connectors.kit.worth import holds_words_or_money
from tests.connectors.harness import write, zip_bytes
from tests.connectors.planting import Planter, unrecognised

KIT = Path(kit.__file__).parent
DECLARED = json.loads((KIT / "unrecognised.json").read_text())
NOTES = {
    "name": "notes",
    "semantics": "mutable_state",
    "primary_key": ["id"],
    "consent_time_field": "at",
    "schema": {"type": "object", "properties": {"id": {}, "at": {}, "text": {}, "aside": {}}},
}
CODE = """
from pathlib import Path
from pdpp_pipeline.connectors.kit import *

def collect(run):
    fields = ["id", "at", "text", *(["aside"] if run.manifest["version"] == "2" else [])]
    shape = Shape(fields, left_out={"a mark of the editor": "gone"})
    with open_index(run) as index:
        rows = Rows(index)

        def extract(source):
            found = False
            for entry in source.entries():
                if entry.base_name.startswith("notes"):
                    found = True
                    for item in json_items(entry.text(), entry.name):
                        note = {name: item.value.get(name) for name in fields}
                        rows.put("notes", note)
                        source.unrecognised.check(
                            shape, item.value, f"item {item.number}", ("notes", note)
                        )
                        if item.value.get("gone"):
                            rows.delete("notes", note)
                elif found:
                    source.unrecognised.keep_file(entry)
                else:
                    source.unrecognised.name_file(entry.name, source.name)
            return found

        read_sources(index, run.options["path"], extract, expected="notes")
        rows.publish()

main(collect, Path("manifest.json"))
"""
FIRST = {"id": "a", "at": "2024-05-01", "text": "Hello", "aside": "Mind the gap", "pinned": True}
SECOND = {"id": "b", "at": "2025-05-01", "aside": "Mind the step", "pinned": False}


def manifest(version):
    return {
        "connector_id": "urn:test:notes",
        "protocol_version": "0.1.0",
        "version": version,
        "display_name": "Notes",
        "command": ["{python}", "notes.py"],
        "credentials_schema": {"properties": {"NOTES_KEY": {"format": "password"}}},
        "streams": [NOTES, {**NOTES, "name": "tags"}, DECLARED],
    }


@pytest.fixture
def notes(connect, tmp_path):
    write(tmp_path / "in", {"notes.json": [FIRST, SECOND]})
    bundle = write(tmp_path / "notes", {"manifest.json": manifest("1"), "notes.py": CODE})
    return connect(bundle, path=tmp_path / "in")


BOTH = [("aside", "a", "Mind the gap"), ("aside", "b", "Mind the step")]


def test_words_are_kept_with_their_record_and_flags_are_counted(notes):
    notes.sync(lose="everything")
    notes.sync()
    assert unrecognised(notes) == BOTH
    kept = notes.row("unrecognised", record_key="b")
    assert (kept["file"], kept["place"], kept["record_stream"]) == (
        "in/notes.json",
        "item 2",
        "notes",
    )
    counted = notes.row("unrecognised", counted_only=True)
    assert (counted["path"], counted["count"], counted["value"]) == ("pinned", 2, None)
    assert notes.sync().records == []


def test_a_release_that_learns_the_shape_moves_the_value(notes, tmp_path):
    write(tmp_path / "in", {"notes-copy.json": [FIRST]})
    notes.sync()
    assert unrecognised(notes) == BOTH  # An overlap doubles nothing.
    (tmp_path / "in/notes-copy.json").unlink()
    write(tmp_path / "notes", {"manifest.json": manifest("2")})
    notes.sync()
    assert unrecognised(notes) == []
    assert notes.row("notes", id="a")["aside"] == "Mind the gap"


def test_a_value_outlives_its_file_but_not_its_record(notes, tmp_path):
    notes.sync()
    (tmp_path / "in/notes.json").unlink()
    write(tmp_path / "in", {"notes-2.json": [{"id": "a", "gone": True}]})
    notes.sync()
    assert unrecognised(notes) == BOTH[1:]


def test_parts_follow_the_scope_and_a_wider_run_gets_the_rest(notes):
    notes.sync(scope=[{"name": "tags"}, {"name": "unrecognised"}])
    assert notes.rows("unrecognised") == []
    recent = {"name": "notes", "time_range": {"since": "2025-01-01"}}
    notes.sync(scope=[recent, {"name": "unrecognised"}])
    assert unrecognised(notes) == BOTH[1:]
    notes.sync()
    assert unrecognised(notes) == BOTH


def test_a_run_for_some_fields_reports_the_parts_without_their_values(notes):
    notes.sync(scope=[{"name": "notes", "fields": ["id", "at"]}, {"name": "unrecognised"}])
    assert unrecognised(notes) == [("aside", "a", None), ("aside", "b", None)]
    notes.sync()
    assert unrecognised(notes) == BOTH


def test_the_stream_can_be_asked_for_later_and_alone(notes):
    notes.sync(scope=[{"name": "notes"}])
    assert notes.sync(scope=[{"name": "notes"}]).records == []
    notes.sync(scope=[{"name": "unrecognised"}])
    assert unrecognised(notes) == BOTH


def test_files_in_an_export_are_kept_and_files_beside_it_only_named(notes, tmp_path):
    export = {
        "notes.json": [],
        "diary.txt": "Dear diary",
        "photo.jpg": b"\xff\xd8\xff\0\1",
        "credentials.json": {"plain": "open sesame"},
    }
    files = {"export.zip": zip_bytes(export), "mine.txt": "Private", "README.md": "Notes"}
    write(tmp_path / "in", {"notes.json": [], **files})
    notes.sync()
    inside = {
        "in/export.zip/diary.txt": "Dear diary",
        "in/export.zip/photo.jpg": None,
        "in/export.zip/credentials.json": None,
    }

    def reported():
        return {row["file"]: row["value"] for row in notes.rows("unrecognised")}

    assert reported() == inside | {"in/mine.txt": None}
    (tmp_path / "in/mine.txt").rename(tmp_path / "mine.txt")
    notes.sync()
    assert reported() == inside
    (tmp_path / "mine.txt").rename(tmp_path / "in/mine.txt")
    notes.sync()
    assert "in/mine.txt" in reported()


def test_credentials_in_an_unknown_place_do_not_land(notes, tmp_path):
    notes.env["NOTES_KEY"] = "open sesame"
    extra = {"accessToken": "Some words", "login": {"password": "x y", "hint": "Say open sesame"}}
    write(tmp_path / "in", {"notes.json": [{"id": "a", **extra}]})
    notes.sync()
    assert unrecognised(notes) == [
        ("accessToken", "a", "[secret]"),
        ("login", "a", '{"password":"[secret]","hint":"Say [secret]"}'),
    ]


def test_planted_sentences_land(notes, tmp_path):
    planter = Planter(1)
    write(tmp_path / "in", {"notes.json": planter.in_json([dict(FIRST), dict(SECOND)], 20)})
    notes.sync()
    assert planter.lost(notes) == []


def test_a_shape_finds_what_it_does_not_name():
    block = ByType("type", {"text": Shape("type text")}, left_out={"bytes": "image"})
    shape = Shape(
        "title tags body",
        whole="raw",
        inside={"body": block, "nodes": Each(Shape("id"))},
        left_out={"counts": "usage"},
    )
    value = {
        "title": {"text": "Moved"},
        "tags": ["a", {"b": 1}],
        "body": ["plain", {"type": "text", "lang": "en"}, {"type": "image"}, {"type": "poll"}, {}],
        "nodes": {"n1": {"id": 1, "new": 2}, "n2": "words", "n3": None},
        "raw": {"any": 1},
        "usage": {"any": 1},
        "ada@example.org 1": 3,
    }
    assert shape.unknown(value) == [
        ("title.text", "Moved"),
        ("tags.b", 1),
        ("body[type=text].lang", "en"),
        ("body[type=poll]", {"type": "poll"}),
        ("body[type=none]", {}),
        ("nodes.*.new", 2),
        ("nodes.*", "words"),
        ("*", {"ada@example.org 1": 3}),
    ]


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("x", "two words", True),
        ("x", "Groceries", True),
        ("x", "買い物", True),
        ("x", "https://example.org/a", True),
        ("x", "ada@example.org", True),
        ("x", "12.50", True),
        ("x", "$3", True),
        ("note", "milk", True),
        ("tipAmount", 250, True),
        ("Fee", "3", True),
        ("x", [{"id": 1, "caption": "cat"}], True),
        ("x", "in_progress", False),
        ("x", "5a89924a-d353-40f0-95b7-bf6ee8e0909b", False),
        ("x", "2025-01-01 10:00:00 UTC", False),
        ("x", 1700000000, False),
        ("total_count", 5, False),
        ("payment_id", "77", False),
        ("x", {"enabled": True, "ids": ["a1"]}, False),
    ],
)
def test_words_and_money_are_told_from_ids_and_flags(name, value, kept):
    assert holds_words_or_money(value, name) is kept


@pytest.mark.parametrize(
    "value",
    [
        {"GITHUB_PAT": "hunter22"},
        {"apiKey": "hunter22"},
        {"args": ["--api-key", "hunter22"]},
        "curl -H 'Authorization: Bearer hunter22' x",
        "postgres://ada:hunter22@db/x",
        "https://x.example/mcp?api_key=hunter22&a=1",
        "Bash(TOKEN=hunter22 make)",
        "run --password hunter22 now",
        "use sk-ant-hunter22hunter22 here",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter22\n",
    ],
)
def test_credentials_are_masked(value):
    assert "hunter22" not in json.dumps(redact(value))


def test_plain_settings_are_not_masked():
    value = {
        "max_tokens": 5,
        "author": "Ada",
        "text": "A token of thanks, on the task-management-x",
    }
    assert redact(value) == value


def test_built_in_manifests_declare_the_stream_alike():
    for path in KIT.parent.glob("*/manifest.json"):
        streams = json.loads(path.read_text())["streams"]
        assert [s for s in streams if s["name"] == "unrecognised"] in ([], [DECLARED]), path
