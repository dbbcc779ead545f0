"""Connectors that misbehave, as real processes."""

import hashlib
import json
import os
import signal
import sys
import threading

import psutil
import pytest

from pdpp_pipeline.errors import BusyError, UsageError
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.replay import replay_run
from pdpp_pipeline.store.traces.store import Trace
from tests.support import done, eventually, record, state, stream, whole_run, wire


def is_gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_start_asks_for_all_streams_and_then_resumes(bench):
    source = bench.add(stream(), stream("other"), values={"colour": "red"})
    cursor = {"page": 2**70, "name": "lone \ud83d"}
    source.send(state(cursor))
    source.send()
    source.send(full=True)
    first, second, third = source.starts
    assert first["type"] == "START"
    assert first["scope"] == {"streams": [{"name": "items"}, {"name": "other"}]}
    assert first["connector_options"] == {"colour": "red"}
    assert (first["collection_mode"], first["state"]) == ("full_refresh", None)
    assert (second["collection_mode"], second["state"]) == ("incremental", {"items": cursor})
    assert (third["collection_mode"], third["state"]) == ("full_refresh", None)


GOOD = wire(record("a"), state(1))
BAD_RUNS = {
    "crash in mid-line": (GOOD + b'{"type":"RECORD","stream":"it', 9, "cut_off", ["a"]),
    "invalid JSON": (GOOD + wire(b"{nope}\n", record("b"), done(2)), 0, None, ["a", "b"]),
    "invalid UTF-8": (GOOD + wire(b'"\xff"\n', record("b"), done(2)), 0, None, ["a", "b"]),
    "wrong count": (GOOD + wire(done(5)), 0, "wrong_record_count", ["a"]),
    "output after DONE": (GOOD + wire(done(1), record("b")), 0, "output_after_done", ["a", "b"]),
    "no DONE": (GOOD, 0, "no_done", ["a"]),
    "wrong exit": (GOOD + wire(done(1)), 3, "wrong_exit_status", ["a"]),
}


@pytest.mark.parametrize("case", BAD_RUNS)
def test_a_bad_run_keeps_its_records_moves_no_cursor_and_replays_alike(bench, case):
    output, exit_code, code, keys = BAD_RUNS[case]
    source = bench.add()
    result = source.plays(output, exit_code).sync()
    assert result.status == "failed"
    assert code in (None, result.error.code)
    assert (source.keys(), source.cursors(), result.state_committed) == (keys, {}, [])
    trace = Trace(bench.home, result.run_id)
    assert trace.path.read_bytes() == output
    replayed = replay_run(trace)
    assert (replayed.error, replayed.streams) == (result.error, result.streams)


def test_a_fault_shows_200_characters_on_each_side(bench):
    line = json.dumps(record("a", text="é" * 300 + "@" + "ü" * 300), ensure_ascii=False).encode()
    result = bench.add().plays(wire(line.replace(b"@", b"\xff") + b"\n", done(1))).sync()
    error = result.document(Trace(bench.home, result.run_id).chunks)["error"]
    assert (error["line"], error["byte_offset"]) == (1, line.index(b"@"))
    assert (error["before"], error["after"]) == ("é" * 200, "\ufffd" + "ü" * 199)


def test_only_a_newline_ends_a_line(bench):
    text = "a\u2028b\u2029c\u0085d\fe\x00"
    source = bench.add()
    line = json.dumps(record("a", text=text), ensure_ascii=False).encode() + b"\n"
    assert source.plays(wire(line, done(1))).sync().status == "succeeded"
    assert source.rows("text") == [{"text": text}]


def test_a_20_mb_line_lands_and_can_be_updated(bench):
    source = bench.add()
    for letter in "xy":
        assert source.send(record("a", text=letter * 20_000_000)).status == "succeeded"
    assert source.rows("length(text) AS n, text[1] AS c") == [{"n": 20_000_000, "c": "y"}]


def test_a_line_without_end_is_stopped_at_the_limit(bench):
    source = bench.add(max_line_bytes=1000)
    result = source.script("start(); send(record('a'))\nwhile True: send(b'x' * 4096)").sync()
    assert (result.error.code, result.error.line, source.keys()) == ("line_too_long", 2, ["a"])


def test_a_connector_is_stopped_at_100_unreadable_lines(bench):
    result = bench.add().script("start(); send(b'noise\\n' * 100); time.sleep(600)").sync()
    assert (result.status, result.error.kind, result.error.line) == ("failed", "unreadable", 1)


