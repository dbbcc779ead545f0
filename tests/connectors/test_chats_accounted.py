"""ChatGPT, Claude Code and Codex account for their whole input: nothing is lost in silence."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.connectors import test_codex as rollouts
from tests.connectors.harness import write, zip_bytes
from tests.connectors.planting import Planter, unrecognised
from tests.connectors.test_chatgpt import CLASSIC, SPLIT, members
from tests.connectors.test_claude_code import A, append, column, files_of, line
from tests.connectors.test_codex import ONE, TWO, meta, output, rollout
from tests.support import ROOT, shared

DATA = ROOT / "tests/data/chats"
CASES = sorted(f"{path.parent.name}/{path.name}" for path in DATA.glob("*/*") if path.is_dir())


def holds_expected(connection, case):
    for stream, wanted in json.loads((DATA / case / "expected.json").read_text())[
        "streams"
    ].items():
        rows = connection.rows(stream)
        assert len(rows) == wanted.get("rows", len(rows))
        assert [text for text in wanted.get("contains", ()) if text not in str(rows)] == []
    assert connection.rows("unrecognised") == []


@pytest.mark.parametrize("case", CASES)
def test_what_was_lost_lands_in_a_new_connection_and_in_one_of_the_first_release(
    connect, tmp_path, case
):
    """The archive has each case's working folder, cursors and rows, as version 1.0.0 left them."""
    fresh, old = (connect(case.split("/")[0], path=DATA / case / "input") for _ in range(2))
    fresh.sync()
    holds_expected(fresh, case)

    with tarfile.open(DATA / "connections-1.0.0.tar.gz") as archive:
        write(old.work_dir, {"index.sqlite": archive.extractfile(f"{case}/index.sqlite").read()})
        before = json.load(archive.extractfile(f"{case}/landed.json"))
    old.state, old.lake = before["state"], old.lake | before["lake"]
    assert old.lake != fresh.lake
    old.sync()
    assert old.lake == fresh.lake
    assert old.sync().records == []


@pytest.mark.parametrize(
    "path",
    [
        "samples/chatgpt/classic-2025.zip",
        "samples/chatgpt/split-2026.zip",
        "public/chatgpt",
        "samples/claude_code",
        "public/claude_code",
        "samples/codex",
        "public/codex",
    ],
)
def test_samples_and_other_peoples_files_are_understood(connect, path):
    connection = connect(path.split("/")[1], path=shared(path))
    assert connection.sync().sent["messages"]
    assert unrecognised(connection) == []


def under(*names):
    return lambda path, value: bool(set(names) & set(path))


@pytest.mark.parametrize("export", [CLASSIC, SPLIT])
def test_sentences_planted_in_an_export_land(connect, tmp_path, export):
    planter, files = Planter(export.name), members(export)
    for name in files:
        if name.startswith(("conversations", "shared", "user")):
            value = json.loads(files[name])
            files[name] = planter.in_json(value, 60, type_keys=("content_type",))
    files["export_manifest.json"] = {}  # Its sizes no longer hold.
    files["diary/new.json"] = {"entry": planter.sentence("a new file")}
    gpt = connect("chatgpt", path=write(tmp_path, {"export.zip": zip_bytes(files)}))
    gpt.sync()
    assert planter.lost(gpt) == []


@pytest.mark.parametrize(
    ("key", "home", "left_out"),
    [
        (
            "claude_code",
            "claude-home",
            under("toolUseResult", "snapshot", "data", "pastedContents"),
        ),
        ("codex", "codex-home", under("replacement_history", "summary", "action", "history_base")),
    ],
)
def test_sentences_planted_in_logs_land(connect, tmp_path, key, home, left_out):
    def avoid(path, value):
        is_copy = isinstance(value, dict) and value.get("type") == "item_completed"
        return is_copy or left_out(path, value)

    planter, files = Planter(key), files_of(ROOT / f"connectors/{key}/fixtures/healthy/{home}")
    for name in files:
        if name.endswith(".jsonl"):
            files[name] = planter.in_json_lines(files[name], 30, avoid=avoid)
    connection = connect(key, path=write(tmp_path, files))
    connection.sync()
    assert len(planter.planted) > 150
    assert planter.lost(connection) == []


