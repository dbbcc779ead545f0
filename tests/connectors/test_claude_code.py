import gzip
import json
import os
import random
import shutil
from pathlib import Path

import pytest

from pdpp_pipeline.authoring.conformance.bundle import Bundle
from tests.connectors.harness import tar_bytes, write, zip_bytes
from tests.connectors.planting import unrecognised
from tests.support import shared

FIXTURES = Path(__file__).resolve().parents[2] / "connectors/claude_code/fixtures"
MAIN, FORK = "5a89924a-d353-40f0-95b7-bf6ee8e0909b", "d04c0cfb-c765-4dcc-ad1b-445f0fff9c97"
LIVE = "01379a46-a4c3-42a2-81e3-2f3332d98f5e"
A, B = "projects/-app/a.jsonl", "projects/-app/b.jsonl"


def line(uuid, session="a", minute=0, content=None, **more):
    stated = {
        "parentUuid": None,
        "type": "user",
        "uuid": uuid,
        "sessionId": session,
        "cwd": "/app",
        "timestamp": f"2026-01-01T00:{minute:02}:00.000Z",
        "message": {"content": content or f"text {uuid}"},
    }
    return json.dumps(stated | more, ensure_ascii=False).encode() + b"\n"


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def column(connection, field, stream="messages"):
    return {key: row[field] for key, row in connection.lake[stream].items()}


@pytest.fixture
def home(tmp_path):
    return tmp_path / ".claude"


def test_the_sample_home_before_and_after_it_grows(connect, home):
    shutil.copytree(FIXTURES / "before/claude-home", home)
    claude = connect("claude_code", path=home)
    first = claude.sync()
    assert claude.counts() == {
        "sessions": 3,
        "messages": 16,
        "attachments": 2,
        "skills": 1,
        "memory_notes": 1,
        "slash_commands": 2,
        "instructions": 0,
        "settings": 1,
        "unrecognised": 1,  # A line of a new type that holds only an id. It is counted.
    }
    assert claude.years("messages") == {2025: 5, 2026: 11}
    assert column(claude, "message_count", "sessions") == {MAIN: 11, FORK: 2, LIVE: 3}
    assert claude.row("sessions", id=FORK)["started_at"] == "2025-12-31T23:59:10.000Z"
    assert len(claude.rows("messages", is_sidechain=True, agent_id="a1b2c3d")) == 2
    assert claude.row("messages", content="Sort the seed list.\u2028Keep the header\x85row.")
    assert claude.row("messages", content="Cut emoji here: \ufffd")
    assert claude.row("messages", content="[tool_result]")["tool_output"] == "leek\0kale \ufffd"
    call = claude.row("messages", content="[tool_use: Bash]", tool_use_id="toolu_01")
    assert json.loads(call["tool_input"]) == {"command": "cat seeds.csv"}
    assert len(claude.row("messages", id="8bf05d10-ff63-4731-9bc6-602c04550c72")["content"]) == 5965
    assert claude.row("attachments", hook_name="PostToolUse:Bash")["tool_use_id"] == "toolu_01"
    assert claude.row("attachments", event_type="tool_result_file")["content_bytes"] == 15
    assert claude.row("skills")["description"] == "Prints seed labels: two per row"
    assert set(claude.lake["slash_commands"]) == {"commands:garden/plan", "commands:tidy"}
    assert "DECOY" not in str(claude.lake) and "nested copy" not in str(claude.lake)
    assert [(gap["reason"], gap["locator"]) for gap in first.skips] == [
        ("unreadable_line", "line 2")
    ]
    assert sum(n for (_, why), n in first.left_out.items() if why.startswith("line_")) == 6
    assert first.left_out["messages", "half_written_last_line"] == 1
    assert first.left_out["sessions", "transcript_cleaned_up"] == 1

    state, second = claude.state, claude.sync()
    assert (second.records, second.skips, claude.state) == ([], [], state)

    write(home, files_of(FIXTURES / "after/claude-home"))
    assert claude.sync().sent["messages"] == 2
    assert claude.row("messages", content="Crème brûlée added.")
    assert claude.findings() == ["gap: unreadable_line"]


def test_a_healthy_home_has_no_finding(connect):
    claude = connect("claude_code", path=FIXTURES / "healthy/claude-home")
    claude.sync()
    assert claude.findings() == []


