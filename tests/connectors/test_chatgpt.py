"""The expected figures for the invented fixtures are model-labelled and computed by script."""

import gzip
import json
import random
import shutil
import zipfile
from collections import Counter

import pytest

from pdpp_pipeline.authoring.conformance.bundle import Bundle, find_bundle
from pdpp_pipeline.connectors.chatgpt.content import text_of
from pdpp_pipeline.connectors.chatgpt.layout import shortfalls
from pdpp_pipeline.connectors.chatgpt.records import read_conversation
from tests.connectors.harness import tar_bytes, write, zip_bytes
from tests.support import shared

FIXTURES = find_bundle("chatgpt").folder / "fixtures"
CLASSIC, SPLIT = FIXTURES / "classic-2025.zip", FIXTURES / "split-2026.zip"
SOURDOUGH = "f50e6c35-93d2-4fc0-b3f5-420263dffdd0"
EMPTY = "a2e4822a-9833-4283-a39f-7b60acf85ec9"
VOICE = "b9567721-6e43-4d96-ac4f-ba1240a3c1f8"
RAINFALL = "4a931512-ce65-4dc9-8a68-08adf92d8783"
BRANCH = "9603a224-b40d-4b67-a10b-78f2e390d00f"
T0 = 1_700_000_000
MISHAPS = [
    {},
    {"full": True},
    {"lose": "cursors"},
    {"lose": "everything"},
    {"scope": [{"name": "messages", "resources": ['["u","a"]']}], "check_totals": False},
]


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def chat(key, updated=0, nodes="ab", **fields):
    """A conversation whose messages form one line."""
    mapping, parent = {}, None
    for node in nodes:
        content = {"content_type": "text", "parts": [f"text {node}"]}
        message = {"author": {"role": "user"}, "create_time": T0, "content": content}
        mapping[node], parent = {"message": message, "parent": parent}, node
    times = {"create_time": T0, "update_time": T0 + updated}
    return {"id": key, **times, "mapping": mapping, "current_node": parent, **fields}


def export(*chats, account="me", **options):
    return zip_bytes({"conversations.json": chats, "user.json": {"id": account}}, **options)


def summary(connection):
    return {
        key: (
            row["title"],
            row["create_time"],
            row["message_count_on_current_branch"],
            len(connection.rows("messages", conversation_id=key)),
        )
        for key, row in connection.lake["conversations"].items()
    }


def off_branch(connection):
    return {row["content"] for row in connection.rows("messages", on_current_branch=False)}


def distinct_ids(connection):
    return len({row["id"] for row in connection.rows("messages")})


