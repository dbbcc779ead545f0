"""Importing again, after the originals have moved or gone, and after an interruption."""

import hashlib
import json
import shutil

from pdpp_pipeline import api
from pdpp_pipeline.store.blobs import BlobStore
from tests import in_process
from tests.connectors.harness import zip_bytes
from tests.operations.importing.conftest import fixture
from tests.operations.importing.test_accounts import mailbox
from tests.operations.importing.test_finding import CHASE_CSV, CHATGPT, MBOX, members_of


def snapshot(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def test_the_originals_are_not_changed_and_may_move_or_go(downloads):
    downloads.only("gmail", "chase", "claude_code")
    home = fixture("claude_code/healthy/claude-home")
    downloads.put({"m.mbox": MBOX, CHASE_CSV.name: CHASE_CSV, "claude": home})
    before = snapshot(downloads.folder)
    tables = ["gmail.messages", "chase.transactions", "claude_code.messages"]

    downloads.run()
    counts = list(map(downloads.count, tables))
    assert all(counts)
    assert downloads.count("gmail.attachments WHERE blob_ref IS NOT NULL") == 4
    assert snapshot(downloads.folder) == before

    downloads.folder = downloads.folder.rename(downloads.folder.with_name("Archive"))
    assert {state for state, _ in downloads.run().values()} == {"imported"}
    assert downloads.last.synced == {}
    listed = json.loads((downloads.bench.home.work("gmail") / "imports.json").read_text())
    assert listed["exports"][0]["files"][0]["path"] == str(downloads.folder / "m.mbox")

    shutil.rmtree(downloads.folder)
    api.set_options("chase", {"forget_removed_files": True}, home=downloads.bench.home)
    for table in tables:
        downloads.sync(table.partition(".")[0], full=True)
    assert list(map(downloads.count, tables)) == counts
    assert downloads.count("gmail.messages__missing") == 0


def test_an_interrupted_import_goes_on_and_a_replaced_file_is_not_read_unasked(downloads):
    downloads.only("gmail")
    downloads.put({"m.mbox": mailbox("a@example.org", 1)})
    downloads.run(lands=False)
    assert downloads.run() == {"m.mbox": ("unfinished", "gmail")}

    downloads.put({"m.mbox": mailbox("b@example.org", 2, 3)})
    downloads.sync("gmail")
    assert downloads.count("gmail.messages") == 1
    assert downloads.run(dry_run=True) == {"m.mbox": ("new", "gmail_2")}


def test_a_damaged_export_is_a_gap_that_its_replacement_closes(downloads):
    downloads.only("chatgpt")
    whole = members_of(CHATGPT)["conversations.json"]
    downloads.put({"chats.json": whole[:-200]})
    downloads.run()
    assert ["cut off" in gap for gap in downloads.last.missing["chatgpt"]] == [True]

    downloads.put({"chats.json": whole})
    assert downloads.run() == {"chats.json": ("new", "chatgpt")}
    assert downloads.last.missing == {}


def test_slack_s_uploads_are_stored_as_they_are(downloads):
    downloads.only("slack")
    members = members_of(fixture("slack/export.zip"))
    first, second = "F0GLAZE01", "F0LIMIT01"
    upload = zip_bytes({"channels.json": "[]"})
    downloads.put({f"unpacked/{name}": content for name, content in members.items()})
    downloads.put({f"unpacked/__uploads/{first}/a.zip": upload})
    downloads.put({"packed.zip": zip_bytes({f"__uploads/{second}/b.txt": "words"} | members)})
    downloads.run()

    query = "SELECT id, blob_ref->>'sha256' AS sha FROM slack.files WHERE blob_ref IS NOT NULL"
    stored = {row["id"]: row["sha"] for row in downloads.bench.sql(query)}
    assert stored.keys() == {first, second}
    assert stored[first] == hashlib.sha256(upload).hexdigest()
    assert BlobStore(downloads.bench.home, "slack").path(stored[second]).read_text() == "words"


def test_the_command_shows_its_plan_and_what_came_of_it(downloads):
    downloads.only("chatgpt")
    downloads.put({"a.zip": CHATGPT, "theirs.csv": "a,b\n"})
    bench = downloads.bench

    assert "chatgpt (new)" in in_process.pdpp(bench, "import", "Downloads", status=2)
    assert "Add --yes" in bench.stderr
    assert not bench.home.config.exists()

    shown = in_process.pdpp(bench, "import", "Downloads", "--yes")
    assert "messages 23" in shown
    assert "No connector knows theirs.csv." in shown
    assert "Open it with `pdpp up`." in shown

    again = in_process.pdpp(bench, "import", "Downloads", "--json")
    assert ([export["state"] for export in again["exports"]], again["runs"]) == (["imported"], [])
    in_process.pdpp(bench, "import", "nowhere", status=2)
