"""Prompts, secrets, notices, and what may start a connector while nobody watches."""

import json
import os
import pty
import random
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import keyring
import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.declared import signs_in_with_password
from pdpp_pipeline.protocol.manifest import manifest_from
from pdpp_pipeline.runs.actions import resume
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.runs.notices import report_problems
from pdpp_pipeline.runs.process.control import waiting_prompt
from pdpp_pipeline.runs.process.masking import Masker, Secrets
from pdpp_pipeline.runs.schedule import jitter_seconds, ticks
from pdpp_pipeline.runs.unattended import due_run, problems_to_report, refusal_of_tick
from tests.support import eventually, manifest, progress, record, state, stream, wire

SECRET = 'tok/"é"-8f3a91c27b'
SECRET_TEXT = {"type": "string", "format": "password"}
TOKEN = {"credentials_schema": {"properties": {"TOKEN": SECRET_TEXT}}}
PASSWORD = {"credentials_schema": {"properties": {"BANK_PASSWORD": SECRET_TEXT}}}
ASKS = """
    start()
    schema = {"properties": {"code": {"type": "string"}}, "required": ["code"]}
    send({"type": "INTERACTION", "request_id": "r1", "kind": "otp", "message": "Your code?",
          "schema": schema, "timeout_seconds": SECONDS})
    reply = hear()
    code = reply.get("data", {}).get("code", "")
    print("got", code, file=sys.stderr)
    send({"type": "PROGRESS", "message": "got " + code}, record(reply["status"], text=code[::-1]))
    send(done(1) if code else done(1, "failed"))
    sys.exit(not code)
"""


@pytest.fixture
def notices(bench):
    """A service that apprise can reach, and the notices that it got."""
    received = []

    class Inbox(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Inbox) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        bench.home.config.write_text(f'notify = ["json://127.0.0.1:{server.server_address[1]}/"]\n')
        yield received
        server.shutdown()


def test_a_prompt_waits_tells_the_owner_and_is_answered_from_another_process(bench, notices):
    source = bench.add(idle_timeout=2).script(ASKS.replace("SECONDS", "600"))
    bench.pdpp("answer", "c", status=2)
    run = threading.Thread(target=source.sync)
    run.start()
    eventually(lambda: waiting_prompt(bench.home, "c") and notices)
    assert "pdpp answer c" in notices[0]["message"]
    assert bench.pdpp("status", "--json")[0]["state"] == "waiting"
    bench.pdpp("answer", "c", stdin="493817\n")
    run.join()
    assert source.rows("id, text") == [{"id": "success", "text": "718394"}]
    assert bench.files_with("493817") == []


