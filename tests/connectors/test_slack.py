import gzip
import json
import random
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.connectors.slack.values import without_tokens
from tests.connectors.harness import write, zip_bytes
from tests.connectors.planting import Planter, unrecognised
from tests.support import ROOT, shared

FIXTURES = find_bundle("slack").folder / "fixtures"
EXPORT, DUMP = FIXTURES / "export.zip", FIXTURES / "dump"
ARCHIVE, RESUMED = FIXTURES / "before/archive", FIXTURES / "after/archive"
PARENT = "C0GENERAL:1704067199.000200"
LISTS = {"channels.json": [{"id": "C1", "name": "general"}], "users.json": [{"id": "U1"}]}


def said(second, text="hi", **more):
    return {"ts": f"{1704067200 + second}.000100", "user": "U1", "text": text, **more}


def filled(slack):
    return {stream: count for stream, count in slack.counts().items() if count}


def export_files():
    with zipfile.ZipFile(EXPORT) as archive:
        return {
            name.encode("cp437").decode(): archive.read(name)
            for name in archive.namelist()
            if not name.endswith("/")
        }


def changed_archive(folder, source, *statements):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(folder / "slackdump.sqlite")) as db:
        db.executescript(";".join(statements))
    return folder


def test_an_export(connect):
    slack = connect("slack", path=EXPORT)
    run = slack.sync()
    assert filled(slack) == {
        "canvases": 1,
        "channel_memberships": 12,
        "channels": 6,
        "files": 3,
        "message_attachments": 2,
        "messages": 14,
        "reactions": 3,
        "users": 4,
    }
    assert slack.years("messages") == {2023: 3, 2024: 10, 2025: 1}
    assert slack.years("files") == {2024: 1, None: 2}
    parent = slack.row("messages", id=PARENT)
    assert (parent["sent_at"], parent["reaction_count"]) == ("2023-12-31T23:59:59.000200Z", 6)
    assert slack.row("messages", channel_id="C0TOGEI01")["text"] == "釉薬を注文しました"
    assert slack.rows("messages", channel_id="FC:F0CANVAS1:Studio rules")
    assert slack.row("canvases")["message_id"] == "C0GENERAL:1707048000.000100"
    assert "xoxe" not in json.dumps(run.outcome.messages)
    assert slack.findings() == []
    assert slack.sync().records == []
    del slack.lake["messages"]["C0GENERAL:1704074400.000100"]
    assert [total["value"] for total, _ in slack.unmet_totals()] == [9, 3]


def test_unpacked_or_zipped_again_it_gives_the_same_messages(connect, tmp_path):
    files = export_files()
    files["general/attachments/2024-01-01.json"] = files["__uploads/F1/2024-01-02.json"] = [said(1)]
    write(tmp_path / "a", {name.replace(":", "_"): content for name, content in files.items()})
    nested = {f"x/{name}": files[name] for name in reversed(files)} | {"__MACOSX/x/._a.json": "?"}
    write(tmp_path / "b", {"again.zip": zip_bytes(nested)})
    lakes = []
    for path in (EXPORT, tmp_path / "a", tmp_path / "b"):
        slack = connect("slack", path=path)
        slack.sync()
        lakes.append(slack.lake)
        assert slack.gaps == []
    assert lakes[0] == lakes[1] == lakes[2]


def test_a_public_export(connect):
    slack = connect("slack", path=shared("public/slack/zulip"))
    run = slack.sync()
    assert filled(slack) == {"channel_memberships": 7, "channels": 4, "messages": 3}
    assert slack.row("channels", name="random")["created"] == 1433558319
    assert any("public channels only" in line for line in run.progress)


def test_each_team_of_a_grid_has_its_own_general(connect, tmp_path):
    files = {"org_users.json": [{"id": "W1"}], "dms.json": [{"id": "D1"}], "groups.json": "null"}
    files |= {"D1/2024-01-01.json": [said(1)], "mpims.json": []}
    for team in "AB":
        files[f"teams/{team}/channels.json"] = [{"id": f"C{team}", "name": "general"}]
        files[f"teams/{team}/general/2024-01-01.json"] = [said(1, team)]
    for name, content in (("folder", files), ("zip", {"grid.zip": zip_bytes(files)})):
        slack = connect("slack", path=write(tmp_path / name, content))
        slack.sync()
        texts = {row["channel_id"]: row["text"] for row in slack.rows("messages")}
        assert (texts, slack.gaps) == ({"D1": "hi", "CA": "A", "CB": "B"}, [])


