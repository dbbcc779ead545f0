"""What a running sync and its consumers say to each other. docs/attach.md is the guide."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

ATTACH_VERSION = 1
ROUTE = f"/v{ATTACH_VERSION}/debug"
MAX_EVENTS = 1000
Phase = Literal["starting", "collecting", "waiting", "exiting", "landing", "finished"]


class Event(Struct, frozen=True):
    seq: int  # From 1, without holes.
    kind: str
    ts_ms: int  # Since the run began, by a clock that never goes back.
    stream: str | None
    payload: dict[str, Any]


class Opened(Struct, frozen=True):
    version: int
    session_id: str
    cursor: int  # Just before the oldest event that is kept.
    connection: str
    run_id: str
    values: Literal["masked", "shown"]


class SessionRequest(Struct, frozen=True):
    session_id: str


class PollRequest(SessionRequest, frozen=True):
    cursor: Annotated[int, Meta(ge=0)]  # The seq of the last event seen.
    max_events: Annotated[int, Meta(ge=1)] = 100


class Page(Struct, frozen=True):
    events: list[Event]
    next_cursor: int
    dropped: int  # Events after the given cursor that were overwritten before this poll.
    finished: bool  # No event will follow these.


class StagedCursor(Struct, frozen=True):
    line: int
    offset: int
    value: Any


class WaitingPrompt(Struct, frozen=True):
    kind: str
    message: str
    fields: list[str]
    seconds_left: int


class Timers(Struct, frozen=True):
    """In seconds."""

    elapsed: float
    silent: float  # Since the connector last wrote to stdout.
    idle_timeout: float
    run_timeout: float


class Snapshot(Struct, frozen=True):
    connection: str
    run_id: str
    phase: Phase
    received: dict[str, int]  # Records, by stream.
    rejected: int
    faults: int
    trace_bytes: int
    staged_cursors: dict[str, StagedCursor]
    prompt: WaitingPrompt | None
    timers: Timers
    oldest_seq: int
    latest_seq: int
    dropped: int  # Events that the ring has overwritten, whether or not anyone had read them.