@pytest.mark.system
def test_a_prompt_is_asked_on_the_terminal_without_echo(bench):
    source = bench.add().script(ASKS.replace("SECONDS", "600"))
    ours, theirs = pty.openpty()
    process = bench.start("sync", "--json", stdin=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    while b"code (not shown)" not in screen:
        screen += os.read(ours, 4096)
    os.write(ours, b"493817\n")
    with pytest.raises(OSError, match="Input/output"):  # The terminal closes with the process.
        while chunk := os.read(ours, 4096):
            screen += chunk
        raise OSError("Input/output ended")
    assert json.loads(process.communicate()[0])[0]["status"] == "succeeded"
    assert (source.keys(), b"493817" in screen) == (["success"], False)


def test_with_no_answer_the_connector_gets_timeout_and_the_schedule_pauses(bench):
    source = bench.add().script(ASKS.replace("SECONDS", "0.1"))
    result = source.sync()
    assert source.keys() == ["timeout"]
    assert "It asked for code and got no answer" in result.error.message
    assert "paused" in refusal_of_tick(source.connection, bench.now + timedelta(days=9))
    resume(source.connection)
    assert refusal_of_tick(source.connection, bench.now) is None


def test_a_secret_that_is_echoed_everywhere_reaches_no_byte_of_the_home(bench):
    options = {"options_schema": {"properties": {"pin": {"type": "string", "writeOnly": True}}}}
    source = bench.add(top=TOKEN | options, env={"TOKEN": SECRET}, values={"pin": "pin-5521-zq"})
    source.script("""
        import base64, urllib.parse
        token = os.environ["TOKEN"]
        said = " ".join([token, start()["connector_options"]["pin"], urllib.parse.quote(token),
                         base64.b64encode(b"me:" + token.encode()).decode(), json.dumps(token)])
        print(said, file=sys.stderr)
        for byte in json.dumps(record("a", text=said, **{token: 1})).encode() + b"\\n":
            send(bytes([byte]))
        send({"type": "SKIP_RESULT", "reason": said, "message": said}, said.encode() + b"\\n")
        send(done(1, "failed", error={"message": said}))
    """)
    (result,) = bench.pdpp("sync", "--json", status=1)
    assert "Each was masked" in result["notes"][-1]
    shown = json.dumps([result, source.rows(), source.rows("text", "_trace")]) + bench.stderr
    for telltale in ("8f3a91c27b", "5521-zq", "OGYzYTkxYzI"):
        assert (bench.files_with(telltale), telltale in shown) == ([], False)
    assert source.rows()[0]["text"].startswith("*" * 10)


def test_a_secret_in_a_cursor_fails_the_run(bench):
    source = bench.add(top=TOKEN, env={"TOKEN": SECRET})
    result = source.send(record("a"), state({"token": SECRET}))
    assert (result.error.code, result.error.line) == ("secret_in_cursor", 2)
    assert (source.keys(), source.cursors()) == (["a"], {})


@pytest.mark.parametrize("plain", ["123456", "type", "items", "ada@example.com"])
def test_a_plain_secret_is_left_alone_in_records_and_breaks_no_message(bench, plain):
    source = bench.add(top=TOKEN, env={"TOKEN": plain})
    said = progress(stream="items", count=123456) | {"message": f"is {plain}"}
    result = source.send(record("a", text=plain), said, state(plain))
    assert (source.rows("text"), source.cursors()) == ([{"text": plain}], {"items": plain})
    line = json.loads((bench.home.traces / f"{result.run_id}.jsonl").read_text().split("\n")[1])
    assert line == said | {"message": "is " + "*" * len(plain)}


@pytest.mark.parametrize("seed", range(10))
def test_masking_keeps_every_offset_however_the_bytes_arrive(seed):
    rng = random.Random(seed)
    output = wire(*(record(str(n), text="x" * rng.randrange(20_000) + SECRET) for n in range(9)))
    masker = Masker(Secrets([SECRET]), longest_line=100, is_protocol=True)
    cuts = sorted(rng.sample(range(len(output)), 200))
    pieces = [output[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    written = json.dumps(SECRET)[1:-1].encode()
    assert b"".join([*map(masker.feed, pieces), masker.flush()]) == output.replace(
        written, b"*" * len(written)
    )


def test_each_connection_sees_only_its_own_secrets(bench, monkeypatch):
    monkeypatch.setenv("MY_VARIABLE", "from-env-77")
    bench.add(name="other", top=TOKEN, env={"TOKEN": "the-other-one"})
    sources = [bench.add(name="none", top=TOKEN), bench.add(top=TOKEN)]
    sources.append(bench.add(name="named", top=TOKEN, from_env={"TOKEN": "MY_VARIABLE"}))
    assert "only you can read" in bench.pdpp("secret", "set", "c", "TOKEN", stdin="its-own-42\n")
    for source in sources:
        source.script("start(); send(record(os.environ.get('TOKEN', '-')[::-1]), done(1))").sync()
    assert [source.keys()[0][::-1] for source in sources] == ["-", "its-own-42", "from-env-77"]
    assert bench.home.backend.secrets("c").files[0].stat().st_mode & 0o777 == 0o600
    assert bench.files_with("its-own-42") == []


def test_the_keyring_is_used_where_there_is_one(bench):
    class InMemory(keyring.backend.KeyringBackend):
        priority = 1

        def __init__(self):
            self.kept = {}

        def set_password(self, service, name, value):
            self.kept[service, name] = value

        def get_password(self, service, name):
            return self.kept.get((service, name))

    before, store = keyring.get_keyring(), bench.home.backend.secrets("c")
    keyring.set_keyring(InMemory())
    try:
        assert (store.set("TOKEN", SECRET), store.get("TOKEN")) == ("the OS keyring", SECRET)
    finally:
        keyring.set_keyring(before)
    assert store.files == []


def test_a_password_is_tried_twice_an_hour_and_five_times_a_day(bench):
    source = bench.add(top=PASSWORD, env={"BANK_PASSWORD": SECRET})
    for tries, refusal in ((2, "2 times an hour"), (2, "2 times an hour"), (1, "5 times a day")):
        for _ in range(tries):
            source.send()
        with pytest.raises(UsageError, match=refusal):
            source.send()
        bench.now += timedelta(hours=1)
    assert len(source.starts) == 5
    assert source.send(ignore_login_limit=True).status == "succeeded"


@pytest.mark.parametrize(
    ("hint", "pauses"),
    [
        ("retry_by_runtime", [5, 10]),
        ("upstream_unblock", [60]),
        ("refresh_credentials", [None]),
        ("not_retriable", [None]),
    ],
)
def test_failures_are_retried_by_their_hint_and_a_failed_login_never(bench, hint, pauses):
    source, memory = bench.add(schedule="0 6 * * *"), {}

    def due(minutes):
        return due_run(source.connection, memory, bench.now + timedelta(minutes=minutes))

    for pause in pauses:
        source.send(error={"message": "no", "retryable": True, "recovery_hint": hint})
        expected = [None, "retry", None] if pause else [None] * 3
        assert [due((pause or 9999) + offset) for offset in (-1, 0, 1)] == expected
    is_paused = refusal_of_tick(source.connection, bench.now + timedelta(days=9)) is not None
    assert is_paused == (hint == "refresh_credentials")


def test_ticks_keep_within_the_refresh_policy(bench):
    policy = {"capabilities": {"refresh_policy": {"minimum_interval_seconds": 3600}}}
    source = bench.add(top=policy, schedule="*/10 * * * *")
    source.send()
    assert "3600 seconds" in refusal_of_tick(source.connection, bench.now + timedelta(minutes=30))
    assert refusal_of_tick(source.connection, bench.now + timedelta(minutes=60)) is None
    delays = [jitter_seconds(source.connection) for _ in range(50)]
    assert 0 <= min(delays) < max(delays) <= 60


@pytest.mark.parametrize("schedule", ["daily", "61 * * * *", "0 0 31 2 *", "* * * * * *"])
def test_a_bad_schedule_is_refused(bench, schedule):
    with pytest.raises(UsageError, match="is no schedule"):
        ticks(schedule, bench.now, 1)


def test_a_new_export_is_synced_once_when_it_has_finished_arriving(bench):
    inbox = bench.folder / "inbox"
    inbox.mkdir()
    source, memory = bench.add(stream(), values={"path": str(inbox)}), {}

    def looks(count):
        seen = []
        for _ in range(count):
            bench.now += timedelta(seconds=15)
            seen.append(due_run(source.connection, memory, bench.now))
        return seen

    (inbox / "export.zip.crdownload").write_text("half")
    assert looks(3) == [None] * 3
    (inbox / "export.zip.crdownload").rename(inbox / "export.zip")
    assert looks(3) == [None, "new_files", None]
    (inbox / "export.zip").write_text("synced by hand")
    source.send()
    assert looks(3) == [None] * 3


def test_one_notice_a_problem(bench, notices):
    source = bench.add()
    for fails in (True, True, False, True):
        result = source.send(error={"message": "The site is down."} if fails else None)
        report_problems(bench.home, "c", problems_to_report(result, []), print)
    assert ["The site is down." in notice["message"] for notice in notices] == [True, True]


@pytest.mark.parametrize(
    ("options", "is_files"), [({"path": "mail.mbox"}, True), ({"imap": "true"}, False)]
)
def test_a_connector_that_can_read_files_or_sign_in_is_judged_by_its_settings(
    bench, options, is_files
):
    connection, _ = add_connection(bench.home, "mail", {"connector": "gmail"}, options, {})
    assert reads_files(connection) == is_files


@pytest.mark.parametrize(
    ("kind", "is_limited"), [("username_password", True), ("access_token", False)]
)
def test_a_token_has_no_login_limit(kind, is_limited):
    policy = {"refresh_policy": {"interaction_posture": "credentials"}}
    declared = manifest(setup={"credential_capture": {"kind": kind}}, capabilities=policy)
    assert signs_in_with_password(manifest_from(declared, "m")) == is_limited