def test_an_archive_and_its_resume(connect, tmp_path):
    slack = connect("slack", path=changed_archive(tmp_path / "a", ARCHIVE))
    slack.sync()
    assert filled(slack) == {
        "canvases": 1,
        "channel_memberships": 5,
        "channels": 2,
        "files": 1,
        "workspace": 1,
        "message_attachments": 2,
        "messages": 6,
        "reactions": 3,
        "users": 4,
        "channel_stats": 1,
    }
    assert slack.row("channel_stats")["id"] == "C0GENERAL:2025-02-01"
    changed_archive(tmp_path / "a", RESUMED)
    run = slack.sync()
    assert (run.sent["messages"], run.deleted) == (2, {"reactions": 1})
    assert slack.row("messages", id=PARENT)["text"] == "Kiln is on (edited)"
    assert slack.row("channels", id="C0GENERAL")["name"] == "studio"
    assert slack.findings() == []
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["slackdump.sqlite"]
    packed = zip_bytes({"x.db": (RESUMED / "slackdump.sqlite").read_bytes()})
    backwards = connect("slack", path=write(tmp_path / "b", {"a.zip": packed}))
    backwards.sync()
    backwards.sync(path=ARCHIVE)
    assert backwards.lake == slack.lake


def test_a_new_archive_in_the_place_of_an_old_one_is_read_from_its_start(connect, tmp_path):
    slack = connect("slack", path=changed_archive(tmp_path, ARCHIVE))
    slack.sync()
    changed_archive(
        tmp_path,
        ARCHIVE,
        "UPDATE CHUNK SET UNIX_TS = 5",
        "UPDATE MESSAGE SET LOAD_DTTM = '2025-03-01 10:00:00', DATA = replace(DATA, 'six', 'ten')",
    )
    slack.sync()
    assert slack.rows("messages", text="Cone ten?")


def test_a_resume_does_not_repair_a_channel_that_broke_off(connect, tmp_path):
    broken = "UPDATE CHUNK SET FINAL = 0 WHERE ID = 5"
    bad_row = "UPDATE MESSAGE SET DATA = '{' WHERE TXT = 'Cone six?'"
    slack = connect("slack", path=changed_archive(tmp_path, RESUMED, broken, bad_row))
    slack.sync()
    reasons = {gap["reason"] for gap in slack.gaps}
    assert reasons == {"unfinished_channel", "malformed_message", "missing_replies"}
    changed_archive(tmp_path, RESUMED, broken, "UPDATE SESSION SET MODE = 'archive'")
    slack.sync()
    assert slack.findings() == []


def resumed_again(*chunks):
    """Statements that add a third run, with these chunks of C0GENERAL as (id, type, final)."""
    yield "INSERT INTO SESSION (ID, FINISHED, MODE) VALUES (3, 1, 'resume')"
    for chunk in chunks:
        columns = "ID, TYPE_ID, FINAL, SESSION_ID, CHANNEL_ID"
        yield f"INSERT INTO CHUNK ({columns}) VALUES ({', '.join(map(str, chunk))}, 3, 'C0GENERAL')"


def copied_message(ts, chunk, data="DATA"):
    return (
        "INSERT INTO MESSAGE (ID, CHUNK_ID, LOAD_DTTM, CHANNEL_ID, TS, IDX, DATA) "
        f"SELECT ID, {chunk}, '2025-03-01 10:00:00', CHANNEL_ID, TS, 0, {data} "
        f"FROM MESSAGE WHERE TS = '{ts}' ORDER BY CHUNK_ID DESC LIMIT 1"
    )


def with_stub(folder):
    ts = PARENT.partition(":")[2]
    stub = {"channel": "C0GENERAL", "ts": ts, "thread_ts": ts, "metadata": {"event_type": ""}}
    row = copied_message(ts, 23, f"'{json.dumps(stub)}'")
    return changed_archive(folder, RESUMED, *resumed_again((23, 1, 1)), row)


