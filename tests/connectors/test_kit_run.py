"""The kit's side of the protocol, through small connectors written for each test."""

import textwrap

import pytest

from tests.connectors.harness import write

SCHEMA = {
    "type": "object",
    "properties": {name: {} for name in ("id", "at", "text", "blob")},
    "required": ["id"],
}
MANIFEST = {
    "version": "1",
    "display_name": "Notes",
    "command": ["{python}", "notes.py"],
    "credentials_schema": {"properties": {"NOTES_TOKEN": {"format": "password"}}},
    "streams": [
        {
            "name": name,
            "semantics": "mutable_state",
            "primary_key": ["id"],
            "consent_time_field": "at",
            "schema": SCHEMA,
        }
        for name in ("notes", "tags")
    ],
}


@pytest.fixture
def connector(connect, tmp_path):
    def make(body):
        code = (
            "from pathlib import Path\nfrom pdpp_pipeline.connectors.kit import *\n"
            f"def collect(run):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
            "main(collect, Path('manifest.json'))\n"
        )
        return connect(write(tmp_path / "notes", {"manifest.json": MANIFEST, "notes.py": code}))

    return make


def test_stray_output_and_lone_surrogates_leave_the_wire_clean(connector):
    notes = connector(r"""
        import os
        print("stray"); os.write(1, b"raw")
        run.emit("notes", {"id": 7, "text": ["a\ud83d", {"\udc00": "\u2028"}]})
        run.total(Total("notes", 0, where={"text": "\ud83d"}))
    """)
    run = notes.sync()
    assert notes.lake["notes"] == {"7": {"id": 7, "text": ["a\ufffd", {"\ufffd": "\u2028"}]}}
    assert "stray" in run.outcome.stderr and "raw" in run.outcome.stderr


def test_a_bug_fails_the_run_without_quoting_data_and_earlier_records_land(connector):
    notes = connector("""
        run.emit("notes", {"id": "a"})
        int("private")
    """)
    run = notes.sync(fails="connector_error")
    assert "ValueError" in run.error["message"] and "private" not in run.error["message"]
    assert list(notes.lake["notes"]) == ["a"]


def test_a_narrowed_run_filters_and_claims_nothing(connector):
    notes = connector("""
        for key, at in [("a", "2024-12-31T23:30:00-01:00"), ("b", "2024-12-31"), ("c", None),
                        ("d", "2026-01-01T00:00:00Z"), ("e", "2025-06-01")]:
            run.emit("notes", {"id": key, "at": at, "text": "t"})
            run.emit("tags", {"id": key})
        run.delete("notes", {"id": "y"})
        run.delete("notes", {"id": "z", "at": "1999-01-01"})
        run.total(Total("notes", 5))
        run.covered("file")
        run.checkpoint("notes", {"n": 5})
    """)
    scope = {
        "name": "notes",
        "time_range": {"since": "2025-01-01T00:00:00Z", "until": "2026-01-01T00:00:00Z"},
        "resources": list("abcdyz"),
        "fields": ["at"],
    }
    run = notes.sync(scope=[scope])
    assert [record["key"] for record in run.records] == ["a", "c", "y"]
    assert (notes.state, run.totals, run.carried("covered")) == ({}, [], [])
    notes.sync(scope=[{"name": "nope"}], fails="scope_not_supported")


def test_credentials_come_from_the_environment_or_the_owner(connector):
    notes = connector('run.emit("notes", {"id": run.credentials("NOTES_TOKEN")["NOTES_TOKEN"]})')
    refused = notes.sync(fails="credentials_missing")
    assert "NOTES_TOKEN" in refused.error["message"]
    assert refused.error["recovery_hint"] == "refresh_credentials"
    notes.sync(answer={"NOTES_TOKEN": "typed"})
    notes.env["NOTES_TOKEN"] = "set"
    assert notes.sync().outcome.of_type("INTERACTION") == []
    assert list(notes.lake["notes"]) == ["typed", "set"]


def test_blobs_go_up_and_come_back_checked(connector):
    notes = connector("""
        blob = run.cursor("notes") or run.blobs.upload(b"content", stream="notes", record_key="a")
        run.blobs.download(blob, run.work_dir / "copy")
        run.emit("notes", {"id": "a", "text": (run.work_dir / "copy").read_text()})
        run.checkpoint("notes", blob)
    """)
    del notes.env["PDPP_WORK_DIR"]
    notes.sync()
    assert notes.row("notes")["text"] == "content"
    notes.blob_server.blobs[notes.state["notes"]["blob_id"]] = b"rotten"
    notes.sync(fails="blob_damaged")
    del notes.env["PDPP_RS_URL"]
    notes.sync(fails="blobs_unavailable")


def test_a_mark_counts_only_for_streams_whose_run_landed(connector):
    notes = connector("""
        with open_index(run) as index:
            for name in run.options["files"]:
                if not index.recall(name):
                    run.emit("notes", {"id": name}); run.emit("tags", {"id": name})
                    index.remember(name, True)
            index.checkpoint()
    """)
    notes.sync(files=["lost"], lose="everything")
    notes.sync(files=["half"], scope=[{"name": "notes"}])
    notes.sync(files=["other"])  # Its cursors pass the generations of both runs before.
    assert notes.sync(files=["lost", "half", "other"]).sent == {"notes": 2, "tags": 2}
    assert notes.counts() == {"notes": 3, "tags": 3}


def test_a_family_is_replaced_only_by_a_rank_as_high(connector):
    notes = connector("""
        with open_index(run) as index:
            rows = Rows(index)
            new = [{"id": key} for key in run.options["keys"]]
            rows.replace("notes", "order", new, rank=run.options["rank"])
            rows.publish()
    """)
    notes.sync(keys="ab", rank="2")
    run = notes.sync(keys="bc", rank="3")
    assert [(r["key"], r.get("op")) for r in run.records] == [("a", "delete"), ("c", None)]
    notes.sync(keys="", rank="5")
    assert notes.sync(keys="bd", rank="4").records == []
    assert notes.rows("notes") == []


def test_an_index_of_another_format_or_a_damaged_one_is_refused(connector):
    notes = connector('with open_index(run, version=run.options["version"]): pass')
    notes.sync(version=2)
    assert "Upgrade" in notes.sync(version=1, fails="index_format").error["message"]
    assert "Delete it" in notes.sync(version=3, fails="index_format").error["message"]
    write(notes.work_dir, {"index.sqlite": "rubbish" * 100})
    assert "index.sqlite" in notes.sync(fails="index_damaged").error["message"]
