import http.client
import json
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import msgspec
import pytest

from pdpp_pipeline.debugging.attach import (
    AttachOff,
    NotRunning,
    SessionEnded,
    open_session,
    running_connections,
)
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.model import HomeSettings
from pdpp_pipeline.runs.process.attach_policy import Policy, is_enabled
from pdpp_pipeline.runs.process.attach_routes import MOST_SESSIONS
from pdpp_pipeline.runs.process.control import call
from pdpp_pipeline.runs.process.event_ring import CAPACITY, EventRing
from pdpp_pipeline.runs.process.masking import Secrets
from tests.support import eventually

TOKEN = {"credentials_schema": {"properties": {"TOKEN": {"type": "string", "format": "password"}}}}
PAUSE = "\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
TALKATIVE = f"""
start()
token = os.environ["TOKEN"]
send(record("key-of-ada", text="Dear diary " + token, pin=int(token), **{{"ada@example.org": 1}}))
send({{"type": "PROGRESS", "message": "Reading Dear diary", "count": 1, "total": 2}})
send({{"type": "SKIP_RESULT", "stream": "items", "reason": "Dear diary", "message": "Dear diary"}})
send(state({{"Dear diary": token}}))
send({{"type": "INTERACTION", "request_id": "q", "kind": "otp", "message": "Code for Dear diary"}})
code = hear()["data"]["code"]
send(record("second", text="code " + code), state({{"page": 2}}))
{PAUSE}
send(done(2))
"""


@pytest.fixture
def debug(monkeypatch):
    monkeypatch.setenv("PDPP_DEBUG", "1")


@contextmanager
def running(source):
    """A sync in another thread, whose connector waits for the file `go`."""
    with ThreadPoolExecutor() as pool:
        run = pool.submit(source.sync)
        try:
            eventually(lambda: run.done() or source.name in running_connections(source.bench.home))
            yield run
        finally:
            (source.folder / "go").touch()


def to_the_end(source, session):
    (source.folder / "go").touch()
    events = []

    def poll():
        page = session.poll()
        events.extend(page.events)
        return page.finished

    eventually(poll)
    return events


def talk(bench):
    """The snapshot while the prompt waits, and every event."""
    source = bench.add(top=TOKEN, env={"TOKEN": "481516"}, prompt_timeout=120).script(TALKATIVE)
    with running(source), open_session(bench.home, "c") as session:
        eventually(lambda: session.snapshot().prompt)
        snapshot = session.snapshot()
        call(bench.home, "c", "POST", "/v1/answer", {"request_id": "q", "data": {"code": "902100"}})
        return snapshot, to_the_end(source, session)


def test_a_run_is_told_in_order_with_its_values_masked(bench, debug):
    snapshot, events = talk(bench)
    assert [event.kind for event in events] == [
        *("run.started", "connector.started", "records", "progress", "gap.opened"),
        *("cursor.staged", "prompt.opened", "prompt.closed", "records", "cursor.staged"),
        *("connector.done", "connector.exited", "stream.landed", "cursor.committed"),
        "run.finished",
    ]
    assert [event.seq for event in events] == list(range(1, 16))
    assert [event.ts_ms for event in events] == sorted(event.ts_ms for event in events)
    assert (events[2].stream, events[2].payload["data"]) == (
        "items",
        {"id": "<string>", "text": "<string>", "pin": "<integer>", "<name>": "<integer>"},
    )
    assert (events[3].payload["total"], events[-1].payload["status"]) == (2, "partial")
    assert (snapshot.phase, snapshot.received) == ("waiting", {"items": 1})
    assert (snapshot.prompt.fields, snapshot.staged_cursors["items"].line) == (["code"], 4)
    assert (snapshot.oldest_seq, snapshot.dropped, snapshot.timers.idle_timeout) == (1, 0, 900)
    said = msgspec.json.encode([snapshot, events]).decode()
    assert [word for word in ("diary", "ada", "481516", "902100") if word in said] == []


def test_the_owner_can_show_values_but_never_secrets(bench, debug, monkeypatch):
    monkeypatch.setenv("PDPP_DEBUG_VALUES", "1")
    snapshot, events = talk(bench)
    first, second = (event.payload["data"] for event in events if event.kind == "records")
    assert (first["text"], first["pin"]) == ("Dear diary ******", "******")
    assert second["text"] == "code ******"
    assert snapshot.staged_cursors["items"].value == {"Dear diary": "******"}
    said = msgspec.json.encode([snapshot, events]).decode()
    assert "481516" not in said and "902100" not in said


def test_a_secret_is_masked_before_a_long_value_is_cut(monkeypatch):
    monkeypatch.setenv("PDPP_DEBUG_VALUES", "1")
    shown = Policy(Secrets(["hunter2"])).value(["x" * 196 + "hunter2" + "y" * 10**6] * 1000)
    assert shown == ["x" * 196 + "****…"] * 8


