"""ChatGPT's files as blobs, its messages in packs, and the chats that are sent ahead."""

import io
import json
import random
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.authoring.conformance.trial import start_message
from pdpp_pipeline.connectors.chatgpt import collect, reader
from pdpp_pipeline.connectors.chatgpt.records import read_conversation
from pdpp_pipeline.connectors.chatgpt.versions import Version
from pdpp_pipeline.connectors.kit import Run
from pdpp_pipeline.connectors.kit.wire import Wire
from pdpp_pipeline.store import kit_index
from tests.connectors.harness import write, zip_bytes
from tests.connectors.planting import unrecognised
from tests.connectors.test_chatgpt import CLASSIC, RAINFALL, SPLIT, chat, export, members
from tests.support import ROOT

PNG = members(CLASSIC)["file-Gauge001-gauge.png"]


def contents(gpt):
    return {
        key: row["blob_ref"] and gpt.blob_server.blobs[row["blob_ref"]["blob_id"]]
        for key, row in gpt.lake["attachments"].items()
    }


def test_files_are_stored_on_request_and_tied_to_their_messages_in_any_order(connect):
    gpt = connect("chatgpt", path=CLASSIC)
    gpt.sync()
    assert gpt.blob_server.blobs == {}
    assert {row["hydration_status"] for row in gpt.rows("attachments")} == {"deferred"}
    assert gpt.sync(store_attachments=True).sent == {"attachments": 1}
    assert contents(gpt) == {"file-Gauge001": PNG, "file_00aain": None, "file_00aaout": None}
    row = gpt.row("attachments", hydration_status="hydrated")
    assert (row["filename"], row["content_type"]) == ("gauge.png", "image/png")
    message = gpt.row("messages", conversation_id=RAINFALL, id=row["message_id"])
    assert message["attachment_ids"] == [row["id"]]
    gpt.sync(path=SPLIT)

    backward = connect("chatgpt", store_attachments=True, path=SPLIT)
    backward.sync()
    assert backward.row("attachments")["filename"] == "gauge.png"
    backward.sync(path=CLASSIC)
    assert (backward.lake, gpt.findings()) == (gpt.lake, [])
    backward.sync(delete_absent=True)
    assert contents(backward) == {"file-Gauge001": PNG}


@pytest.mark.parametrize("form", ["zip", "folder", "portal", "unpacked portal"])
def test_files_are_found_in_every_wrapping_and_stored_as_they_are(connect, tmp_path, form):
    document = zip_bytes({"conversations.json": [chat("an upload")]})
    media = {"file-Document1-plan.docx": document, "dalle-generations/file-Picture01-x.webp": PNG}
    chats = {"conversations.json": [chat("c")], "user.json": {"id": "me"}}
    portal = {
        "Activity/Conversations_x-chatgpt-0001.zip": zip_bytes(chats),
        "Activity/Files_x-files-0001.zip": zip_bytes(media),
    }
    files = {
        "zip": {"a.zip": zip_bytes(media | chats)},
        "folder": {f"a/{name}": content for name, content in (media | chats).items()},
        "portal": {"a.zip": zip_bytes(portal)},
        "unpacked portal": portal,
    }[form]
    stray = {"conversations.json": [chat("d")], "file_download1.pdf": "Another program's"}
    write(tmp_path / "in", files | {f"beside/{name}": value for name, value in stray.items()})
    gpt = connect("chatgpt", path=tmp_path / "in", store_attachments=True)
    gpt.sync()
    assert contents(gpt) == {"file-Document1": document, "file-Picture01": PNG}
    assert (gpt.lake["conversations"].keys(), unrecognised(gpt)) == ({"c", "d"}, [])


def test_a_damaged_file_is_a_gap_and_the_chats_land(connect, tmp_path):
    files = {"conversations.json": [chat("c")], "file-Damaged01.dat": "x" * 200_000 + "intact"}
    packed = zip_bytes(files, zipfile.ZIP_STORED).replace(b"intact", b"broken")
    gpt = connect("chatgpt", path=write(tmp_path, {"a.zip": packed}), store_attachments=True)
    gpt.sync(fails="damaged_archive")
    assert (gpt.counts()["messages"], gpt.blob_server.blobs) == (2, {})
    assert [gap["locator"].rpartition("/")[2] for gap in gpt.gaps] == ["file-Damaged01.dat"]


def test_the_first_releases_index_is_migrated_without_its_exports(connect, tmp_path):
    """It read both fixtures with delete_absent, and two versions of the chat `c`."""
    old = connect("chatgpt", path=tmp_path / "in", delete_absent=True)
    with tarfile.open(ROOT / "tests/data/chats/chatgpt-1.0.0.tar.gz") as archive:
        write(old.work_dir, {"index.sqlite": archive.extractfile("index.sqlite").read()})
        before = json.load(archive.extractfile("landed.json"))
    old.state, old.lake = before["state"], old.lake | before["lake"]
    between = chat("c", 2, "xab")
    write(tmp_path / "in", {"between.zip": export(between, account="other")})
    assert old.sync().sent == {"messages": 2}
    old.sync(delete_absent=False)

    fresh = connect("chatgpt", path=tmp_path / "in")
    versions = export(chat("c", 1, "abx"), chat("c", 3, "ac"), account="other")
    write(tmp_path / "in", {"a.zip": CLASSIC.read_bytes(), "b.zip": SPLIT.read_bytes()})
    write(tmp_path / "in", {"c.zip": versions})
    fresh.sync()
    for stream in ("conversations", "messages", "shared_conversations"):
        assert old.lake[stream] == fresh.lake[stream]
    with closing(sqlite3.connect(old.work_dir / "index.sqlite")) as db:
        assert not db.execute("SELECT 1 FROM kit_rows WHERE stream = 'messages'").fetchall()


