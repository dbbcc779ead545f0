"""The routes by which consumers attach to a run. None of them can change it."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from pdpp_pipeline.home.settings.model import HomeSettings
from pdpp_pipeline.runs.listeners import Listener
from pdpp_pipeline.runs.process.attach_contract import (
    ATTACH_VERSION,
    MAX_EVENTS,
    ROUTE,
    Opened,
    PollRequest,
    SessionRequest,
)
from pdpp_pipeline.runs.process.attach_events import AttachEvents
from pdpp_pipeline.runs.process.attach_policy import Policy, is_enabled
from pdpp_pipeline.runs.process.control import serving
from pdpp_pipeline.runs.process.server import Handler, HttpError, Request
from pdpp_pipeline.runs.recording import Recording

MOST_SESSIONS = 64
_SECONDS_TO_CATCH_UP = 1.0
Asked = TypeVar("Asked", bound=SessionRequest)


def _refuse(_: Request) -> None:
    raise HttpError(
        403,
        "this run was started without debugging. Start the next with PDPP_DEBUG=1, or put"
        ' profile = "development" at the top of pdpp.toml',
    )


@contextmanager
def attachable(run: Recording, settings: HomeSettings) -> Iterator[Listener]:
    """Serves the run's routes: for `pdpp answer`, and for those who attach, if they may."""
    home, name, prompts = run.connection.home, run.connection.name, run.dialogue.prompts
    if not is_enabled(settings):
        with serving(home, name, prompts.routes | {("POST", ROUTE): _refuse}):
            yield Listener()
        return
    policy = Policy(run.secrets)
    events = AttachEvents(run.connection, run.trace.run_id, policy, run.judge.report, prompts)
    sessions = AttachSessions(events)
    with serving(home, name, prompts.routes | sessions.routes):
        try:
            yield events
        finally:
            sessions.let_consumers_finish()


class AttachSessions:
    def __init__(self, events: AttachEvents) -> None:
        self._events = events
        self._sessions: list[str] = []  # The least recently used first.
        self._changed = threading.Condition()

    @property
    def routes(self) -> dict[tuple[str, str], Handler]:
        actions = self._open, self._poll, self._snapshot, self._close
        names = "open", "poll", "snapshot", "close"
        return {("POST", f"{ROUTE}/{n}"): action for n, action in zip(names, actions, strict=True)}

    def let_consumers_finish(self) -> None:
        """Once all is stored, since sessions end with the run and would miss its verdict."""
        with self._changed:
            self._changed.wait_for(lambda: not self._sessions, _SECONDS_TO_CATCH_UP)

    def _open(self, _: Request) -> Any:
        events, session_id = self._events, secrets.token_hex(16)
        with self._changed:
            self._sessions = [*self._sessions, session_id][-MOST_SESSIONS:]
        opened = Opened(
            version=ATTACH_VERSION,
            session_id=session_id,
            cursor=events.ring.extent[0],
            connection=events.connection.name,
            run_id=events.run_id,
            values="shown" if events.policy.shows_values else "masked",
        )
        return msgspec.to_builtins(opened)

    def _poll(self, request: Request) -> Any:
        asked, ring = self._read(request, PollRequest), self._events.ring
        if asked.cursor > ring.extent[1]:
            raise HttpError(400, "the cursor is past the latest event; use one from this run")
        return msgspec.to_builtins(ring.after(asked.cursor, min(asked.max_events, MAX_EVENTS)))

    def _snapshot(self, request: Request) -> Any:
        self._read(request, SessionRequest)
        return msgspec.to_builtins(self._events.snapshot())

    def _close(self, request: Request) -> Any:
        asked = self._read(request, SessionRequest)
        with self._changed:
            self._sessions = [other for other in self._sessions if other != asked.session_id]
            self._changed.notify_all()
        return {}

    def _read(self, request: Request, shape: type[Asked]) -> Asked:
        try:
            asked = msgspec.convert(request.json(), shape)
        except msgspec.ValidationError as error:
            raise HttpError(400, f"the request is malformed: {error}") from None
        with self._changed:
            if asked.session_id not in self._sessions:
                raise HttpError(404, "there is no such session; open another")
            self._sessions.remove(asked.session_id)
            self._sessions.append(asked.session_id)
        return asked
