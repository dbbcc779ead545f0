"""Export, and the reading commands as scripts use them."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pdpp_pipeline.cli import pdpp
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.reading.export import export, exportable
from pdpp_pipeline.store.blobs import BlobStore
from tests.support import INTEGER, MAYBE_TEXT, delete, record, stream

FORMULA = '=SUM(1,2)\n"é"\u2028\x1b[2J'


@pytest.fixture
def source(bench):
    fields = {"text": MAYBE_TEXT, "n": INTEGER, "any": {}}
    items = stream(when="at", fields=fields, query={"search": {"lexical_fields": ["text"]}})
    absent = {"unavailable_streams": [{"name": "calls", "reason": "Not in the export."}]}
    source = bench.add(items, stream("../empty"), top=absent)
    source.send(
        record("a", text=FORMULA, n=-5, any={"big": 10**30}, at="2020-01-01T00:00:00Z"),
        record("b", text="plain", extra=1, at="2021-01-01T00:00:00Z"),
        record("gone", text="deleted"),
        delete("gone"),
    )
    return source


def test_each_format_holds_the_live_rows(bench, source, tmp_path):
    for form in ("parquet", "jsonl", "csv"):
        report = export(source.connection, tmp_path / form, form)
        assert sorted(report.files.values()) == [0, 2]
        assert {p.name for p in (tmp_path / form).iterdir()} == {
            *report.files,
            "manifest.json",
            "export.json",
        }
    table = pq.read_table(tmp_path / "parquet" / "items.parquet")
    assert table["text"].to_pylist() == [FORMULA, "plain"] and table["at"].type.tz == "UTC"
    lines = (tmp_path / "jsonl" / "items.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == source.rows()
    with (tmp_path / "csv" / "items.csv").open(newline="") as file:
        first, _ = csv.DictReader(file)
    assert (first["text"], first["n"]) == (f"'{FORMULA}", "-5")
    assert (tmp_path / "csv").stat().st_mode & 0o077 == 0
    with pytest.raises(UsageError, match="not an empty folder"):
        export(source.connection, tmp_path / "csv")


def test_blobs_manifests_and_history_come_too(bench, source, tmp_path):
    store = BlobStore(bench.home, "c")
    kept, damaged = (store.put([content], "items", "a")[0] for content in (b"photo", b"scan"))
    BlobStore(bench.home, "other").put([b"not ours"], "items", "a")
    store.path(damaged).write_bytes(b"rotted")
    source.declare(stream("newer"))
    report = export(source.connection, out := tmp_path / "out", "jsonl", with_history=True)
    assert (report.blobs, report.damaged_blobs) == (1, [damaged])
    assert {path.name for path in (out / "blobs").iterdir()} == {kept, "index.jsonl"}
    assert (out / "blobs" / kept).read_bytes() == b"photo"
    assert report.files["items.jsonl"] == 2 and len(list(out.glob("earlier-manifests/*"))) == 1
    assert json.loads((out / "history/items__versions.jsonl").read_text())["text"] == "deleted"
    assert json.loads((out / "history/items__tombstones.jsonl").read_text())["_key"] == "gone"


def test_a_connection_whose_connector_is_gone_can_be_exported(bench, source, tmp_path):
    (source.folder / "manifest.json").unlink()
    assert export(exportable(bench.home, "c"), tmp_path / "out").files["items.parquet"] == 2
    with pytest.raises(UsageError, match="no connection"):
        exportable(bench.home, "d")


def test_an_export_that_fails_leaves_nothing(bench, source, tmp_path):
    next((bench.home.lake / "c" / "items").glob("*2021/*.parquet")).write_bytes(b"rotted")
    with pytest.raises(PdppError, match="pdpp rebuild"):
        export(source.connection, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_the_commands(bench, source, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(pdpp, ["--home", str(bench.home.root), *arguments])
        assert result.exit_code == 0 and "\x1b[2J" not in result.output, result.exception
        return json.loads(result.stdout) if "--json" in arguments else result.output

    for said in ("generated/private, private schema", "Everything", "not available"):
        assert said in run("streams")
    assert [s["rows"] for s in run("streams", "--json")] == [2, 0, 0]
    assert "searchable" in run("schema", "c.items")
    assert run("schema", "c.items", "--json")["primary_key"] == ["id"]
    first = run("records", "c.items", "--limit", "1", "--json")
    second = run("records", "c.items", "--cursor", first["next_cursor"], "--json")
    assert (first["data"] + second["data"], second["next_cursor"]) == (source.rows(), None)
    assert "--cursor v1." in run("records", "c.items", "--limit", "1")
    changes = run("changes", "c.items", "--json")
    assert [change["op"] for change in changes["data"]] == ["delete", "upsert", "upsert"]
    assert "gone" in run("changes", "c.items")
    assert "No changes" in run("changes", "c.items", "--since", changes["next_token"])
    hit = {"connection": "c", "stream": "items", "key": "b", "snippet": "plain"}
    (found,) = run("search", "PLAIN", "--json")
    assert found.items() >= {**hit, "time": "2021-01-01T00:00:00Z"}.items()
    assert "SUM" in run("search", "sum") and "no lexical_fields" in run("search", "deleted")
    assert "items.parquet" in run("export", "c", str(tmp_path / "out"))
    bench.pdpp("records", "c.items", "--filter", "txet=1", status=2)
    assert "Did you mean text?" in bench.stderr
