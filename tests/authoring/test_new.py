"""`pdpp new`: every template works as it is, and a draft reads the file that it came from."""

import json
from contextlib import closing

import pytest

from pdpp_pipeline.authoring.conformance.review import samples_of_bundle
from pdpp_pipeline.authoring.conformance.subject import Target
from pdpp_pipeline.authoring.conformance.verify import verify
from pdpp_pipeline.authoring.drafting import draft_stream
from pdpp_pipeline.authoring.samples import read_sample
from pdpp_pipeline.authoring.scaffold import scaffold
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from tests.connectors.harness import Connection, write, zip_bytes
from tests.connectors.planting import Planter, unrecognised
from tests.support import program

BOOKS = (
    '\ufeffBook Id;Title;Zip;Pages;Rating;Date Read;"Say ""$hi"" {x}"\r\n'
    "7;Café;01234;100;4.5;2024-05-01;true\r\n"
    '8;"Two\nlines";10115;;4;2025-06-01;FALSE\r\n'
)


@pytest.mark.parametrize(
    "kind", ["file", *(pytest.param(k, marks=pytest.mark.system) for k in ("api", "browser"))]
)
def test_a_template_passes_as_it_is(bench, kind):
    if kind == "browser":
        program("chromium")
    bench.pdpp("new", "my-source", "--kind", kind)
    folder = bench.folder / "my-source"
    assert bench.stderr == ""
    assert "$" not in (folder / "AGENTS.md").read_text()
    report = verify(bench.home, Target.of_bundle(folder))
    statuses = [category.status for category in report.categories.values()]
    assert statuses == ["passed", "passed", "not_shown" if kind == "file" else "passed", "passed"]
    assert list(report.guarantees.values()) == ["passed", "passed", "unchecked"]
    assert "1 of 1 cases passed" in bench.pdpp("smoke", folder)
    assert '"RECORD", "stream": "unrecognised"' not in next(folder.glob("golden/*")).read_text()


@pytest.mark.parametrize("kind", ["api", pytest.param("browser", marks=pytest.mark.system)])
def test_a_template_keeps_what_its_source_adds(tmp_path, kind):
    if kind == "browser":
        program("chromium")
    scaffold(tmp_path, kind, None, "items", [])
    items = json.loads((tmp_path / "fixtures/before.json").read_text())
    items[1]["gift_note"] = "For the new allotment"
    write(tmp_path, {"fixtures/before.json": items})
    _, (row,) = samples_of_bundle(tmp_path, 5).streams["unrecognised"]
    assert (row["path"], row["value"]) == ("gift_note", "For the new allotment")
    assert row["record_key"] == str(items[1]["id"])


def test_a_file_bundle_loses_no_sentence_and_learns_a_column_with_no_row_doubled(tmp_path):
    export = {"plays": [{"track": "A", "tags": {"mood": "calm"}}, {"track": "B"}]}
    write(tmp_path, {"sample.json": export})
    bundle, planter = tmp_path / "bundle", Planter(1)
    scaffold(bundle, "file", tmp_path / "sample.json", "items", [])
    export["plays"][1]["remark"] = "Heard on the ferry"
    write(tmp_path, {"in/plays.json": export})
    with closing(Connection(bundle, tmp_path / "scratch", path=tmp_path / "in")) as plays:
        plays.sync()
        assert [(p, v) for p, _, v in unrecognised(plays)] == [("remark", "Heard on the ferry")]

        layout = (bundle / "layout.py").read_text()
        manifest = plays.bundle.manifest | {"version": "0.2.0"}
        manifest["streams"][0]["schema"]["properties"]["remark"] = {}
        layout += 'FIELDS["remark"] = ("remark", cells.as_is)'
        write(bundle, {"layout.py": layout, "manifest.json": manifest})
        plays.sync()
        assert [row["remark"] for row in plays.rows("items")] == [None, "Heard on the ferry"]
        assert unrecognised(plays) == []

        members = {"plays.json": planter.in_json(export, 20), "a.txt": planter.sentence("a file")}
        write(tmp_path, {"in/later.zip": zip_bytes(members), "in/diary.txt": "Not for the lake"})
        plays.sync()
        assert planter.lost(plays) == []
        assert ("file *.txt", None, None) in unrecognised(plays)


