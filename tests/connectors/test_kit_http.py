"""The kit's HTTP client and cassettes, through a small connector and real servers on loopback."""

import gzip
import json
import ssl
import time

import pytest

from pdpp_pipeline.connectors.kit import Failure
from pdpp_pipeline.connectors.kit.origins import checked_base
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.cassettes import replay_server
from tests.connectors.api_server import TOKEN, ApiServer, Response
from tests.connectors.gmail_server import make_certificate
from tests.connectors.harness import write

CODE = """
import os, signal
from pathlib import Path
from pdpp_pipeline.connectors.kit import main
from pdpp_pipeline.connectors.kit.http import Service, open_api
from pdpp_pipeline.connectors.kit.http_errors import RateLimited

def collect(run):
    with open_api(run, Service(("NOTES_TOKEN",), "/me", lambda me: me["id"], "Ask.")) as api:
        try:
            for page in api.pages(api.get(run.options.get("list", "/notes"))):
                for note in page.body:
                    run.emit("notes", note)
        except RateLimited as limit:
            limit.leave_gaps(run, ["notes"])
        if run.options.get("die"):
            os.kill(os.getpid(), signal.SIGKILL)

main(collect, Path("manifest.json"))
"""
MANIFEST = {
    "connector_key": "notes",
    "version": "1",
    "display_name": "Notes",
    "command": ["{python}", "notes.py"],
    "credentials_schema": {"properties": {"NOTES_TOKEN": {"format": "password"}}},
    "streams": [
        {
            "name": "notes",
            "semantics": "mutable_state",
            "primary_key": ["id"],
            "schema": {"properties": {"id": {}, "text": {}}},
        }
    ],
}


class Notes(ApiServer):
    base_path = "/v2"

    def respond(self, request):
        if request.path == "/me":
            return Response({"id": 1})
        if request.path == "/notes":
            link = f'<{self.url}/moved?after=a,b>; rel="next"'
            return Response([{"id": "a", "text": "half \ud83d"}], headers={"link": link})
        if request.path == "/moved":
            return Response(b"", 301, {"location": "/v2/last"})
        packed = gzip.compress(json.dumps([{"id": "b", "text": "{origin}"}]).encode())
        return Response(packed, headers={"content-encoding": "gzip"})


@pytest.fixture
def server():
    with Notes() as notes:
        yield notes


@pytest.fixture
def make(connect, tmp_path, server):
    def connection(**env):
        bundle = write(tmp_path / "notes", {"manifest.json": MANIFEST, "notes.py": CODE})
        made = connect(bundle, base_url=server.url + "/", max_wait_seconds=0)
        made.env |= env
        return made

    return connection


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "run.cassette.jsonl"


@pytest.fixture
def notes(make, cassette):
    return make(NOTES_TOKEN=f"{TOKEN}\n", PDPP_RECORD_HTTP=str(cassette))


def replay(make, cassette, **how):
    again = make(PDPP_REPLAYING="1")
    with replay_server(cassette) as base_url:
        return again, again.sync(base_url=base_url, **how)


def test_pages_redirects_and_retries_are_followed_and_replay_alike(notes, server, make, cassette):
    broken_off = Response(b"[", headers={"content-length": "9"})
    server.fail("/notes", Response(b"<html>", 502), broken_off, Response(b"[{"))
    notes.sync()
    assert notes.rows("notes") == [
        {"id": "a", "text": "half \ufffd"},
        {"id": "b", "text": "{origin}"},
    ]
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {TOKEN}"}

    server.requests.clear()
    again, run = replay(make, cassette, max_wait_seconds=600)
    assert again.lake == notes.lake and server.requests == []
    assert [message.split()[1] for message in run.progress] == ["1", "2", "4"]


def test_retry_after_is_waited_for_in_seconds_or_as_a_date(notes, server):
    server.fail(
        "/notes",
        Response({}, 429, {"retry-after": "0.2"}),
        Response({}, 503, {"retry-after": server.date}),
    )
    run = notes.sync(max_wait_seconds=1)
    assert [message.split()[1] for message in run.progress] == ["0.2", "0"]
    assert run.sent["notes"] == 2


def test_a_longer_wait_than_allowed_ends_the_run_as_partial(notes, server):
    server.fail("/moved", Response({}, 429, {"retry-after": "Mon, 12 Jan 2026 10:30:00 GMT"}))
    run = notes.sync(max_wait_seconds=60)
    (gap,) = run.skips
    assert (gap["reason"], gap["recovery_hint"]) == ("rate_limited", "retry_by_runtime")
    assert "in 30 min" in gap["message"] and run.sent["notes"] == 1


@pytest.mark.parametrize(
    ("response", "code", "hint", "tries"),
    [
        (Response({"message": TOKEN}, 401), "auth_failed", "refresh_credentials", 1),
        (Response({}, 403), "forbidden", "manual_action_required", 1),
        (Response({}, 422), "request_refused", "retry_on_connector_upgrade", 1),
        (Response(b"<html>", 500), "server_error", "retry_by_runtime", 5),
        (Response(b"<html>Sign in to the hotel's wifi"), "invalid_reply", "retry_by_runtime", 5),
        (Response({"hello": 1}), "auth_unverified", "manual_action_required", 1),
        (Response(b"", 302, {"location": "me"}), "redirect_loop", "manual_action_required", 6),
    ],
)
def test_nothing_is_read_until_the_token_is_verified(notes, server, response, code, hint, tries):
    server.fail("/me", response, always=True)
    run = notes.sync(fails=code)
    assert run.error["recovery_hint"] == hint
    assert [request.path for request in server.requests] == ["/me"] * tries
    assert TOKEN not in json.dumps(run.outcome.messages) + run.outcome.stderr


