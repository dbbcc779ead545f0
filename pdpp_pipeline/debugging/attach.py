"""Attach to a running sync from another process, read-only. docs/attach.md is the guide."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.process.attach_contract import (
    ROUTE,
    Event,
    Opened,
    Page,
    Snapshot,
    StagedCursor,
    Timers,
    WaitingPrompt,
)
from pdpp_pipeline.runs.process.control import NotRunning, Refused, call, running_connections

__all__ = [
    "AttachOff",
    "Event",
    "NotRunning",
    "Page",
    "Session",
    "SessionEnded",
    "Snapshot",
    "StagedCursor",
    "Timers",
    "WaitingPrompt",
    "open_session",
    "running_connections",
]
Reply = TypeVar("Reply")


class AttachOff(UsageError):
    """The run was started without debugging."""


class SessionEnded(NotRunning):
    """The session was closed, or its run is over."""


class Session:
    """Made by `open_session`. Polling takes nothing away, so consumers never affect each other."""

    def __init__(self, home: Home, opened: Opened) -> None:
        self._home = home
        self.id, self.connection, self.run_id = opened.session_id, opened.connection, opened.run_id
        self.values = opened.values
        self.cursor = opened.cursor

    def poll(self, cursor: int | None = None, max_events: int = 100) -> Page:
        """The events after `cursor`, or else after the last poll. It does not wait for any."""
        after = self.cursor if cursor is None else cursor
        page = self._ask("poll", Page, cursor=after, max_events=max_events)
        self.cursor = page.next_cursor
        return page

    def snapshot(self) -> Snapshot:
        return self._ask("snapshot", Snapshot)

    def close(self) -> None:
        with suppress(SessionEnded):
            self._ask("close", dict)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, action: str, shape: type[Reply], **more: Any) -> Reply:
        body = {"session_id": self.id, **more}
        try:
            reply = call(self._home, self.connection, "POST", f"{ROUTE}/{action}", body)
        except (NotRunning, Refused) as error:
            if isinstance(error, Refused) and error.status == 400:
                raise
            raise SessionEnded(f"The session on {self.run_id} has ended.") from None
        return msgspec.convert(reply, shape)


def open_session(home: Home | Path | str | None, connection: str) -> Session:
    """Raises `NotRunning` or `AttachOff`. With None, the home is found as `pdpp` finds it."""
    located = home if isinstance(home, Home) else Home.locate(home)
    try:
        reply = call(located, connection, "POST", f"{ROUTE}/open")
    except Refused as error:
        raise AttachOff(str(error)) if error.status == 403 else error from None
    return Session(located, msgspec.convert(reply, Opened))