@pytest.mark.parametrize(
    ("name", "messages", "sessions", "unreadable"),
    [
        ("claude-code-log/edge_cases.jsonl", 12, 2, 3),
        ("claude-code-log/representative_messages.jsonl", 11, 1, 0),
        ("claude-code-log/session_b.jsonl", 3, 1, 0),
        ("claude-code-log/todowrite_examples.jsonl", 11, 1, 0),
        ("claude-code-transcripts/sample_session.jsonl", 7, 1, 0),
    ],
)
def test_other_peoples_files(connect, name, messages, sessions, unreadable):
    claude = connect("claude_code", path=shared(f"public/claude_code/{name}"))
    sent = claude.sync().sent
    assert (sent["messages"], sent["sessions"], unrecognised(claude)) == (messages, sessions, [])
    assert [gap["reason"] for gap in claude.gaps] == ["unreadable_line"] * unreadable


@pytest.mark.parametrize("part", ["projects", "projects/-home-ada-seed-bank"])
def test_a_part_of_the_home_gives_the_same_ids(connect, part):
    claude = connect("claude_code", path=FIXTURES / "healthy/claude-home" / part)
    claude.sync()
    assert claude.row("sessions", id=MAIN)["project_path"] == "-home-ada-seed-bank"
    assert claude.row("sessions", id=MAIN)["message_count"] == 11
    assert list(claude.lake["memory_notes"]) == ["memory_notes:-home-ada-seed-bank/MEMORY.md"]
    assert f"tool_result_file:-home-ada-seed-bank/{MAIN}/toolu_01.txt" in claude.lake["attachments"]


def test_overlapping_archives_give_the_same_rows_in_either_order(connect, tmp_path):
    old = files_of(FIXTURES / "before/claude-home") | {"commands/tidy.md": "Old."}
    new = files_of(FIXTURES / "after/claude-home")
    nested = tar_bytes({"backup/new.zip": zip_bytes(new, date=(2026, 3, 1, 0, 0, 0))})
    write(tmp_path, {"old.zip": zip_bytes(old), "new.tgz": nested})
    lakes = []
    for order in (("old.zip", "new.tgz"), ("new.tgz", "old.zip")):
        claude = connect("claude_code")
        for name in order:
            claude.sync(path=tmp_path / name)
        lakes.append(claude.lake | {"unrecognised": column(claude, "count", "unrecognised")})
    assert lakes[0] == lakes[1]
    assert len(lakes[0]["messages"]) == 18
    assert lakes[0]["slash_commands"]["commands:tidy"]["content"] == "Tidy the current file.\n"


def test_a_copied_line_belongs_to_the_session_that_ended_first(connect, home):
    write(home, {A: line("1") + line("2", minute=1), B: line("1", "b") + line("3", "b", 5)})
    claude = connect("claude_code", path=home)
    claude.sync()
    assert column(claude, "session_id") == {"1": "a", "2": "a", "3": "b"}
    (home / B).unlink()
    append(home / A, line("4", minute=9))
    claude.sync()
    assert column(claude, "session_id") == {"1": "b", "2": "a", "3": "b", "4": "a"}
    assert column(claude, "message_count", "sessions") == {"a": 2, "b": 2}


def test_a_line_finds_its_session(connect, home):
    files = {
        A: line("early", None) + line("1") + line("2", None) + line("3", "b") + line(None, "b"),
        "projects/-app/agent-old.jsonl": line("4", isSidechain=True, cwd="/elsewhere"),
        "projects/-app/a/subagents/flows/x/agent-1.jsonl": line("5", "other"),
        "projects/-app/a/subagents/flows/x/journal.jsonl": line("not a transcript"),
    }
    claude = connect("claude_code", path=write(home, files))
    claude.sync()
    assert column(claude, "session_id") == {"1": "a", "2": "a", "3": "b", "4": "a", "5": "a"}
    assert claude.row("sessions", id="a")["cwd"] == "/app"
    assert [gap["locator"] for gap in claude.gaps] == ["line 1", "line 5"]
    append(home / A, line("6", None))
    claude.sync()
    assert claude.row("messages", id="6")["session_id"] == "b"


def test_damaged_lines_are_gaps_until_the_file_is_repaired(connect, home):
    damaged = [
        line("cut")[:50] + line("glued"),
        line("one").strip() + line("two"),
        b"\0" * 300 + line("after nuls"),
        b"[1]\n",
        b'{"a":' * 5000 + b"\n",
    ]
    claude = connect("claude_code", path=write(home, {A: b"".join([*damaged, line("last")])}))
    claude.sync()
    assert set(claude.lake["messages"]) == {"glued", "one", "two", "after nuls", "last"}
    assert [gap["locator"] for gap in claude.gaps] == [f"line {n}" for n in range(1, 6)]
    write(home, {A: line("cut") + line("last", content="redacted")})
    assert claude.sync().sent == {"messages": 2, "sessions": 1}
    assert claude.row("messages", id="last")["content"] == "redacted"
    assert (claude.gaps, claude.counts()["messages"]) == ([], 6)