def test_a_transcripts_new_parts_are_kept_with_their_rows_as_it_grows(connect, tmp_path):
    poll = {"type": "poll", "question": "Tea or coffee?"}
    write(tmp_path, {A: line("1", content=[poll], mood="In good spirits", flag=True)})
    claude = connect("claude_code", path=tmp_path)
    claude.sync()
    hook = {"type": "hook_success", "content": "ok", "advice": "Run it again"}
    append(
        tmp_path / A,
        line("2", type="attachment", attachment=hook, message=None)
        + line("3", flag=False)
        + line(None, content="No id"),
    )
    write(tmp_path, {"journal/today.md": "Not opened", "todos/a.json": "[]", "x.lock": ""})
    claude.sync()
    found = {path: (key, value) for path, key, value in unrecognised(claude)}
    assert "No id" in found.pop("message_without_id")[1]
    assert found == {
        "[type=user].message.content[type=poll]": ("1", json.dumps(poll, separators=",:")),
        "[type=user].mood": ("1", "In good spirits"),
        "attachment.advice": ("2", "Run it again"),
        "file *.md": (None, None),
    }
    counted = {row["path"]: row["count"] for row in claude.rows("unrecognised", counted_only=True)}
    assert counted == {"[type=user].flag": 2, "file *.lock": 1}
    assert [gap["reason"] for gap in claude.gaps] == ["message_without_id"]
    lake, state = json.dumps(claude.lake), claude.state
    assert (claude.sync().records, claude.state) == ([], state)
    claude.sync(full=True)
    assert json.loads(lake) == claude.lake


def test_output_with_an_early_nul_is_not_taken_for_utf16(connect, tmp_path):
    files = {A: line("1"), "projects/-app/a/tool-results/found.txt": b".\0./a\0./b\0"}
    claude = connect("claude_code", path=write(tmp_path, files))
    claude.sync()
    assert claude.row("attachments")["content"] == ".\0./a\0./b\0"


def said(text, second, role="user"):
    payload = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
    return rollouts.line(payload, timestamp=f"2026-01-01T00:00:{second:02}.000Z")


def ran(call_id, command, second):
    payload = {"type": "function_call", "name": "run", "arguments": command, "call_id": call_id}
    return rollouts.line(payload, timestamp=f"2026-01-01T00:00:{second:02}.000Z")


def test_turns_that_a_migration_drops_keep_their_rows(connect, tmp_path):
    first, last = said("Keep", 1), said("Instead", 5)
    undone = said("Undone", 2) + ran("c", "rm", 3) + output("c", "gone")
    marker = rollouts.line({"type": "thread_rolled_back", "num_turns": 1}, "event_msg")
    legacy = meta(ONE) + first + undone + marker + last
    codex = connect("codex", path=write(tmp_path, {rollout(ONE): legacy}))
    codex.sync()
    original = json.dumps(codex.lake)

    migrated = meta(ONE, history_mode="paginated") + first + last
    write(tmp_path, {rollout(ONE): migrated})
    codex.sync()
    append(tmp_path / rollout(ONE), said("Later", 6))
    codex.sync()
    codex.sync(full=True)
    assert column(codex, "content") == {
        f"{ONE}:2": "Keep",
        f"{ONE}:3": "Instead",
        f"{ONE}:4": "Later",
        f"{ONE}:3:dropped": "Undone",
    }
    assert column(codex, "output_preview", "function_calls") == {"c": "gone"}

    write(tmp_path, {rollout(ONE): legacy + said("Later, edited", 6)})  # A backup is put back.
    codex.sync()
    assert codex.lake["messages"].pop(f"{ONE}:8")["content"] == "Later, edited"
    for stream in ("messages", "function_calls"):
        assert codex.lake[stream] == json.loads(original)[stream]


def test_a_call_id_that_is_used_again_is_a_new_call_unless_a_fork_copied_it(connect, tmp_path):
    fork = "33333333-0000-7000-8000-000000000000"
    files = {
        rollout(ONE): meta(ONE)
        + ran("call_0", "interrupted", 1)
        + said("Go on", 2)
        + ran("call_0", "a", 3)
        + ran("call_0", "b", 3)
        + output("call_0", "A")
        + output("call_0", "B"),
        rollout(TWO): meta(TWO, 2) + ran("call_0", "other", 9) + output("call_0", "O"),
        rollout(fork): meta(fork, 3, forked_from_id=TWO) + ran("call_0", "other", 20),
    }
    lakes = []
    for names in (list(files), list(files)[::-1]):
        codex = connect("codex", path=tmp_path / str(len(lakes)))
        for name in names:
            write(codex.options["path"], {name: files[name]})
            codex.sync()
        lakes.append(codex.lake)
    assert lakes[0] == lakes[1]
    calls = codex.lake["function_calls"]
    assert {key: (row["arguments"], row["output_preview"]) for key, row in calls.items()} == {
        "call_0": ("interrupted", None),
        "call_0#2": ("a", "A"),
        "call_0#3": ("b", "B"),
        f"call_0@{TWO}": ("other", "O"),
    }