def test_a_flood_on_stderr_before_a_large_start_is_read(bench):
    source = bench.add()
    source.send(state("x" * 3_000_000))
    result = source.script("""
        sys.stderr.write("noise\\n" * 4_000_000 + "the cause")
        send(record(str(len(start()["state"]["items"]))), done(1))
    """).sync()
    assert (result.status, source.keys()) == ("succeeded", ["3000000"])
    stderr = Trace(bench.home, result.run_id).stderr.read_bytes()
    assert stderr.endswith(b"the cause")
    assert b"pdpp left out" in stderr


@pytest.mark.parametrize("on_sigterm", ["SIG_DFL", "SIG_IGN"])
def test_a_hung_connector_is_ended(bench, on_sigterm):
    source = bench.add(idle_timeout=2)
    result = source.script(f"""
        signal.signal(signal.SIGTERM, signal.{on_sigterm})
        open("pid", "w").write(str(os.getpid()))
        start(); send(record("a"), state(1), b'{{"type":'); time.sleep(600)
    """).sync()
    assert (result.status, source.keys(), source.cursors()) == ("failed", ["a"], {})
    assert "silent for 2 seconds" in result.error.message
    assert is_gone(source.folder / "pid")


def test_a_chatty_connector_is_ended_at_the_limit_of_a_run(bench):
    source = bench.add(run_timeout=0.5)
    script = "start()\nwhile True: send({'type': 'PROGRESS'}); time.sleep(0.02)"
    assert "run_timeout" in source.script(script).sync().error.message


@pytest.mark.parametrize("escapes", [False, True])
def test_a_grandchild_that_holds_the_pipe_does_not_hold_the_run(bench, escapes):
    source = bench.add()
    result = source.script(f"""
        child = subprocess.Popen(["sleep", "600"], start_new_session={escapes})
        open("pid", "w").write(str(child.pid))
        start(); send(record("a"), state(1), done(1))
    """).sync()
    if escapes:
        os.kill(int((source.folder / "pid").read_text()), signal.SIGKILL)
    assert (result.status, source.cursors()) == ("succeeded", {"items": 1})
    eventually(lambda: is_gone(source.folder / "pid"))


@pytest.mark.parametrize("ending", [b"\n", b""])
def test_stdin_stays_open_until_the_trace_is_on_disk(bench, ending):
    source = bench.add(env={"TRACES": str(bench.home.traces)})
    result = source.script(f"""
        run_id = start()["run_id"]
        send(record("a"), json.dumps(done(1)).encode() + {ending!r})
        sys.stdin.read()
        sys.exit("DONE" not in open(os.environ["TRACES"] + "/" + run_id + ".jsonl").read())
    """).sync()
    assert result.status == "succeeded"


def test_ctrl_c_lands_what_was_sent_and_commits_nothing(bench):
    class Interrupts(Observer):
        def progress(self, batch, report):
            if report.cursors and batch.messages:
                os.kill(os.getpid(), signal.SIGINT)

    source = bench.add()
    result = source.script("start(); send(record('a'), state(1)); time.sleep(600)").sync(
        Interrupts()
    )
    assert (result.status, source.keys(), source.cursors()) == ("cancelled", ["a"], {})


def test_one_run_at_a_time_while_readers_go_on_reading(bench):
    source = bench.add()
    source.send(record("a"))
    source.script("""
        start(); send(record("b"))
        while not os.path.exists("go"): time.sleep(0.02)
        send(done(1))
    """)
    first = threading.Thread(target=source.sync)
    first.start()
    try:
        eventually(lambda: len(source.starts) == 2)
        with pytest.raises(BusyError):
            source.sync()
        assert (source.keys(), source.failing()) == (["a"], ["fields_populated"])
    finally:
        (source.folder / "go").touch()
        first.join()
    assert source.keys() == ["a", "b"]


def test_the_environment_is_an_allow_list(bench, monkeypatch):
    for name in ("DECLARED", "PRIVATE"):
        monkeypatch.setenv(name, "ours")
    top = {"runtime_requirements": {"environment_variables": ["DECLARED"]}}
    source = bench.add(top=top, env={"GIVEN": "yes"}, timezone="Asia/Tokyo")
    source.script("start(); json.dump(dict(os.environ), open('env', 'w')); send(done(0))").sync()
    env = json.loads((source.folder / "env").read_text())
    assert (env["DECLARED"], env["GIVEN"], env["TZ"]) == ("ours", "yes", "Asia/Tokyo")
    assert "PRIVATE" not in env