def test_the_stub_of_a_thread_that_is_gone_blanks_nothing(connect, tmp_path):
    followed, fresh = connect("slack", path=tmp_path), connect("slack", path=tmp_path)
    changed_archive(tmp_path, RESUMED)
    followed.sync()
    with_stub(tmp_path)
    assert followed.sync().records == []
    assert fresh.sync().left_out == {("messages", "stub_of_a_thread_not_found"): 1}
    assert fresh.row("messages", id=PARENT)["text"] == "Kiln is on (edited)"
    assert (fresh.lake, fresh.findings()) == (followed.lake, [])


def test_a_message_that_the_first_release_blanked_comes_back(connect, tmp_path):
    slack = connect("slack", path=with_stub(tmp_path / "archive"))
    old = gzip.decompress((ROOT / "tests/data/slack-1.0.0-index.sqlite.gz").read_bytes())
    write(slack.work_dir, {"index.sqlite": old})
    slack.sync()
    assert slack.row("messages", id=PARENT)["text"] == "Kiln is on (edited)"
    assert (len(slack.rows("messages")), len(slack.rows("reactions", message_id=PARENT))) == (8, 2)


@pytest.mark.parametrize(("finished", "gaps"), [(1, set()), (0, {"unfinished_channel"})])
def test_a_last_page_that_dedupe_removed_is_no_gap(connect, tmp_path, finished, gaps):
    statements = (
        "UPDATE CHUNK SET FINAL = 0 WHERE ID = 5",
        "DELETE FROM CHUNK WHERE ID = 6",
        f"UPDATE SESSION SET FINISHED = {finished} WHERE ID = 1",
    )
    slack = connect("slack", path=changed_archive(tmp_path, RESUMED, *statements))
    slack.sync()
    assert {gap["reason"] for gap in slack.gaps} == gaps


def looked_back_a_week(folder):
    latest = copied_message("1738497600.000100", 23)
    return changed_archive(folder, RESUMED, *resumed_again((23, 0, 1)), latest)


def test_what_a_resume_did_not_look_at_is_a_gap(connect, tmp_path):
    slack = connect("slack", path=looked_back_a_week(tmp_path))
    slack.sync()
    (gap,) = slack.gaps
    assert gap["reason"] == "older_messages_not_rechecked"
    assert "5 message(s) in 1 channel(s)" in gap["message"]
    changed_archive(tmp_path, RESUMED, *resumed_again((23, 0, 1)), "UPDATE SESSION SET MODE = ''")
    slack.sync()
    assert slack.gaps == []


def test_times_in_milliseconds(connect, tmp_path):
    files = {
        "users.json": [{"id": "U1", "updated": 1704067200123}],
        "canvases.json": [{"id": "F1", "created": "1704067200.5", "updated": "1704067201000"}],
    }
    slack = connect("slack", path=write(tmp_path, LISTS | files))
    slack.sync()
    canvas = slack.row("canvases")
    assert slack.row("users")["updated"] == canvas["created"] == 1704067200
    assert canvas["updated_at"] == "2024-01-01T00:00:01Z"


def test_a_forwarded_message_brings_its_files(connect):
    slack = connect("slack", path=shared("failing/slack/file-in-forwarded-message/input"))
    slack.sync()
    assert slack.row("files", name="roof-quote.pdf")["id"] == "F01ROOF"
    assert slack.row("message_attachments", text="the roof quote came")["file_ids"] == ["F01ROOF"]


def test_an_empty_list_is_cut_off_and_the_rest_lands(connect):
    slack = connect("slack", path=shared("failing/slack/empty-users-file/input"))
    assert "users.json: the file is cut off" in slack.sync(fails="cut_off_input").error["message"]
    assert (slack.row("messages")["text"], len(slack.gaps)) == ("hi", 1)


def test_an_empty_archive_is_no_success(connect, tmp_path):
    changed_archive(tmp_path, ARCHIVE, "DELETE FROM MESSAGE", "DELETE FROM CHANNEL")
    connect("slack", path=tmp_path).sync(fails="empty_archive")


