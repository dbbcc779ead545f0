"""Following the runs of a home as they come and go: the consumer behind `pdpp tail`."""

import time
from collections.abc import Callable, Generator
from typing import Any

import msgspec

from pdpp_pipeline.debugging.attach import (
    AttachOff,
    NotRunning,
    Session,
    open_session,
    running_connections,
)
from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.process.attach_contract import ATTACH_VERSION, MAX_EVENTS

_SECONDS_BETWEEN_POLLS = 0.1
Entry = dict[str, Any]


def follow(
    home: Home, name: str | None, forever: bool, on_refusal: Callable[[AttachOff], None]
) -> Generator[Entry, None, None]:
    """The lines of a capture. It waits for a run, and ends when no run is left."""
    sessions: dict[str, Session] = {}
    refused, seen = set[str](), set[str]()
    try:
        while forever or sessions or not seen:
            running = {other for other in running_connections(home) if name in (None, other)}
            refused &= running
            for connection in sorted(running - refused - sessions.keys()):
                try:
                    session = open_session(home, connection)
                except AttachOff as error:
                    refused.add(connection)
                    on_refusal(error)
                    continue
                except NotRunning:
                    continue
                if session.run_id in seen:  # It is over, and waits for other consumers.
                    session.close()
                    continue
                sessions[connection], session.cursor = session, 0
                seen.add(session.run_id)
                yield _entry(session, "attached", version=ATTACH_VERSION, values=session.values)
            for connection, session in list(sessions.items()):
                if (yield from _news(session)):
                    sessions.pop(connection).close()
            time.sleep(_SECONDS_BETWEEN_POLLS)
    finally:
        for session in sessions.values():
            session.close()


def _news(session: Session) -> Generator[Entry, None, bool]:
    """Returns whether the session is over."""
    while True:
        try:
            page = session.poll(max_events=MAX_EVENTS)
        except NotRunning:
            yield _entry(session, "lost")
            return True
        if page.dropped:
            yield _entry(session, "dropped", count=page.dropped)
        for event in page.events:
            yield _entry(session, "event", **msgspec.structs.asdict(event))
        if page.finished or len(page.events) < MAX_EVENTS:
            return page.finished


def _entry(session: Session, kind: str, /, **more: Any) -> Entry:
    return {"type": kind, "connection": session.connection, "run_id": session.run_id, **more}