@pytest.mark.parametrize(
    ("switch", "profile", "is_on"),
    [
        ("", "production", False),
        ("1", "production", True),
        ("", "development", True),
        ("0", "development", False),
    ],
)
def test_what_turns_it_on(monkeypatch, switch, profile, is_on):
    monkeypatch.setenv("PDPP_DEBUG", switch)
    assert is_enabled(HomeSettings(profile=profile)) is is_on


def test_it_is_off_unless_asked_for(bench):
    source = bench.add().script(f"start(){PAUSE}send(done(0))")
    with pytest.raises(NotRunning):
        open_session(bench.home, "c")
    with running(source):
        with pytest.raises(AttachOff, match="PDPP_DEBUG=1"):
            open_session(bench.home, "c")
        bench.pdpp("tail", "c", status=2)
        assert "PDPP_DEBUG=1" in bench.stderr


def test_consumers_are_apart_and_a_slow_one_changes_no_table(bench, monkeypatch):
    count = CAPACITY + 500
    script = f"""
start()
send(*[m for n in range({count}) for m in (record(str(n), text="x"), state(n))])
{PAUSE}
send(done({count}))
"""
    alone, watched = (bench.add(name=name).script(script) for name in ("alone", "watched"))
    (alone.folder / "go").touch()
    alone.sync()
    bench.home.config.write_text('profile = "development"\n' + bench.home.config.read_text())
    with running(watched) as run:
        slow, other = (open_session(bench.home.root, "watched") for _ in range(2))
        eventually(lambda: slow.snapshot().dropped >= 500)
        eventually(
            lambda: slow.poll(slow.snapshot().latest_seq - 1).events[0].payload["line"] == 2 * count
        )
        snapshot, page = slow.snapshot(), slow.poll(0, 3)
        assert page.dropped == snapshot.dropped == snapshot.latest_seq - CAPACITY
        assert [event.seq for event in page.events] == [snapshot.oldest_seq + n for n in range(3)]
        assert other.poll(0, 3) == page
        other.close()
        with pytest.raises(SessionEnded):
            other.poll()
        assert slow.poll(max_events=1).events[0].seq == page.next_cursor + 1
    assert run.result().status == "succeeded"
    with pytest.raises(SessionEnded):
        slow.snapshot()
    columns = "* EXCLUDE (_run_id)"
    assert watched.rows(columns) == alone.rows(columns)
    assert watched.cursors() == alone.cursors() == {"items": count - 1}


def test_the_routes_refuse_bad_requests(bench, debug):
    source = bench.add().script(f"start(){PAUSE}send(done(0))")
    with running(source), open_session(bench.home, "c") as session:
        for bad in ({"cursor": -1}, {"cursor": 10**6}, {"max_events": 0}):
            with pytest.raises(UsageError, match=r"cursor|max_events"):
                session.poll(**bad)
        port = json.loads((bench.home.live / "c.address.json").read_text())["port"]
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            client.request("POST", "/v1/debug/open")
            assert client.getresponse().status == 401
        for _ in range(MOST_SESSIONS):
            open_session(bench.home, "c")
        with pytest.raises(SessionEnded):
            session.poll()


def test_every_event_is_either_seen_once_or_counted_as_dropped():
    chance = random.Random(7)
    for capacity in (1, 2, 5, 64):
        ring, cursor, seen, dropped = EventRing(capacity), 0, [], 0
        for _ in range(500):
            for _ in range(chance.randrange(8)):
                ring.add("progress", None, {})
            page = ring.after(cursor, chance.randint(1, 6))
            seen += [event.seq for event in page.events]
            cursor, dropped = page.next_cursor, dropped + page.dropped
            assert len(seen) + dropped == cursor
        assert dropped and seen == sorted(set(seen))


def test_tail_waits_for_a_run_and_exports_it(bench, debug):
    source = bench.add().script(f"start(); send(record('a'), b'{{oops\\n'){PAUSE}send(done(1))")
    capture = bench.folder / "capture.jsonl"
    tail = bench.start("tail", "--export", capture)
    try:
        assert "Waiting" in tail.stderr.readline()
        with running(source):
            eventually(lambda: capture.exists() and '"fault"' in capture.read_text())
        shown = tail.communicate(timeout=120)[0]
    finally:
        tail.kill()
    head, *events = map(json.loads, capture.read_text().splitlines())
    assert (tail.returncode, head["version"], head["values"]) == (0, 1, "masked")
    assert stat.S_IMODE(capture.stat().st_mode) == 0o600
    assert events[-1]["payload"] == {"status": "failed", "code": events[3]["payload"]["code"]}
    assert "c.items count=1" in shown and "run.finished" in shown.splitlines()[-1]