def test_a_dump(connect):
    slack = connect("slack", path=DUMP)
    slack.sync()
    assert filled(slack) == {"channels": 1, "message_attachments": 2, "messages": 4, "reactions": 3}
    assert slack.findings() == []


def test_inputs_give_the_same_rows_in_any_order(connect):
    lakes = []
    for seed in (1, 2):
        slack = connect("slack")
        for path in random.Random(seed).sample([EXPORT, DUMP, RESUMED], 3):
            slack.sync(path=path)
        lakes.append(slack.lake)
    assert lakes[0] == lakes[1]
    assert lakes[0]["channels"]["C0GENERAL"]["name"] == "studio"


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_older_export_undoes_nothing(connect, tmp_path, order):
    liked = {"reactions": [{"name": "x", "users": ["U1"], "count": 1}]}
    old = [said(1, **liked), said(2, files=[{"id": "F1", "name": "a.png"}]), said(3)]
    new = [said(1, "edited"), said(2, files=[{"id": "F1", "mode": "hidden_by_limit"}])]
    write(tmp_path / "b", {**LISTS, "general/2024-01-01.json": new, "general/2024-03-01.json": []})
    write(tmp_path / "a", {**LISTS, "general/2024-01-01.json": old})
    slack = connect("slack")
    for name in order:
        slack.sync(path=tmp_path / name)
    assert [row["text"] for row in slack.rows("messages")] == ["edited", "hi", "hi"]
    assert (slack.rows("reactions"), slack.row("files")["name"]) == ([], "a.png")


@pytest.mark.parametrize(
    ("path", "types", "channels", "left_out"),
    [
        (EXPORT, ["im", "mpim"], {"D0ADABO01", "G0MPIM001"}, 12),
        (EXPORT, ["private"], {"G0BOARD01"}, 13),
        (ARCHIVE, ["im"], {"D0ADABO01"}, 5),
        (DUMP, ["public"], set(), 4),
    ],
)
def test_channel_types(connect, path, types, channels, left_out):
    slack = connect("slack", path=path, channel_types=types)
    run = slack.sync()
    for stream in ("messages", "channel_memberships"):
        assert {row["channel_id"] for row in slack.rows(stream)} == channels
    assert (slack.lake["channels"].keys(), slack.rows("canvases")) == (channels, [])
    assert (run.left_out["messages", "channel_type_off"], slack.gaps) == (left_out, [])
    slack.sync(channel_types=["public", "private", "im", "mpim"])
    assert PARENT in slack.lake["messages"]


def test_the_rarer_forms_of_message(connect, tmp_path):
    link = "https://files.example/a.png?t=xoxe-1-2"
    day = [
        said(1, "x" * 300_000 + "\ud83d", subtype="file_share", file={"id": "F1"}),
        said(2, "new", subtype="message_changed", previous={"text": "old"}, editor_id="U1"),
        said(3, "", blocks=[{"type": "section", "text": {"text": "Deployed"}}]),
        said(4, f"<{link}|a>", attachments=[{"image_url": link, "fields": [{"title": "T"}]}]),
        said(5, thread_ts="", latest_reply="0000000000.000000", edited={}, reactions=None),
    ]
    text = json.dumps(day).replace('"1704067205.000100"', "1704067205.000100")
    files = {**LISTS, "general/2024-01-01.json": text.encode("utf-16")}
    slack = connect("slack", path=write(tmp_path, files))
    slack.sync()
    long, edit, bot, quoting, empty = slack.rows("messages")
    assert (len(long["text"]), long["file_ids"]) == (300_001, ["F1"])
    assert (edit["previous_text"], bot["blocks_text"]) == ("old", "Deployed")
    assert quoting["text"] == "<https://files.example/a.png|a>"
    assert slack.row("message_attachments")["image_url"] == "https://files.example/a.png"
    assert (empty["ts"], empty["latest_reply"]) == ("1704067205.000100", None)


@pytest.mark.parametrize("query", ["t=xoxe-1&a=1&b=2", "a=1&t=xoxe-1&b=2", "a=1&b=2&t=xoxp-1"])
def test_only_the_token_leaves_a_url(query):
    assert without_tokens(f"https://x.example/?{query}") == "https://x.example/?a=1&b=2"


