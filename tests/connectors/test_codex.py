import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from tests.connectors.harness import write, zip_bytes
from tests.connectors.test_claude_code import append, column, files_of
from tests.support import shared

FIXTURES = Path(__file__).resolve().parents[2] / "connectors/codex/fixtures"
ONE, TWO = (f"{digit * 8}-0000-7000-8000-000000000000" for digit in "12")


def rollout(thread, folder="sessions/2026/01/01"):
    return f"{folder}/rollout-2026-01-01T00-00-00-{thread}.jsonl"


def line(payload, kind="response_item", **more):
    stated = {"timestamp": "2026-01-01T00:00:00.000Z", "type": kind, "payload": payload}
    return json.dumps(stated | more).encode() + b"\n"


def meta(thread, day=1, **more):
    began = f"2026-01-{day:02}T00:00:00Z"
    return line({"id": thread, "timestamp": began, "cwd": "/app", **more}, "session_meta")


def message(text, **more):
    return line({"type": "message", "role": "user", "content": [{"text": text}]}, **more)


def call(call_id):
    return line({"type": "function_call", "name": "run", "arguments": "{}", "call_id": call_id})


def output(call_id, value):
    return line({"type": "function_call_output", "call_id": call_id, "output": value})


def open_database(path, *threads):
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("CREATE TABLE threads (id, created_at, title)")
    db.executemany("INSERT INTO threads VALUES (?, 1767225600, ?)", threads)
    return closing(db)


@pytest.fixture
def home(tmp_path):
    return tmp_path / ".codex"


def test_the_sample_home_before_and_after_it_grows(connect, home):
    shutil.copytree(FIXTURES / "before/codex-home", home)
    codex = connect("codex", path=home)
    first = codex.sync()
    assert codex.counts() == {
        "sessions": 8,
        "messages": 20,
        "function_calls": 6,
        "rules": 2,
        "prompts": 1,
        "skills": 1,
        "instructions": 0,
        "settings": 0,
        "unrecognised": 0,
    }
    assert codex.years("messages") == {2025: 3, 2026: 15, None: 2}
    assert codex.years("function_calls") == {2026: 5, None: 1}
    shown = ("title", "archived", "message_count", "function_call_count")
    assert {row["id"][:8]: tuple(map(row.get, shown)) for row in codex.rows("sessions")} == {
        "228c70bf": (None, None, 2, 1),
        "019b76da": ("Bell weights", False, 4, 3),
        "019ba722": ("Bell weights, reversed", False, 5, 0),
        "019c186e": ("Rope prices", True, 2, 1),
        "019cb2ec": (None, None, 1, 1),
        "019d57b8": ("Thread with no rollout file", False, None, None),
        "019eb0c2": ("Ringing rota", False, 2, 0),
        "01a05c32": ("Methods", False, 4, 0),
    }
    reverted = codex.row("messages", id="01a05c3b-8640-76f9-80da-a5502d9efb31:2")
    assert (reverted["content"], reverted["session_id"][:8]) == ("An easier one.", "01a05c32")
    calls = codex.lake["function_calls"]
    assert (calls["call_l1"]["name"], calls["call_l1"]["output_preview"]) == ("local_shell", "11")
    assert calls["call_a2"]["output_preview"] == "8 bells.txt"
    assert calls["call_a3"]["arguments"].startswith("*** Begin Patch")
    assert calls["019c186e-2e80-7666-9a3e-630bd20fdec7:4:output"]["name"] is None
    assert calls["call_v1"]["output_preview"] is None
    assert list(codex.lake["rules"]) == ["rules:default:0", "rules:default:1"]
    assert [*codex.lake["prompts"], *codex.lake["skills"]] == [
        "prompts:review.md",
        "skills:peal-log",
    ]
    assert "DECOY" not in str(codex.lake)
    assert first.left_out["function_calls", "item_web_search_call"] == 1
    assert first.left_out["messages", "half_written_last_line"] == 1

    state, second = codex.state, codex.sync()
    assert (second.records, second.skips, codex.state) == ([], [], state)
    assert files_of(home) == files_of(FIXTURES / "before/codex-home")

    shutil.copytree(FIXTURES / "after/codex-home/sessions", home / "sessions", dirs_exist_ok=True)
    assert codex.sync().sent == {"sessions": 1, "messages": 1, "function_calls": 1}
    assert codex.row("function_calls", id="call_v1")["output_preview"] == "all eight in tune"
    assert codex.findings() == ["gap: unreadable_line"]