def test_a_thread_has_the_name_given_last_and_new_columns_are_kept(connect, tmp_path):
    def named(thread, name):
        return json.dumps({"id": thread, "thread_name": name}).encode() + b"\n"

    write(tmp_path, {rollout(ONE): meta(ONE), "session_index.jsonl": named(ONE, "First")})
    codex = connect("codex", path=tmp_path)
    codex.sync()
    append(tmp_path / "session_index.jsonl", named(ONE, "Second") + named(TWO, "Listed"))
    assert codex.sync().sent == {"sessions": 1}
    with closing(sqlite3.connect(tmp_path / "state_5.sqlite")) as db, db:
        db.execute("CREATE TABLE threads (id, title, name, motto)")
        rows = [(ONE, "prompt", None, None), (TWO, "prompt", "Own", "Ring true")]
        db.executemany("INSERT INTO threads VALUES (?, ?, ?, ?)", rows)
    codex.sync()
    assert column(codex, "title", "sessions") == {ONE: "Second", TWO: "Own"}
    assert unrecognised(codex) == [("threads.motto", TWO, "Ring true")]


def test_shards_that_start_at_001_are_a_gap_until_the_first_comes(connect, tmp_path):
    shards = {name: content for name, content in members(SPLIT).items() if "ions-00" in name}
    first = {"conversations-000.json": shards.pop("conversations-000.json")}
    gpt = connect("chatgpt", path=write(tmp_path, shards))
    gpt.sync()
    assert [gap["reason"] for gap in gpt.gaps] == ["first_shard_absent"]
    write(tmp_path, first)
    gpt.sync()
    assert gpt.gaps == []


def test_files_beside_a_lone_conversations_file_are_named_and_not_read(connect, tmp_path):
    files = {"conversations.json": members(CLASSIC)["conversations.json"], "mine.txt": "Private"}
    gpt = connect("chatgpt", path=write(tmp_path, files))
    gpt.sync()
    assert unrecognised(gpt) == [("file *.txt", None, None)]


def test_an_export_that_was_moved_away_is_nothing_new(connect, tmp_path):
    folder = write(tmp_path / "disk/in", {"export.zip": CLASSIC.read_bytes()})
    gpt = connect("chatgpt", path=folder)
    gpt.sync()
    (folder / "export.zip").unlink()
    assert gpt.sync().progress == [f"Nothing new in {folder}"]
    gpt.sync(full=True, fails="no_input")
    gpt.sync(path=tmp_path / "typo", fails="input_missing")
    shutil.rmtree(tmp_path / "disk")
    gpt.sync(path=folder, fails="input_missing")


def chat(key, began, *messages):
    nodes = {str(n): {"message": message} for n, message in enumerate(messages)}
    return {"id": key, "create_time": began, "mapping": nodes}


def test_chatgpts_instructions_memories_and_settings(connect, tmp_path):
    def message(role, content, **more):
        return {"author": {"role": role}, "content": content, **more}

    def text(words):
        return {"content_type": "text", "parts": [words]}

    bare = {
        "user_context_message_data": {"about_user_message": "I row.", "about_model_message": ""}
    }
    wrapped = {
        "content_type": "user_editable_context",
        "user_profile": "The user provided the following.\nUser profile:\n```I sail.```",
        "user_instructions": "Be brief.",
    }
    listed = "1. [2024-05-01]. Keeps bees.\n\n2. Likes tea,\nnot coffee."
    chats = [
        chat(
            "new",
            1_750_000_000,
            message("user", wrapped),
            message(
                "assistant", {"content_type": "model_editable_context", "model_set_context": listed}
            ),
            message("assistant", text("Keeps bees."), recipient="bio", create_time=1_750_000_000),
            message("assistant", text("Forget that they row."), recipient="bio"),
        ),
        chat("old", 1_700_000_000, message("system", text(""), metadata=bare)),
    ]
    settings = [{"settings": {"voice_name": "cove", "training_allowed": False}}]
    files = {"conversations.json": chats, "user_settings.json": settings}
    gpt = connect("chatgpt", path=write(tmp_path, files))
    gpt.sync()
    row = gpt.row("custom_instructions", id="user_custom_instructions")
    assert (row["about_user"], row["response_style"]) == ("I sail.", "Be brief.")
    assert gpt.row("messages", conversation_id="old")["content"] == "I row."
    assert {r["content"]: (r["created_at"], r["updated_at"]) for r in gpt.rows("memories")} == {
        "Keeps bees.": ("2024-05-01T00:00:00.000Z", "2025-06-15T15:06:40.000Z"),
        "Likes tea,\nnot coffee.": (None, None),
    }
    assert values_of(gpt) == {"settings.voice_name": "cove", "settings.training_allowed": "false"}
    assert unrecognised(gpt) == []