def test_a_flood_of_bad_lines_is_summed_up(connect, home):
    claude = connect("claude_code", path=write(home, {A: line("1") + b"junk\n" * 250}))
    claude.sync()
    assert len(claude.gaps) == 101
    assert "150 more lines" in claude.gaps[-1]["message"]


def test_odd_shapes_still_give_rows(connect, home):
    image = {"type": "image", "source": {"data": "aW1n"}}
    results = [
        {"type": "tool_result", "content": [{"type": "text", "text": "one"}, image]},
        {"type": "tool_result", "content": "two"},
    ]
    queued = {"type": "queued_command", "prompt": "x" * 600}
    lone = line("latin", content=[{"type": "tool_result", "content": "café"}])
    lines = [
        line("text", message="error", cwd=7, isSidechain="no"),
        line("none", message={}, timestamp="2026-02-30T00:00:00.000Z"),
        line("mixed", content=["bare", 3, image], timestamp="2026-01-01T02:00:00+02:00"),
        line("results", content=results),
        lone.decode().encode("cp1252"),
        line("queued", type="attachment", attachment=queued),
    ]
    output = {"projects/-app/a/tool-results/x/shot.gz": gzip.compress(b"any bytes")}
    claude = connect("claude_code", path=write(home, {A: b"".join(lines), **output}))
    run = claude.sync()
    rows = claude.lake["messages"]
    assert (rows["text"]["content"], rows["text"]["is_sidechain"]) == ("error", None)
    assert (rows["none"]["content"], rows["none"]["timestamp"]) == (None, None)
    assert rows["mixed"]["content"] == "bare\n3"
    assert rows["mixed"]["timestamp"] == "2026-01-01T00:00:00.000Z"
    assert (rows["results"]["tool_output"], rows["latin"]["tool_output"]) == ("one\ntwo", "café")
    typed = claude.row("attachments", id="queued")
    assert (len(typed["content_preview"]), len(typed["content"])) == (500, 600)
    assert claude.row("attachments", id="tool_result_file:-app/a/x/shot.gz")["content"] is None
    assert run.left_out["messages", "block_image"] == 2
    assert run.left_out["messages", "unreadable_timestamp"] == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_transcript_saved_on_windows_under_any_name(connect, tmp_path, encoding):
    text = (line("1", content="café") + line("2")).decode().replace("\n", "\r\n")
    write(tmp_path, {"chat.txt": text.encode(encoding)})
    claude = connect("claude_code", path=tmp_path / "chat.txt")
    claude.sync()
    assert (column(claude, "content"), claude.gaps) == ({"1": "café", "2": "text 2"}, [])
    assert claude.row("sessions")["project_path"] == "-app"


def test_reading_in_pieces_through_crashes_equals_reading_at_once(connect, home):
    rng = random.Random(5)
    lines = [line(str(n % 9), rng.choice("ab"), rng.randrange(60), f"é{n}") for n in range(14)]
    whole = b"".join(lines)
    without_line_end = len(b"".join(lines[:3])) - 1
    pieces = connect("claude_code", path=home)
    for cut in sorted([without_line_end, *rng.sample(range(len(lines[0]), len(whole)), 6)]):
        write(home, {A: whole[:cut]})
        pieces.sync(lose=rng.choice([None, None, "cursors", "everything"]))
    write(home, {A: whole})
    pieces.sync()
    at_once = connect("claude_code", path=home)
    at_once.sync()
    assert (pieces.lake, pieces.gaps) == (at_once.lake, [])


def test_a_rewrite_that_keeps_size_and_mtime_is_noticed(connect, home):
    claude = connect("claude_code", path=write(home, {A: line("1", content="aaa")}))
    claude.sync()
    before = (home / A).stat()
    write(home, {A: line("1", content="bbb")})
    os.utime(home / A, ns=(before.st_atime_ns, before.st_mtime_ns))
    claude.sync()
    assert column(claude, "content") == {"1": "bbb"}


def test_rows_and_gaps_survive_a_lost_run_and_the_clean_up(connect, home):
    claude = connect("claude_code", path=write(home, {A: line("1")}))
    claude.sync()
    append(home / A, b"broken\n" + line("2"))
    claude.sync(lose="everything")
    (home / A).unlink()
    assert claude.sync().sent["messages"] == 1
    assert [gap["locator"] for gap in claude.gaps] == ["line 2"]
    full = claude.sync(full=True)
    assert (full.sent, full.deleted) == ({"sessions": 1, "messages": 2}, {})


def test_a_narrow_run_costs_a_later_wide_one_nothing(connect):
    claude = connect("claude_code", path=FIXTURES / "healthy/claude-home")
    year = {"since": "2025-01-01T00:00:00Z", "until": "2026-01-01T00:00:00Z"}
    scope = [
        {"name": "sessions", "resources": [FORK]},
        {"name": "messages", "time_range": year, "fields": ["role"]},
    ]
    assert claude.sync(scope=scope).sent == {"sessions": 1, "messages": 5}
    assert claude.sync().sent["messages"] == 18