def test_a_file_bundle_keeps_a_repeated_column_and_a_row_with_no_key(tmp_path):
    write(tmp_path, {"sample.csv": "Id,Title\n1,Emma\n".encode("utf-32")})
    scaffold(tmp_path / "bundle", "file", tmp_path / "sample.csv", "items", [])
    write(tmp_path, {"in.csv": "Id,Title,Title\n1,Emma,A novel in parts\n,Persuasion,\n"})
    with closing(
        Connection(tmp_path / "bundle", tmp_path / "s", path=tmp_path / "in.csv")
    ) as books:
        books.sync()
        assert books.rows("items") == [{"id": "1", "title": "Emma"}]
        repeated, keyless = unrecognised(books)
        assert repeated == ("column Title (2)", "1", "A novel in parts")
        assert "Persuasion" in keyless[2]


def drafted_connection(bench, name, text):
    sample = bench.folder / name
    sample.write_text(text, newline="")
    scaffold(bench.folder / "bundle", "file", sample, "items", [])
    table, values = {"connector": str(bench.folder / "bundle")}, {"path": str(sample)}
    return add_connection(bench.home, "c", table, values, {})[0]


def test_a_drafted_table_lands_with_its_types(bench):
    connection = drafted_connection(bench, "books.csv", BOOKS)
    stream = connection.manifest.streams["items"]
    assert (stream.primary_key, stream.consent_time_field) == (("book_id",), "date_read")
    assert stream.query["search"]["lexical_fields"] == ["title"]
    assert sync(connection, RunRequest()).status == "succeeded"
    rows = bench.sql("SELECT COLUMNS('^[a-z]'), _rescued FROM c.items ORDER BY 1")
    assert [list(row.values()) for row in rows] == [
        ["7", "Café", "01234", 100, 4.5, "2024-05-01", True, None],
        ["8", "Two\nlines", "10115", None, 4, "2025-06-01", False, None],
    ]
    (bench.folder / "books.csv").write_text(BOOKS + "9;Cut off", newline="")
    assert "record 3 cannot be read" in sync(connection, RunRequest()).error.message


@pytest.mark.parametrize("wrap", [lambda i: json.dumps({"v": 1, "plays": i}), None])
def test_identical_records_with_no_id_all_land_once(bench, wrap):
    items = [{"trackName": "A", "tags": ["x"]}] * 2 + [{"trackName": "B", "ms": 5}]
    text = wrap(items) if wrap else "\n".join(map(json.dumps, items))
    connection = drafted_connection(bench, "plays.json", text)
    for full in (False, True):
        assert sync(connection, RunRequest(full=full)).status == "succeeded"
    assert bench.column("SELECT track_name FROM c.items ORDER BY 1") == ["A", "A", "B"]


@pytest.mark.parametrize("text", ["", "[]", "[1]", '[{"a": ', "a,b\n1\n", "a,a\n1,2\n", "\0\0"])
def test_an_unusable_sample_makes_nothing(tmp_path, text):
    (tmp_path / "sample").write_text(text)
    with pytest.raises(UsageError, match="Give a CSV"):
        scaffold(tmp_path / "bundle", "file", tmp_path / "sample", "items", [])
    assert not (tmp_path / "bundle").exists()


def test_a_given_key_must_identify_the_records(tmp_path):
    (tmp_path / "s.csv").write_text("Day,Seat\nMon,1\nMon,2\nTue,1\n")
    sample = read_sample(tmp_path / "s.csv")
    assert draft_stream(sample, "s", ["Day", "seat"]).key_names == ["day", "seat"]
    with pytest.raises(UsageError, match="repeated"):
        draft_stream(sample, "s", ["Day"])
    with pytest.raises(UsageError, match="not an empty folder"):
        scaffold(tmp_path, "file", None, "items", [])