def test_missing_replies_are_a_gap_except_at_the_end_of_the_range(connect, tmp_path):
    def thread(second, last):
        return said(second, thread_ts=said(second)["ts"], reply_count=1, latest_reply=last["ts"])

    reply = said(5, thread_ts=said(1)["ts"])
    day = [thread(1, reply), thread(9, said(999))]
    slack = connect("slack", path=write(tmp_path, {**LISTS, "general/2024-01-01.json": day}))
    run = slack.sync()
    assert [gap["locator"] for gap in slack.gaps] == ["thread 1704067201.000100"]
    assert run.left_out == {("messages", "replies_after_the_date_range"): 1}
    write(tmp_path, {"general/2024-01-02.json": [reply]})
    assert (slack.sync().sent, slack.gaps) == ({"messages": 1}, [])


def test_bad_items_and_files_are_reported_and_the_rest_lands(connect, tmp_path):
    days = {
        "general/2024-01-01.json": [said(1), {"text": "secret"}, said(2)],
        "general/2024-01-02.json": json.dumps([said(3), said(4)])[:-9],
        "general/2024-01-03.json": "<html>",
        "general/2024-01-04.json": [said(5)],
    }
    slack = connect("slack", path=write(tmp_path / "x", LISTS | days))
    run = slack.sync(fails="cut_off_input")
    assert len(slack.rows("messages")) == 4
    assert [(gap["reason"], gap["locator"]) for gap in slack.gaps] == [
        ("malformed_message", "x/general/2024-01-01.json, item 2"),
        ("cut_off_input", "x/general/2024-01-02.json"),
        ("invalid_json", "x/general/2024-01-03.json"),
    ]
    assert "secret" not in json.dumps([run.skips, run.error])
    write(tmp_path / "x", {name: [said(4)] for name in days})
    slack.sync()
    assert (len(slack.rows("messages")), slack.gaps) == (5, [])


def test_an_unlisted_folder_is_kept_until_its_list_comes(connect, tmp_path):
    slack = connect("slack", path=write(tmp_path, {"general/2024-01-01.json": [said(1)]}))
    slack.sync()
    assert slack.row("messages")["channel_id"] == "general"
    assert [gap["reason"] for gap in slack.gaps] == ["unlisted_folder"]
    write(tmp_path, LISTS)
    slack.sync()
    assert (slack.row("messages")["channel_id"], slack.gaps) == ("C1", [])


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        ({"channels/general/a.txt": "[2024] hi"}, "wrong_input", "TXT export"),
        ({"users.json.gz": gzip.compress(b'{"t":3,"ts":1}')}, "wrong_input", "slackdump convert"),
        ({"users.json": [{"id": 7}], "log/2024-01-01.json": [1]}, "no_input", "Slack export"),
        ({"a.db": (ARCHIVE / "slackdump.sqlite").read_bytes()[:9000]}, "damaged_archive", "-wal"),
        ({"channels.json": '[{"id"', "a/2024-01-01.json": [said(1)]}, "cut_off_input", "channels"),
        ({"C1.json": '{"channel_id": "C1", "messages": [{"ts'}, "cut_off_input", "item 1"),
        ({"C0GENERAL.json": ""}, "cut_off_input", "C0GENERAL.json"),
    ],
)
def test_wrong_input_names_its_cause(connect, tmp_path, files, code, words):
    slack = connect("slack", path=write(tmp_path, files))
    assert words in slack.sync(fails=code).error["message"]
    assert slack.rows("messages") == []


def test_a_narrowed_or_lost_run_loses_nothing_and_kept_sources_return(connect, tmp_path):
    slack = connect("slack", path=write(tmp_path / "x", export_files()), keep_sources=True)
    scope = [{"name": "messages", "time_range": {"since": "2025-01-01T00:00:00Z"}}]
    assert slack.sync(scope=scope).sent == {"messages": 1}
    slack.sync(lose="everything")
    assert slack.sync().sent["messages"] == 14
    shutil.rmtree(tmp_path / "x")
    assert slack.sync(full=True).sent["messages"] == 14