def tool(**detect):
    found = {"name": "dumper", "install_hint": "brew install dumper"}
    return {"external_tools": [found | ({"detect": detect} if detect else {})]}


@pytest.mark.parametrize(
    ("requirements", "settings", "cause"),
    [
        ({"bindings": {"telepathy": {"required": True}}}, {}, "binding 'telepathy'"),
        (tool(), {}, "not on the PATH. brew install dumper"),
        (tool(executable=sys.executable, args=["-c", "exit(4)"]), {}, "status 4. brew install"),
        ({}, {"command": ["no-such-program"]}, "missing or not executable"),
        ({}, {"options": {"days": "many"}}, "option days"),
        ({}, {"options": {"dais": 1}}, "Did you mean days"),
        ({}, {"from_env": {"TOKEN": "NOT_SET"}}, "NOT_SET, which is not set"),
    ],
)
def test_what_can_be_known_beforehand_starts_nothing(bench, requirements, settings, cause):
    options = {"type": "object", "properties": {"days": {"type": "integer"}}}
    source = bench.add(top={"runtime_requirements": requirements, "options_schema": options})
    source.configure(**settings)
    with pytest.raises(UsageError, match=cause):
        source.send()
    assert (source.starts, list(bench.home.traces.iterdir())) == ([], [])


def test_blobs_are_stored_by_hash_for_this_run_s_token_alone(bench):
    source = bench.add()
    source.script("""
        import http.client
        start()
        def call(method, path, token, body=None):
            client = http.client.HTTPConnection(os.environ["PDPP_RS_URL"].removeprefix("http://"))
            client.request(method, path, body, {"Authorization": "Bearer " + token})
            reply = client.getresponse()
            return reply.status, reply.read().decode()
        path = "/v1/blobs?stream=items&record_key=a&mime_type=a/b"
        token = os.environ["PDPP_OWNER_TOKEN"]
        stored = json.loads(call("POST", path, token, iter([b"hel", b"lo"]))[1])
        fetched = call("GET", "/v1/blobs/" + stored["blob_id"], token)
        replies = [stored, fetched, call("POST", path, "x", b"no")[0]]
        send(record("a", text=json.dumps(replies)), done(1))
    """).sync()
    digest = hashlib.sha256(b"hello").hexdigest()
    stored, fetched, refused = json.loads(source.rows()[0]["text"])
    assert (stored["sha256"], stored["size_bytes"], stored["mime_type"]) == (digest, 5, "a/b")
    assert (fetched, refused) == ([200, "hello"], 401)
    assert (bench.home.blobs / digest[:2] / digest).read_bytes() == b"hello"


def test_gaps_are_handed_back_in_start_and_by_the_page(bench):
    source = bench.add()
    gaps = [
        {"type": "DETAIL_GAP", "stream": "items", "record_key": key, "detail_locator": {"at": key}}
        for key in "abc"
    ]
    assert source.send(*gaps, state(1)).status == "partial"
    result = source.script("""
        start()
        while True:
            send({"type": "DETAIL_GAPS_PAGE_REQUEST", "request_id": "r", "max_bytes": 1})
            page = hear()["detail_gaps"]
            if not page:
                break
            assert len(page) == 1
            kind = "ATTEMPTED" if page[0]["record_key"] == "b" else "RECOVERED"
            send({"type": "DETAIL_GAP_" + kind, "gap_id": page[0]["gap_id"], "stream": "items"})
        send(done(0))
    """).sync()
    assert result.status == "succeeded"
    assert [g["detail_locator"] for g in source.starts[1]["detail_gaps"]] == [
        {"at": k} for k in "abc"
    ]
    assert [(stored.gap.record_key, stored.tries) for stored in source.gaps()] == [("b", 2)]


def test_assistance_is_shown_to_the_owner(bench, capsys):
    ask = {"type": "ASSISTANCE", "assistance_request_id": "1", "message": "Tap \x1b[31mYes"}
    assert bench.add().plays(whole_run(ask)).sync().status == "succeeded"
    assert "Tap \\x1b[31mYes" in capsys.readouterr().err