def test_authored_files_are_deleted_only_on_request(connect, home, tmp_path):
    skill = write(tmp_path / "elsewhere", {"SKILL.md": "---\r\nname: Tidy\r\n---\r\nBody\r\n"})
    files = {
        A: line("1"),
        "commands/plugins/x.md": "---\ndescription: Use when: asked\n---\nGo.",
        "commands/.hidden.md": "no",
        "projects/-app/memory/deep/note.md": "Note.",
        "plugins/cache/p/commands/theirs.md": "no",
        "skills/own/commands/helper.md": "no",
    }
    write(home, files)
    for name, target in {"one": skill, "two": skill, "dangling": tmp_path / "gone"}.items():
        (home / "skills" / name).symlink_to(target)
    claude = connect("claude_code", path=home)
    claude.sync()
    assert column(claude, "content", "skills") == {"skills:one": "Body\n", "skills:two": "Body\n"}
    described = column(claude, "description", "slash_commands")
    assert described == {"commands:plugins/x": "Use when: asked"}

    (home / "skills/two").unlink()
    shutil.rmtree(home / "projects/-app")
    assert claude.sync().deleted.keys() <= {"unrecognised"}
    assert claude.sync(delete_absent=True).deleted == {"skills": 1, "memory_notes": 1}
    home.rename(tmp_path / "unmounted")
    assert claude.sync(fails="input_missing").deleted == {}


def test_credentials_are_never_read_or_kept(connect, home):
    decoy = line("DECOY")
    names = (
        ".credentials.json",
        ".claude.json",
        "auth.json",
        "projects/-app/a/tool-results/auth.json",
    )
    secrets = dict.fromkeys(names, decoy)
    write(home, {A: line("1"), "backup.zip": zip_bytes(secrets), **secrets})
    (home / B).symlink_to(home / ".credentials.json")
    claude = connect("claude_code", path=home, keep_sources=True)
    claude.sync()
    assert "DECOY" not in str(claude.lake)
    assert list(claude.blob_server.blobs.values()) == [line("1")]
    connect("claude_code", path=home / ".credentials.json").sync(fails="no_input")


def test_wrong_input_is_an_error(connect, tmp_path):
    (tmp_path / "empty").mkdir()
    codex = FIXTURES / "../../codex/fixtures/healthy/codex-home"
    write(tmp_path, {"summary.jsonl": '{"type":"summary","leafUuid":"1"}\n'})
    for path in (tmp_path / "empty", codex, tmp_path / "summary.jsonl"):
        assert connect("claude_code", path=path).sync(fails="no_input").records == []


def test_a_cut_off_archive_fails_the_run_and_the_rest_lands(connect, home):
    packed = zip_bytes({B: line("2", "b")})
    claude = connect("claude_code", path=write(home, {A: line("1"), "old.zip": packed[:-30]}))
    assert "old.zip" in claude.sync(fails="cut_off_input").error["message"]
    assert (list(claude.lake["messages"]), len(claude.gaps)) == (["1"], 1)
    write(home, {"old.zip": packed})
    claude.sync()
    assert (list(claude.lake["messages"]), claude.gaps) == (["1", "2"], [])


def test_a_kept_log_costs_its_new_lines_and_serves_a_better_connector(connect, home, tmp_path):
    claude = connect("claude_code", path=write(home, {A: line("1")}))
    claude.sync()
    append(home / A, line("2")[:40])
    claude.sync(keep_sources=True)
    append(home / A, line("2")[40:] + line("3"))
    claude.sync()
    parts = [line("1"), line("2") + line("3")]
    assert list(claude.blob_server.blobs.values()) == parts
    claude.blob_server.blobs.clear()
    claude.sync(full=True)
    assert list(claude.blob_server.blobs.values()) == parts

    (home / A).unlink()
    improved = {
        "manifest.json": claude.bundle.manifest | {"version": "99"},
        "run.py": "from pathlib import Path\n"
        "from pdpp_pipeline.connectors import kit\n"
        "from pdpp_pipeline.connectors.claude_code import collect, transcripts\n"
        "transcripts.utc_time = lambda text: '2030-01-01T00:00:00.000Z'\n"
        "kit.main(collect.collect, Path('manifest.json'))",
    }
    command = {"command": ["{python}", "run.py"]}
    folder = write(tmp_path / "improved", improved)
    claude._as_written = Bundle(folder, claude.bundle.manifest | command)
    claude.sync()
    assert claude.years("messages") == {2030: 3}
    claude.blob_server.blobs.clear()
    assert claude.sync().records == []
    claude.sync(full=True, fails="blob_missing")