def test_a_healthy_home_has_no_finding(connect):
    codex = connect("codex", path=FIXTURES / "healthy/codex-home")
    codex.sync()
    assert codex.findings() == []


def test_another_projects_rollout(connect):
    codex = connect("codex", path=shared("public/codex/agentsview/rollout-blockquotes.jsonl"))
    assert codex.sync().sent == {"sessions": 1, "messages": 2}


def test_overlapping_archives_give_the_same_rows_in_either_order(connect, tmp_path):
    for name in ("before", "after"):
        write(tmp_path, {f"{name}.zip": zip_bytes(files_of(FIXTURES / name))})
    lakes = []
    for order in (("before", "after"), ("after", "before")):
        codex = connect("codex")
        for name in order:
            assert codex.sync(path=tmp_path / f"{name}.zip").deleted == {}
        lakes.append(codex.lake)
    assert lakes[0] == lakes[1]
    assert (len(lakes[0]["messages"]), len(lakes[0]["sessions"])) == (21, 8)


def test_a_rollout_is_followed_through_archiving_compression_and_resuming(connect, home):
    content = meta(ONE) + message("a") + call("c")
    codex = connect("codex", path=write(home, {rollout(ONE): content}), keep_sources=True)
    codex.sync()
    (home / rollout(ONE)).unlink()
    archived = rollout(ONE, "archived_sessions")
    write(home, {f"{archived}.zst": zstandard.compress(content, 1)})
    assert codex.sync().records == []
    write(home, {archived: content + output("c", "done"), f"{archived}.zst": b"\x28\xb5\x2f\xfd"})
    assert codex.sync().sent == {"function_calls": 1}
    assert list(codex.blob_server.blobs.values()) == [content, output("c", "done")]
    shutil.rmtree(home)
    codex.sync(fails="input_missing")
    codex.sync(full=True)
    assert column(codex, "output_preview", "function_calls") == {"c": "done"}


def test_a_cut_off_compressed_rollout_fails_the_run(connect, home):
    packed = zstandard.compress(meta(TWO) + message("b"))[:-8]
    write(home, {rollout(ONE): meta(ONE) + message("a"), f"{rollout(TWO)}.zst": packed})
    codex = connect("codex", path=home)
    assert TWO in codex.sync(fails="cut_off_input").error["message"]
    assert list(codex.lake["messages"]) == [f"{ONE}:2"]


def test_a_rewritten_rollout_gives_new_keys_and_an_older_copy_does_not(connect, home):
    old = meta(ONE) + line({}, "turn_context") + message("a") + call("shared") + call("gone")
    write(home, {rollout(ONE): old, rollout(TWO): meta(TWO, 2) + meta(ONE) + call("shared")})
    codex = connect("codex", path=home)
    codex.sync()
    assert column(codex, "session_id", "function_calls") == {"shared": ONE, "gone": ONE}
    write(home, {rollout(ONE): meta(ONE) + message("a")})
    assert codex.sync().deleted == {"messages": 1}
    assert column(codex, "content") == {f"{ONE}:2": "a"}
    assert column(codex, "session_id", "function_calls") == {"shared": ONE, "gone": ONE}
    write(home, {rollout(ONE, "z-backup"): old})
    os.utime(home / rollout(ONE, "z-backup"), (1e9, 1e9))
    run = codex.sync()
    assert (run.records, run.left_out["messages", "older_copy_that_differs"]) == ([], 1)


def test_calls_and_outputs_meet_however_the_file_is_cut(connect, home):
    lines = [
        meta(ONE),
        output("late", {"ok": True}),
        call("twice"),
        b"\n",
        call(None),
        output("twice", [{"type": "input_image", "image_url": "data:"}, {"text": "1"}]),
        call("late"),
        call("twice"),
        output("twice", "2"),
        output("lost", "x" * 9000),
    ]
    whole, rng = b"".join(lines), random.Random(3)
    pieces, at_once = connect("codex", path=home), connect("codex", path=home)
    for count in (2, 3, 6, 7, 9):
        write(home, {rollout(ONE): whole[: len(b"".join(lines[:count])) + rng.randrange(-1, 30)]})
        pieces.sync(lose="cursors" if count == 7 else None)
    write(home, {rollout(ONE): whole})
    pieces.sync()
    assert at_once.sync().left_out["function_calls", "repeated_call_id"] == 1
    assert pieces.lake == at_once.lake
    assert column(at_once, "output_preview", "function_calls") == {
        "late": '{"ok":true}',
        "twice": "[image]\n1\n2",
        f"{ONE}:4": None,
        f"{ONE}:9:output": "x" * 9000,
    }