def test_a_silent_server_times_out_and_the_failure_replays(notes, server, make, cassette):
    server.intercept = lambda request: time.sleep(0.3)
    notes.sync(timeout_seconds=0.02, fails="http_timeout")
    _, run = replay(make, cassette, fails="http_timeout")
    assert "timeout_seconds" in run.error["message"]


@pytest.mark.parametrize("header", ["link", "location"])
def test_the_token_goes_to_no_other_origin_live_or_in_replay(notes, server, make, cassette, header):
    with Notes() as other:
        url = f"{other.url}/notes"
        link = Response([], headers={"link": f'<{url}>; rel="next"'})
        server.fail("/notes", link if header == "link" else Response(b"", 307, {"location": url}))
        assert other.origin in notes.sync(fails="foreign_origin").error["message"]
        replay(make, cassette, fails="foreign_origin")
        assert other.requests == []


def test_the_token_is_sent_only_once_the_certificate_is_trusted(notes, server, tmp_path):
    certificate = make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.file, certificate.key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    notes.sync(base_url=server.url, fails="certificate_invalid")
    assert server.requests == []
    notes.env["SSL_CERT_FILE"] = str(certificate.file)
    assert notes.sync().sent["notes"] == 2


def test_loopback_is_reached_without_a_proxy(notes):
    with Notes() as proxy:
        notes.env |= {"HTTP_PROXY": proxy.origin, "ALL_PROXY": proxy.origin}
        assert notes.sync().sent["notes"] == 2 and proxy.requests == []


def test_links_in_a_circle_are_an_error(notes, server):
    server.fail("/notes", Response([], headers={"link": '<notes?page=2>; rel="next"'}), always=True)
    notes.sync(fails="paging_loop")
    assert len(server.asked("/notes")) == 2


def test_a_token_that_cannot_be_one_is_refused_without_being_shown(make, server):
    run = make(NOTES_TOKEN=f"\u201c{TOKEN}\u201d").sync(fails="credentials_invalid")
    assert TOKEN not in run.error["message"] and server.requests == []


@pytest.mark.parametrize(
    ("url", "replaying", "complaint"),
    [
        ("http://api.example/v1", False, "unencrypted"),
        ("https://api.example/v1", True, "loopback"),
        ("https://pat:hunter2@api.example", False, "no login"),
        ("api.example", False, "https://HOST"),
        ("https://api.example:port", False, "https://HOST"),
    ],
)
def test_a_wrong_base_url_is_refused_as_text(url, replaying, complaint):
    with pytest.raises(Failure, match=complaint) as refused:
        checked_base(url, replaying=replaying)
    assert "hunter2" not in str(refused.value)


def test_a_cassette_holds_no_secret_even_one_that_was_asked_for(make, server, cassette):
    body = [{"id": "a", "text": {"echo": TOKEN, "temp_clone_token": "hush-1", "plain": "kept"}}]
    link = f'<{server.url}/last?access_token=hush-2>; rel="next"'
    headers = {"set-cookie": "id=hush-3", "x-echo": TOKEN, "link": link}
    server.fail("/notes", Response(body, headers=headers))
    make(PDPP_RECORD_HTTP=str(cassette)).sync(answer={"NOTES_TOKEN": TOKEN})
    text = cassette.read_text()
    assert TOKEN not in text and "hush" not in text and "kept" in text
    assert cassette.stat().st_mode & 0o077 == 0
    assert replay(make, cassette)[1].sent["notes"] == 2


def test_a_killed_run_leaves_a_cassette_that_replays(notes, make, cassette):
    with pytest.raises(AssertionError, match="single DONE"):
        notes.sync(die=True)
    assert replay(make, cassette)[1].sent["notes"] == 2


def test_an_unrecorded_request_is_final_and_an_edit_is_noticed(notes, server, make, cassette):
    notes.sync()
    server.requests.clear()
    _, run = replay(make, cassette, list="/tags", fails="not_in_cassette")
    assert "/v2/tags" in run.error["message"] and not run.error["retryable"]
    assert server.requests == [] and run.progress == []

    whole = cassette.read_bytes()
    lines = whole.splitlines(keepends=True)
    edits = [whole.replace(b"half", b"full"), whole + lines[1], whole[:-20], b"", b"\xff[]"]
    edits += [b"".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines))]
    for edited in edits:
        cassette.write_bytes(edited)
        with pytest.raises(UsageError, match="edited"), replay_server(cassette):
            pass
    cassette.write_bytes(whole.replace(b'"cassette":1', b'"cassette":2'))
    with pytest.raises(UsageError, match="version 2"), replay_server(cassette):
        pass
    cassette.write_bytes(whole.replace(b"\n", b"\r\n"))
    with pytest.raises(UsageError, match="not by ynab"), replay_server(cassette, connector="ynab"):
        pass