def test_the_classic_export(connect):
    gpt = connect("chatgpt", path=CLASSIC)
    run = gpt.sync()
    assert gpt.years("conversations") == {2023: 1, 2024: 2, 2025: 1}
    assert gpt.years("messages") == {2023: 2, 2024: 7, 2025: 12, None: 2}
    assert gpt.years("shared_conversations") == {None: 1}
    assert distinct_ids(gpt) == 23
    assert summary(gpt) == {
        SOURDOUGH: ("Sourdough timing", "2023-12-31T23:58:50.250Z", 5, 8),
        EMPTY: ("New chat", "2024-02-29T12:00:00.250Z", 0, 0),
        VOICE: (None, "2024-07-04T18:00:00.250Z", 2, 2),
        RAINFALL: ("Rainfall chart", "2025-03-10T10:00:00.250Z", 13, 13),
    }
    assert off_branch(gpt) == {
        "First try: about four hours.",
        "And speltt?",
        "Abandoned branch about spelt.",
    }
    types = Counter(row["content_type"] for row in gpt.rows("messages"))
    assert (types.pop("text"), types.pop("multimodal_text")) == (9, 3)
    assert {kind: gpt.row("messages", content_type=kind)["content"] for kind in types} == {
        "code": "```python\nprint(sum([12, 30, 7]))\n```",
        "execution_output": "49\0 mm",
        "future_widget": (
            '{"content_type": "future_widget", "payload": {"note": "an unknown type"}}'
        ),
        "model_editable_context": "1. Grows leeks.",
        "reasoning_recap": "Thought for 4 seconds",
        "sonic_webpage": "April outlook\nhttps://weather.example/april\nApril looks drier.",
        "system_error": "FetchError\nThe page could not be loaded.",
        "tether_browsing_display": "Regional rainfall tables",
        "tether_quote": "March averages\nhttps://weather.example/march\nMarch averages 52 mm.",
        "thoughts": "Reading the gauge\nThree readings need adding.",
        "user_editable_context": "I keep an allotment.\nUse metric units.",
    }
    assert gpt.row("messages", content=None)["role"] == "system"
    assert gpt.row("conversations", id=VOICE)["is_archived"] is True
    spoken = [row["content"].split("\n")[0] for row in gpt.rows("messages", conversation_id=VOICE)]
    assert spoken == ["Say hello in Welsh", "Shwmae, sut wyt ti?"]
    assert gpt.rows("messages", content="Spelt needs less time.\u2028Watch it closely.")
    last = gpt.row("messages", id=gpt.row("conversations", id=RAINFALL)["current_node"])
    assert last["content"].endswith(
        "\U0001f327 \ue200cite\ue202turn0search1\ue201 cut emoji: \ufffd"
    )
    image = gpt.row("messages", attachment_ids=["file-Gauge001"])
    assert image["content"] == "[asset:file-service://file-Gauge001]\nPlot this rain gauge log."
    call = gpt.row("messages", content_type="code")
    assert (call["finish_reason"], call["tool_calls"]) == ("tool_calls", [{"recipient": "python"}])
    share = gpt.row("shared_conversations", conversation_id=SOURDOUGH, anonymous=True)
    assert share["share_url"] == f"https://chatgpt.com/share/{share['id']}"

    assert any("1 message(s) of the unknown type 'future_widget'" in m for m in run.progress)
    assert run.left_out == {("messages", "node_without_message"): 4}
    assert gpt.findings() == []
    del gpt.lake["messages"][next(iter(gpt.lake["messages"]))]
    assert len(gpt.unmet_totals()) == 1


def test_the_split_export_and_a_quiet_second_run(connect):
    gpt = connect("chatgpt", path=SPLIT)
    gpt.sync()
    assert gpt.years("conversations") == {2023: 1, 2025: 1, 2026: 1}
    assert gpt.years("messages") == {2023: 3, 2024: 5, 2025: 12, 2026: 3, None: 2}
    assert gpt.years("shared_conversations") == {None: 1}
    assert (len(off_branch(gpt)), distinct_ids(gpt)) == (3, 24)
    assert summary(gpt) == {
        SOURDOUGH: ("Sourdough timing (renamed)", "2023-12-31T23:58:50.250Z", 7, 10),
        RAINFALL: ("Rainfall chart", "2025-03-10T10:00:00.250Z", 13, 13),
        BRANCH: ("Branch of sourdough timing", "2026-03-01T08:00:00.250Z", 2, 2),
    }
    assert {row["model_slug"] for row in gpt.rows("messages", role="assistant")} == {
        "gpt-5-thinking"
    }
    question = gpt.row("messages", conversation_id=BRANCH, role="user")
    assert question["children_ids"] == ["41802a56-984b-42c7-b932-f4c0111f2122"]
    assert gpt.findings() == []

    state = gpt.state
    again = gpt.sync()
    assert (again.records, again.progress, gpt.state) == ([], [], state)