def test_a_live_database_is_read_with_its_wal_and_the_columns_it_has(connect, home, tmp_path):
    write(home, {rollout(ONE): meta(ONE) + message("a")})
    codex = connect("codex", path=home)
    with (
        open_database(home / "state_9.sqlite", (TWO, "superseded")),
        open_database(home / "state_10.sqlite", (ONE, "First")) as db,
    ):
        codex.sync()
        assert column(codex, "title", "sessions") == {ONE: "First"}
        db.execute("UPDATE threads SET title = 'Renamed'")
        assert codex.sync().sent == {"sessions": 1}
        write(tmp_path, {"live.zip": zip_bytes(dict(reversed(files_of(home).items())))})
    row = codex.row("sessions")
    assert (row["title"], row["cwd"], row["archived"]) == ("Renamed", "/app", None)
    zipped = connect("codex", path=tmp_path / "live.zip")
    zipped.sync()
    assert zipped.lake == codex.lake


def test_a_damaged_database_fails_the_run_and_the_rollouts_land(connect, home):
    write(home, {rollout(ONE): meta(ONE) + message("a"), "state_5.sqlite": b"junk" * 300})
    codex = connect("codex", path=home)
    assert codex.sync(fails="damaged_database").sent == {"sessions": 1, "messages": 1}
    (home / "state_5.sqlite").unlink()
    with open_database(home / "state_5.sqlite", (ONE, "Back")):
        codex.sync()
    assert (codex.row("sessions")["title"], codex.gaps) == ("Back", [])


def test_files_that_lost_their_header_or_name_overwrite_no_other(connect, home):
    files = {
        rollout(ONE): meta(ONE) + message("parent"),
        rollout(TWO): b'{"timestamp":\n' + meta(ONE) + message("fork"),
        "sessions/renamed.jsonl": meta(ONE, 3, history_base={"thread_id": ONE}) + message("revert"),
        "sessions/headless.jsonl": message("whose?"),
        "sessions/rollout-2025-04-20-first.json": {"session": {}, "items": []},
    }
    codex = connect("codex", path=write(home, files))
    codex.sync()
    owners = {row["content"]: row["session_id"] for row in codex.rows("messages")}
    assert owners == {"parent": ONE, "fork": TWO, "revert": ONE}
    reasons = {gap["reason"] for gap in codex.gaps}
    assert reasons == {"unreadable_line", "rollout_without_session", "unread_format"}


def test_a_hole_in_the_ordinals_is_a_gap_and_a_duplicate_is_not(connect, home):
    content = meta(ONE) + b"".join(message("a", ordinal=n) for n in (1, 2, 2, 3, 3, 5))
    codex = connect("codex", path=write(home, {rollout(ONE): content}))
    assert codex.sync().skips == []
    append(home / rollout(ONE), message("b", ordinal=8))
    (gap,) = codex.sync().skips
    assert (gap["reason"], gap["locator"]) == ("missing_lines", "line 8")
    assert codex.counts()["messages"] == 7


def test_delete_absent_drops_authored_files_and_never_rollouts(connect, home):
    files = {
        rollout(ONE): meta(ONE) + message("a"),
        "rules/r.rules": "one\n  # comment\ntwo\nthree",
        "prompts/p.md": "Prompt.",
        "skills.backup/old/SKILL.md": "no",
        "worktrees/repo/prompts/theirs.md": "no",
        "auth.json": "DECOY",
        "config.toml": "DECOY",
    }
    codex = connect("codex", path=write(home, files), keep_sources=True)
    assert codex.sync().sent == {"sessions": 1, "messages": 1, "rules": 3, "prompts": 1}
    assert b"DECOY" not in b"".join(codex.blob_server.blobs.values())
    write(home, {"rules/r.rules": "two\n"})
    shutil.rmtree(home / "prompts")
    shutil.rmtree(home / "sessions")
    assert codex.sync().deleted == {"rules": 2}
    assert codex.sync(delete_absent=True).deleted == {"prompts": 1}
    assert column(codex, "rule_text", "rules") == {"rules:r:0": "two"}
    assert codex.sync(full=True).sent == {"sessions": 1, "messages": 1, "rules": 1}


def test_another_tools_files_are_refused(connect, tmp_path):
    write(tmp_path, {"app.jsonl": '{"id":"7","timestamp":"2026-01-01T00:00:00Z"}\n'})
    for path in (FIXTURES / "../../claude_code/fixtures/healthy/claude-home", tmp_path):
        assert connect("codex", path=path).sync(fails="no_input").records == []