@pytest.mark.parametrize("folder", ["samples/slack", "public/slack/zulip"])
def test_the_samples_hold_nothing_unrecognised(connect, folder):
    slack = connect("slack", path=shared(folder))
    slack.sync()
    assert slack.rows("messages") and slack.rows("unrecognised") == []


def plant(planter, value, count):
    return planter.in_json(value, count, avoid=lambda path, _: path[-1:] == ("event_payload",))


@pytest.mark.parametrize("packed", [True, False])
def test_a_new_sentence_anywhere_in_an_export_or_a_dump_lands(connect, tmp_path, packed):
    planter = Planter(packed)
    files = export_files() | {"dump/C1.json": (DUMP / "C0GENERAL.json").read_bytes()}
    files["dump/C1.json"] = files["dump/C1.json"].replace(b"C0GENERAL", b"C1")
    for name, content in files.items():
        if name != "integration_logs.json" and "__uploads" not in name and b"{" in content:
            files[name] = plant(planter, json.loads(content), 12)
    files["dump/C1.json"] = json.dumps(files["dump/C1.json"])
    for name in ("bookmarks.json", "general/notes.json"):
        files[name] = [{"note": planter.sentence(name)}]
    path = write(tmp_path, {"a.zip": zip_bytes(files)} if packed else files)
    slack = connect("slack", path=path)
    slack.sync()
    assert planter.lost(slack) == []


def test_a_new_sentence_anywhere_in_an_archive_lands(connect, tmp_path):
    planter = Planter(3)
    changed_archive(
        tmp_path,
        ARCHIVE,
        "DELETE FROM MESSAGE WHERE CHUNK_ID = 5 AND THREAD_TS != ''",
        "DELETE FROM FILE WHERE CHUNK_ID = 11",
        f"CREATE TABLE DRAFT AS SELECT '{planter.sentence('a table')}' AS BODY",
        f"ALTER TABLE CHANNEL ADD NOTE DEFAULT '{planter.sentence('a column')}'",
    )
    with closing(sqlite3.connect(tmp_path / "slackdump.sqlite")) as db, db:
        for table in ("MESSAGE", "CHANNEL", "FILE", "S_USER", "WORKSPACE"):
            for number, data in db.execute(f"SELECT rowid, DATA FROM {table}").fetchall():
                changed = json.dumps(plant(planter, json.loads(data), 4))
                db.execute(f"UPDATE {table} SET DATA = ? WHERE rowid = ?", (changed, number))
    slack = connect("slack", path=tmp_path)
    slack.sync()
    assert planter.lost(slack) == []
    private = connect("slack", path=tmp_path, channel_types=["public"])
    private.sync()
    assert private.row("unrecognised", path="table DRAFT.BODY")["value"] is None


def test_an_unrecognised_part_names_its_message_and_goes_when_that_is_edited(connect, tmp_path):
    poll = {"type": "poll", "question": "Tea or coffee?", "link": "a?t=xoxe-1234567890-1234"}
    day = [said(1, blocks=[poll], subtype="vote", is_new=True), {"text": "No time"}]
    slack = connect("slack", path=write(tmp_path / "x", {**LISTS, "general/2024-01-01.json": day}))
    slack.sync()
    row = slack.row("unrecognised", record_key="C1:1704067201.000100", path="blocks[type=poll]")
    assert (row["file"], row["place"]) == ("x/general/2024-01-01.json", "item 1")
    assert "Tea or coffee?" in row["value"] and "xoxe" not in row["value"]
    assert "No time" in slack.row("unrecognised", path="malformed message")["value"]
    counted = {row["path"] for row in slack.rows("unrecognised", counted_only=True)}
    assert counted == {"[subtype=vote]", "is_new"}
    write(tmp_path / "x", {"general/2024-01-01.json": [said(1)], "general/2024-01-02.json": []})
    slack.sync()
    assert unrecognised(slack) == slack.rows("unrecognised") == []