def test_a_forgotten_message_leaves_its_pack(connect, tmp_path):
    gpt = connect("chatgpt", path=write(tmp_path, {"a.zip": export(chat("c"), chat('c",'))}))
    gpt.sync()
    home = SimpleNamespace(work=lambda _: gpt.work_dir)
    keys = ['["c","a"]', '["c\\",","b"]', "no such key"]
    assert kit_index.count_copies(home, "gpt", "messages", keys) == 2
    kit_index.delete_copies(home, "gpt", "messages", keys)
    assert kit_index.count_copies(home, "gpt", "messages", None) == 2
    (tmp_path / "a.zip").unlink()
    run = gpt.sync(full=True, fails="no_input")
    assert [r["key"] for r in run.records if r["stream"] == "messages"] == [
        ["c", "b"],
        ['c",', "a"],
    ]


def test_an_unknown_part_follows_its_packed_message(connect, tmp_path):
    odd = chat("odd")
    odd["mapping"]["a"]["message"]["mood"] = "In good spirits"
    gpt = connect("chatgpt", path=write(tmp_path, {"a.zip": export(odd)}), delete_absent=True)
    later = {"name": "messages", "time_range": {"since": "2030-01-01T00:00:00Z"}}
    assert gpt.sync(scope=[later, {"name": "unrecognised"}]).records == []
    assert gpt.sync().sent["unrecognised"] == 1
    write(tmp_path, {"b.zip": export(chat("other", 5))})
    gpt.sync()
    assert unrecognised(gpt) == []


def long_chats(seed, count):
    """Text that does not compress, so that a few chats fill several batches."""
    rng = random.Random(seed)
    chats = []
    for number in rng.sample(range(count), count):
        chats.append(chat(str(number), rng.randrange(2), rng.sample("abcd", 3)))
        for node in chats[-1]["mapping"].values():
            node["message"]["content"]["parts"] = [rng.randbytes(20_000).hex()]
    return chats


def test_a_large_export_is_sent_while_it_is_read_and_gives_the_same_rows(connect, tmp_path):
    first, second = long_chats(1, 45), long_chats(2, 50)
    files = {"a.zip": export(*first, *long_chats(3, 5)), "b.zip": export(*second)}
    gpt = connect("chatgpt", path=write(tmp_path / "in", files) / "a.zip")
    messages = gpt.sync(lose="cursors").outcome.messages
    end_of_reading = next(n for n, message in enumerate(messages) if "covered" in message)
    assert any(message.get("stream") == "messages" for message in messages[:end_of_reading])
    gpt.sync(path=tmp_path / "in/b.zip")

    backward = connect("chatgpt", path=tmp_path / "in/b.zip")
    assert backward.sync().sent == {"conversations": 50, "messages": 150}
    backward.sync(path=tmp_path / "in/a.zip")
    assert backward.lake == gpt.lake
    assert backward.sync().records == []


def test_nothing_goes_ahead_from_a_large_file_that_fails_its_checksum(connect, tmp_path):
    packed = export(*long_chats(1, 30), chat("last"), compression=zipfile.ZIP_STORED)
    write(tmp_path, {"a.zip": packed.replace(b"text a", b"text X")})
    assert connect("chatgpt", path=tmp_path / "a.zip").sync(fails="damaged_archive").records == []


@pytest.mark.parametrize("seed", range(20))
def test_exports_and_live_readings_in_any_order_give_one_table(tmp_path, monkeypatch, seed):
    """In this process, with the site's chats handed over. `test_chatgpt_live` has a browser."""
    rng = random.Random(seed)

    def chats():
        return [
            chat(key, rng.choice((0, 0.5, 1)), rng.sample("abcd", 3), title=str(rng.random()))
            for key in rng.sample("wxyz", 3)
        ]

    def hand_over(index, rows, history):
        for item in on_the_site:
            version = Version.of(read_conversation(item), json.dumps(item), "site")
            history.add_live(version, "me", "2026-01-01T00:00:00.000Z")
        return True

    def table(steps, work_dir):
        work_dir.mkdir()
        lake = {}
        for options in steps:
            start, out = start_message(bundle, options, None), io.BytesIO()
            collect.collect(Run(bundle.manifest, start, Wire(out), io.BytesIO(), work_dir))
            sent = map(json.loads, out.getvalue().splitlines())
            lake |= {(r["stream"], str(r["key"])): r["data"] for r in sent if "key" in r}
        return lake

    bundle, on_the_site = find_bundle("chatgpt"), chats()
    monkeypatch.setattr(collect, "read_live", hand_over)
    monkeypatch.setattr(collect.gc, "set_threshold", lambda _: None)
    monkeypatch.setattr(reader, "_LARGE_CHARS", rng.choice((0, 1000, 1 << 20)))
    write(tmp_path, {f"{number}.zip": export(*chats()) for number in range(3)})
    steps = [{"live": True}, *({"path": str(tmp_path / f"{n}.zip")} for n in range(3))]
    one, other = (table(rng.sample(steps, 4), tmp_path / name) for name in "ab")
    assert one == other
    for (stream, _), row in one.items():
        if stream == "conversations":
            shown = [m for m in one.values() if m.get("conversation_id") == row["id"]]
            assert sum(m["on_current_branch"] for m in shown) == 3