def test_both_exports_in_either_order_and_deletion_on_request(connect):
    forward, backward = connect("chatgpt"), connect("chatgpt")
    forward.sync(path=CLASSIC)
    forward.sync(path=SPLIT)
    backward.sync(path=SPLIT)
    split_only = {stream: dict(rows) for stream, rows in backward.lake.items()}
    assert backward.sync(path=CLASSIC).sent == {"conversations": 2, "messages": 2, "attachments": 2}
    assert forward.lake == backward.lake
    assert forward.years("conversations") == {2023: 1, 2024: 2, 2025: 1, 2026: 1}
    assert forward.years("messages") == {2023: 3, 2024: 7, 2025: 12, 2026: 3, None: 2}
    assert forward.years("shared_conversations") == {None: 1}
    assert (len(off_branch(forward)), distinct_ids(forward)) == (3, 26)
    assert summary(forward)[SOURDOUGH][0] == "Sourdough timing (renamed)"
    assert forward.findings() == []

    # Only the old export is on disk now, and still nothing rolls back.
    assert backward.sync(full=True).sent == Counter(forward.counts())
    assert backward.lake == forward.lake
    backward.sync(delete_absent=True)
    assert backward.lake == split_only
    backward.sync(delete_absent=False)
    assert backward.lake == forward.lake


@pytest.mark.parametrize(
    ("folder", "conversations", "messages", "off"), [("tree", 1, 12, 5), ("browsing", 2, 21, 0)]
)
def test_real_exports_of_2024(connect, folder, conversations, messages, off):
    gpt = connect("chatgpt", path=shared(f"public/chatgpt/librechat/{folder}"))
    assert gpt.sync().sent == {"conversations": conversations, "messages": messages}
    assert len(gpt.rows("messages", on_current_branch=False)) == off
    assert gpt.findings() == []


def test_every_wrapping_is_found_at_any_depth(connect, tmp_path):
    part = "User Online Activity/Conversations_x-chatgpt-000{}.zip".format
    portal = {part(1): export(chat("part1")), part(2): export(chat("part2", 9))}
    files = {
        "portal.bin": zip_bytes(portal | {"report.html": "<p>"}),
        "a/b/backup": tar_bytes(
            {"x/conversations.json": [chat("tgz")], "x/._conversations.json": ""}
        ),
        "conversations (1).json": json.dumps({"conversations": [chat("renamed")]}).encode("utf-16"),
        "gz/conversations.json.gz": gzip.compress(json.dumps([chat("gz")]).encode()),
        "unpacked/file-Upload0001.dat": export(chat("an upload")),
        "unpacked/sites/export_manifest.json": {"sites": []},
        "notes.txt": "unrelated",
        **{f"unpacked/{name}": content for name, content in members(SPLIT).items()},
    }
    folder = write(tmp_path / "in", files)
    (folder / "loop").symlink_to(folder)
    gpt = connect("chatgpt", path=folder, delete_absent=True)
    gpt.sync()
    wrapped = {"part1", "part2", "tgz", "renamed", "gz"}
    assert gpt.lake["conversations"].keys() == wrapped | {SOURDOUGH, RAINFALL, BRANCH}


@pytest.mark.parametrize(
    ("path", "code", "words", "landed"),
    [
        ("bad/split-missing-shard.zip", "incomplete_export", "conversations-001.json is listed", 2),
        ("bad/cut-off/conversations.json", "cut_off_input", "ends in item 2", 1),
        ("bad/not-chatgpt/conversations.json", "wrong_input", "Claude.ai", 0),
        ("nowhere", "input_missing", "no such file", 0),
        ("../AGENTS.md", "no_input", "looked at AGENTS.md", 0),
    ],
)
def test_bad_input_fails_by_cause(connect, path, code, words, landed):
    gpt = connect("chatgpt", path=FIXTURES / path)
    assert words in gpt.sync(fails=code).error["message"]
    assert gpt.counts()["conversations"] == landed


def test_good_input_lands_beside_bad_and_a_new_download_closes_the_gap(connect, tmp_path):
    folder = write(
        tmp_path / "in", {"a.zip": SPLIT.read_bytes()[:3000], "b.zip": CLASSIC.read_bytes()}
    )
    gpt = connect("chatgpt", path=folder)
    gpt.sync(fails="cut_off_input")
    assert gpt.counts()["messages"] == 23
    assert [gap["ground"] for gap in gpt.gaps] == ["in/a.zip"]
    (folder / "a.zip").unlink()
    shutil.copy(SPLIT, folder / "c.zip")
    gpt.sync()
    assert (gpt.counts()["messages"], gpt.findings()) == (27, [])