def test_an_apps_rich_text_lands_where_its_text_is_only_a_notification(connect, tmp_path):
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": "Kiln is hot"}]}
    app = {"bot_id": "B1", "blocks": [{"type": "rich_text", "elements": [section]}]}
    day = [said(1, "New alert", **app), said(2, "_Kiln_ is *hot*", **app)]
    slack = connect("slack", path=write(tmp_path, {**LISTS, "general/2024-01-01.json": day}))
    slack.sync()
    assert [row["blocks_text"] for row in slack.rows("messages")] == ["Kiln is hot", None]


def stand_in(script):
    """Install it beside its script, and give the environment that uses it."""
    program = script.with_name("slackdump")
    source = Path(__file__).with_name("slackdump_stand_in.py").read_text()
    program.write_text(f"#!{sys.executable}\n{source}")
    program.chmod(0o700)
    session = {"SLACK_WORKSPACE": "pottery", "SLACK_TOKEN": "xoxc-good", "SLACK_COOKIE": "c00kie"}
    return {"SLACKDUMP_BIN": str(program), "STAND_IN": str(script), **session}


@pytest.fixture
def live(connect, tmp_path):
    """A connection that runs the stand-in, and the function that directs its next sync."""
    script = tmp_path / "plan.json"
    slack = connect("slack", run_slackdump=True)
    slack.env |= stand_in(script)

    def sync(archive, end=None, token="xoxc-good", **more):
        copy = shutil.copy(archive / "slackdump.sqlite", tmp_path)
        script.write_text(json.dumps({"archive": copy, "end": end, "token": token}))
        run = slack.sync(**more)
        calls = json.loads(script.read_text())["calls"]
        written = [path.read_bytes() for path in slack.work_dir.rglob("*") if path.is_file()]
        everything = str([run.outcome, calls, written])
        assert "xoxc-good" not in everything and "c00kie" not in everything
        return run, calls

    return slack, sync


def test_what_slackdump_saved_lands_when_it_dies(live):
    slack, sync = live
    run, calls = sync(ARCHIVE, "die", fails="tool_failed")
    assert [call[0] for call in calls] == ["workspace", "archive"]
    assert "signal 9" in run.error["message"] and "signing in with ***" in run.outcome.stderr
    assert len(slack.rows("messages")) == 6
    assert {gap["reason"] for gap in slack.gaps} == {"unfinished_archive", "unfinished_channel"}
    _, calls = sync(RESUMED)
    assert [call[0] for call in calls] == ["workspace", "resume", "archive"]
    assert calls[-1][-1] == "D0ADABO01"
    assert (len(slack.rows("messages")), slack.findings()) == (7, [])
    run, calls = sync(RESUMED)
    assert ([call[0] for call in calls], run.records) == (["workspace", "resume"], [])


def test_channels_are_fetched_whole_again_from_time_to_time(live, tmp_path):
    slack, sync = live
    archive = looked_back_a_week(tmp_path / "a")
    with closing(sqlite3.connect(archive / "slackdump.sqlite")) as db, db:
        db.execute("UPDATE SESSION SET CREATED_AT = datetime('now', '-3 days')")
    run, _ = sync(archive)
    assert (run.left_out, slack.gaps) == ({("messages", "changes_await_the_next_recheck"): 5}, [])
    assert [call[0] for call in sync(archive)[1]] == ["workspace", "resume"]
    last = sync(archive, slackdump_recheck_days=2)[1][-1]
    assert (last[0], last[-2:]) == ("archive", ["C0GENERAL", "D0ADABO01"])


def test_slackdump_is_stopped_at_its_limit(live):
    slack, _ = live
    hangs = '#!/bin/sh\n[ "$1" = workspace ] || exec sleep 60\n'
    Path(slack.env["SLACKDUMP_BIN"]).write_text(hangs)
    run = slack.sync(slackdump_minutes=0.002, fails="tool_failed")
    assert "limit of 0.002 minutes" in run.error["message"]


def test_slackdump_that_cannot_start_or_sign_in(live):
    slack, sync = live
    run, calls = sync(ARCHIVE, token="another", fails="sign_in_failed")
    assert (run.error["recovery_hint"], len(calls)) == ("refresh_credentials", 1)
    slack.env["SLACKDUMP_BIN"] += "-absent"
    assert slack.sync(path=DUMP, fails="tool_missing").sent["messages"] == 4
