"""What a connector said during one run, apart from its records."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from pdpp_pipeline.protocol import messages as wire

Message = TypeVar("Message")


class Position(NamedTuple):
    line: int
    offset: int


class Said(NamedTuple, Generic[Message]):
    at: Position
    message: Message


class Limits(Struct, frozen=True):
    max_line_bytes: int = 128 * 2**20
    max_depth: int = 200
    max_bad_lines: int = 100


class Fault(Struct, frozen=True):
    """Why a run failed. The message points at the trace and never quotes a record."""

    kind: Literal["unreadable", "violation", "connector", "stopped", "storage"]
    message: str
    line: int | None = None
    byte_offset: int | None = None
    code: str | None = None
    recovery_hint: str = "unknown"


class Ending(Struct, omit_defaults=True):
    """How the process ended, and what else only the runtime saw. It is stored beside the trace."""

    exit_code: int | None = None  # None for a trace from elsewhere.
    stop: Literal["cancelled", "timeout", "fault", "lost", "not_started"] | None = None
    detail: str | None = None
    # By the line of each INTERACTION: the size of the trace when it was answered.
    answered_at: dict[int, int] | None = None
    unanswered: str | None = None
    masked_secrets: int = 0
    secret_in_cursor_at: Position | None = None


@dataclass
class Departure:
    """A safe deviation from the specification."""

    first: Position
    count: int = 0


class Cursor(NamedTuple):
    at: Position
    json: str


@dataclass
class Report:
    received: Counter[str] = field(default_factory=Counter)
    cursors: dict[str, Cursor] = field(default_factory=dict)
    skips: list[Said[wire.Skip]] = field(default_factory=list)
    detail_gaps: list[Said[wire.DetailGap]] = field(default_factory=list)
    coverage: list[Said[wire.DetailCoverage]] = field(default_factory=list)
    recovered: list[Said[wire.GapRecovered]] = field(default_factory=list)
    attempted: set[str] = field(default_factory=set)
    totals: list[Said[wire.Total]] = field(default_factory=list)
    covered: list[Said[wire.Covered]] = field(default_factory=list)
    left_out: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    done: Said[wire.Done] | None = None
    faults: list[Fault] = field(default_factory=list)
    departures: dict[str, Departure] = field(default_factory=dict)
    lost_records: int = 0  # Rejected, although the owner wanted them.
    end: Position = Position(1, 0)  # noqa: RUF009 - a tuple is immutable

    def depart(self, what: str, at: Position) -> None:
        self.departures.setdefault(what, Departure(at)).count += 1