def test_nothing_lands_from_a_file_that_fails_its_checksum(connect, tmp_path):
    packed = export(chat("c"), chat("d", padding="x" * 3_000_000), compression=zipfile.ZIP_STORED)
    write(tmp_path, {"a.zip": packed.replace(b"text a", b"text X")})
    run = connect("chatgpt", path=tmp_path / "a.zip").sync(fails="damaged_archive")
    assert run.records == []


def test_malformed_items_are_gaps_and_the_rest_lands(connect, tmp_path):
    broken = chat("broken", current_node="gone")
    broken["mapping"]["x"] = {"message": {"content": "no author"}}
    items = [
        chat("a"),
        7,
        {"mapping": {}},
        chat("list", mapping=[]),
        broken,
        chat("a", -5, title="old"),
    ]
    gpt = connect("chatgpt", path=write(tmp_path / "in", {"conversations.json": items}))
    run = gpt.sync()
    assert [(s["reason"], s["locator"][-6:], s.get("record_key")) for s in run.skips] == [
        ("malformed_conversation", "item 2", None),
        ("malformed_conversation", "item 3", None),
        ("malformed_conversation", "item 4", "list"),
        ("malformed_message", "item 5", None),
        ("missing_node", "item 5", None),
    ]
    assert {key: row[2:] for key, row in summary(gpt).items()} == {"a": (2, 2), "broken": (0, 2)}
    assert gpt.row("conversations", id="a")["title"] is None


def test_absence_deletes_only_by_a_newer_complete_export_of_the_account(connect, tmp_path):
    me = {"user.json": {"id": "me"}}
    files = {
        "base.zip": export(chat("kept", 10)),
        "older.zip": export(chat("older", 5)),
        "other.zip": export(chat("other", 20), account="someone else"),
        "anonymous/conversations.json": [chat("anonymous", 20)],
        "flawed.zip": export(chat("flawed", 20), "not a chat"),
        "unbounded.zip": zip_bytes({"conversations-000.json": [chat("shard", 20)], **me}),
        "empty.zip": export(),
    }
    gpt = connect("chatgpt", path=write(tmp_path / "in", files), delete_absent=True)
    gpt.sync()
    assert gpt.lake["conversations"].keys() == {"kept", "other", "anonymous", "flawed", "shard"}
    gpt.sync(path=CLASSIC)
    run = gpt.sync(path=FIXTURES / "bad/split-missing-shard.zip", fails="incomplete_export")
    assert not run.deleted


def test_a_later_export_wins_a_tie_and_loses_no_message(connect, tmp_path):
    files = {
        "a.zip": export(chat("c", nodes="ac", is_archived=True), date=(2026, 2, 1, 0, 0, 0)),
        "b.zip": export(chat("c", nodes="abc", is_archived=False)),
    }
    gpt = connect("chatgpt", path=write(tmp_path / "in", files))
    gpt.sync()
    assert gpt.row("conversations")["is_archived"] is True
    assert (gpt.counts()["messages"], off_branch(gpt)) == (3, {"text b"})


def test_narrowed_runs_keep_the_totals_true_and_hide_nothing_from_a_wider_one(connect):
    gpt = connect("chatgpt", path=CLASSIC)
    assert gpt.sync(scope=[{"name": "conversations"}]).sent == {"conversations": 4}
    others = {"attachments": 3, "shared_conversations": 1, "custom_instructions": 1, "memories": 1}
    assert gpt.sync().sent == {"messages": 23, **others}
    recent = [{"name": "messages", "time_range": {"since": "2026-01-01T00:00:00Z"}}]
    gpt.sync(path=SPLIT, scope=recent)
    assert gpt.years("messages")[2026] == 3
    gpt.sync()
    assert (gpt.counts()["messages"], len(gpt.totals), gpt.findings()) == (27, 7, [])