def values_of(connection):
    return {row["name"]: row["value"] for row in connection.rows("settings")}


def everything_stored(connection):
    files = [path for path in connection.work_dir.rglob("*") if path.is_file()]
    blobs = connection.blob_server.blobs.values()
    return b"".join([json.dumps(connection.lake).encode(), *blobs, *map(Path.read_bytes, files)])


def test_claude_codes_settings_and_instructions_land_without_tokens(connect, tmp_path):
    settings = {
        "model": "claude-opus-4-1-20250805",
        "env": {"MY_SERVICE": "DECOY", "DISABLE_TELEMETRY": "1"},
        "apiKeyHelper": "echo DECOY",
        "permissions": {
            "allow": ["Bash(make:*)", "Bash(curl -H 'Authorization: Bearer DECOY123')"]
        },
        "hooks": {"Stop": [{"command": "notify DECOY1a2b3c4d5e6f7g8h9i", "env": {"A": "DECOY"}}]},
    }
    files = {
        A: line("1"),
        "settings.json": settings,
        "settings.local.json": '{"token": DECOY',
        "settings.json.bak": settings,
        "other-app/settings.json": {"their": "DECOY"},
        "CLAUDE.md": "Use metric units.",
        "rules/style/go.md": "---\npaths: '*.go'\n---\nNo panics.",
        "agents/critic.md": "---\nname: Critic\n---\nFind faults.",
    }
    home = write(tmp_path / ".claude", files)
    (home / "commands").mkdir()
    (home / "commands/link.md").symlink_to(home / "settings.json")
    claude = connect("claude_code", path=home, keep_sources=True)
    run = claude.sync()
    assert values_of(claude) == {
        "model": "claude-opus-4-1-20250805",
        "env.MY_SERVICE": "[secret]",
        "env.DISABLE_TELEMETRY": "1",
        "apiKeyHelper": "[secret]",
        "permissions.allow": '["Bash(make:*)","Bash(curl -H \'Authorization: Bearer [secret]\')"]',
        "hooks.Stop": '[{"command":"notify [secret]","env":{"A":"[secret]"}}]',
    }
    assert {
        r["path"]: (r["kind"], r["name"], r["content"]) for r in claude.rows("instructions")
    } == {
        "CLAUDE.md": ("instructions", "CLAUDE", "Use metric units."),
        "rules/style/go.md": ("rule", "go", "No panics."),
        "agents/critic.md": ("agent", "Critic", "Find faults."),
    }
    assert [gap["reason"] for gap in claude.gaps] == ["invalid_settings"]
    assert b"DECOY" not in everything_stored(claude) + str(run.skips).encode()

    write(home, {"settings.json": {"model": "other"}, "settings.local.json": "{}"})
    claude.sync()
    assert (values_of(claude), claude.gaps) == ({"model": "other"}, [])


def test_codexs_settings_and_instructions_land_without_tokens(connect, tmp_path):
    config = """
        model_auto_compact_token_limit = 9000
        since = 2026-01-01
        [projects."/srv/a.b"]
        trust_level = "trusted"
        [mcp_servers.docs]
        args = ["--api-key", "DECOY"]
        url = "https://docs.example/mcp?key=DECOY"
        http_headers = { X-Mine = "DECOY" }
        experimental_bearer_token = "DECOY"
    """
    files = {rollout(ONE): meta(ONE), "config.toml": config, "AGENTS.md": "Test first."}
    packed = zip_bytes({f"backup/.codex/{name}": content for name, content in files.items()})
    codex = connect("codex", path=write(tmp_path, {"home.zip": packed}), keep_sources=True)
    codex.sync()
    assert values_of(codex) == {
        "model_auto_compact_token_limit": "9000",
        "since": "2026-01-01",
        'projects."/srv/a.b".trust_level': "trusted",
        "mcp_servers.docs.args": '["--api-key","[secret]"]',
        "mcp_servers.docs.url": "https://docs.example/mcp?key=[secret]",
        "mcp_servers.docs.http_headers.X-Mine": "[secret]",
        "mcp_servers.docs.experimental_bearer_token": "[secret]",
    }
    assert column(codex, "content", "instructions") == {"instructions:AGENTS.md": "Test first."}
    assert b"DECOY" not in everything_stored(codex)