def test_kept_sources_are_extracted_again_without_the_originals(connect, tmp_path):
    unpacked = {f"split/{name}": content for name, content in members(SPLIT).items()}
    folder = write(tmp_path / "in", {"classic.zip": CLASSIC.read_bytes(), **unpacked})
    gpt = connect("chatgpt", path=folder)
    gpt.sync()
    assert gpt.blob_server.blobs == {}
    gpt.sync(keep_sources=True)
    assert CLASSIC.read_bytes() in gpt.blob_server.blobs.values()
    shutil.rmtree(folder)
    assert gpt.sync().progress == [f"Nothing new in {folder}"]
    assert gpt.sync(full=True).sent["messages"] == 27

    folder.mkdir()
    assert gpt.sync().records == []
    improved = write(
        tmp_path / "improved",
        {
            "manifest.json": gpt.bundle.manifest | {"version": "99"},
            "run.py": "from pathlib import Path\n"
            "from pdpp_pipeline.connectors import kit\n"
            "from pdpp_pipeline.connectors.chatgpt import collect, records\n"
            "records.text_of = lambda content: 'better'\n"
            "kit.main(collect.collect, Path('manifest.json'))",
        },
    )
    gpt._as_written = Bundle(improved, gpt.bundle.manifest | {"command": ["{python}", "run.py"]})
    assert gpt.sync().sent == {"messages": 27}
    assert {row["content"] for row in gpt.rows("messages")} == {"better"}
    gpt.blob_server.blobs.clear()
    gpt.sync(full=True, fails="blob_missing")


def test_a_cursor_from_a_lost_index_withholds_nothing(connect):
    gpt = connect("chatgpt", path=CLASSIC)
    gpt.sync()
    (gpt.work_dir / "index.sqlite").unlink()
    gpt.sync(path=SPLIT, lose="everything")
    assert gpt.sync().sent["messages"] == 25


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_exports_crashes_and_rewinds_ends_in_the_same_lake(connect, tmp_path, seed):
    rng = random.Random(seed)
    folder = tmp_path / "in"
    for number in range(4):
        chats = [
            chat(key, rng.randrange(3), rng.sample("abcd", 3), title=str(rng.random()))
            for key in rng.sample("uvwxyz", 4)
        ]
        write(folder, {f"{number}.zip": export(*chats)})
    calm = connect("chatgpt", path=folder, delete_absent=bool(seed % 2))
    calm.sync()

    rough = connect("chatgpt", delete_absent=bool(seed % 2))
    states = [{}]
    for path in rng.sample(sorted(folder.iterdir()), 4):
        mishap = rng.choice(MISHAPS)
        rough.state = rng.choice(states)
        rough.sync(path=path, **mishap)
        states.append(rough.state)
    rough.sync()
    assert rough.lake == calm.lake


def test_a_long_or_circular_chat_is_walked_once():
    long = chat("c", nodes=[str(number) for number in range(5000)])
    long["mapping"]["0"]["parent"] = "4999"
    assert read_conversation(long).record["message_count_on_current_branch"] == 5000
    headless = read_conversation(chat("c", current_node=None))
    assert headless.record["message_count_on_current_branch"] is None
    assert [message["on_current_branch"] for message in headless.messages] == [False, False]


@pytest.mark.parametrize("time", [T0, str(T0), T0 * 1000, "2023-11-14T23:13:20+01:00"])
def test_times_in_other_spellings(time):
    record = read_conversation(chat("c", create_time=time)).record
    assert record["create_time"] == "2023-11-14T22:13:20.000Z"


@pytest.mark.parametrize("time", [0, -1, None, True, 1e300, float("nan"), "soon"])
def test_what_is_no_time_stays_null(time):
    assert read_conversation(chat("c", create_time=time)).record["create_time"] is None


def test_text_that_moved_to_an_unknown_field_is_kept():
    assert "moved" in text_of({"content_type": "code", "source": "moved"})
    assert text_of({"content_type": "text"}) is None


def test_shards_are_checked_for_size_and_holes():
    first, third = "conversations-000.json", "conversations-002.json"
    assert shortfalls("", {first: 5}, {first: 6}) == [f"{first} has 5 bytes, not the listed 6"]
    assert shortfalls("", {first: 5, third: 5}, {}) == ["conversations-001.json is absent"]
