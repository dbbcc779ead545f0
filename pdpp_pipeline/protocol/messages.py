"""The messages of the Collection Profile. Unknown keys are accepted everywhere."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of

Action = Literal[
    "retry_by_runtime",
    "retry_on_connector_upgrade",
    "refresh_credentials",
    "manual_action_required",
    "update_selector",
    "upstream_unblock",
    "not_retriable",
    "unknown",
]
Count = Annotated[int, Meta(ge=0, le=2**62)]


class Hint(Struct):
    action: Action
    retryable: bool | None = None


def action_of(hint: Action | Hint | None, retryable: bool | None) -> str:
    """A valid hint is never overridden; without one, `retryable` decides."""
    if hint is not None:
        return hint.action if isinstance(hint, Hint) else hint
    return {True: "retry_by_runtime", False: "not_retriable", None: "unknown"}[retryable]


class TimeRange(Struct, frozen=True, omit_defaults=True):
    """`since` is inclusive and `until` exclusive."""

    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        for bound in (self.since, self.until):
            if bound is not None and moment_of(bound) is None:
                raise ValueError("since and until must be dates or date-times")

    @property
    def bounds(self) -> tuple[datetime | None, datetime | None]:
        return moment_of(self.since), moment_of(self.until)

    def holds(self, moment: datetime) -> bool:
        since, until = self.bounds
        return (since is None or since <= moment) and (until is None or moment < until)

    def contains(self, other: "TimeRange") -> bool:
        (since, until), (other_since, other_until) = self.bounds, other.bounds
        starts = since is None or (other_since is not None and since <= other_since)
        ends = until is None or (other_until is not None and other_until <= until)
        return starts and ends

    def overlaps(self, other: "TimeRange") -> bool:
        (since, until), (other_since, other_until) = self.bounds, other.bounds
        ends_before = until is not None and other_since is not None and until <= other_since
        starts_after = since is not None and other_until is not None and other_until <= since
        return not (ends_before or starts_after)


class StreamScope(Struct, omit_defaults=True):
    name: str
    resources: list[str] | None = None
    time_range: TimeRange | None = None
    fields: list[str] | None = None


class Scope(Struct):
    streams: list[StreamScope]


class Start(Struct, tag="START", tag_field="type"):
    run_id: str
    scope: Scope
    collection_mode: str = "full_refresh"
    state: Json | None = None
    bindings: Json = {}
    connector_options: Json = {}
    detail_gaps: list[Json] = []
    webhook_deliveries: list[Json] | UnsetType = UNSET
    forgotten: Json | UnsetType = UNSET  # Digests of forgotten keys. Sent, and never stored.


class State(Struct):
    stream: str
    cursor: Any


class Period(TimeRange, frozen=True, omit_defaults=True):
    field: str | None = None


class Total(Struct, omit_defaults=True):
    """A total that the source gives, and that the lake must meet."""

    stream: str
    value: int | float = 0
    measure: Literal["count", "sum", "balance"] = "count"
    field: str | None = None
    opening: int | float = 0
    where: dict[str, str | int | float | bool | None] = {}
    period: Period | None = None
    relation: Literal["equal", "at_least"] = "equal"
    basis: Literal["lake", "run"] = "lake"
    id: str | None = None
    withdrawn: bool = False
    label: str | None = None


class Covered(Struct):
    stream: str | None = None
    ground: str | None = None
    time_range: TimeRange | None = None


class LeftOut(Struct):
    reason: str
    stream: str | None = None
    count: Count = 1


class Progress(Struct):
    message: Any = None
    stream: Any = None
    count: Any = None
    total: Any = None
    source_totals: list[Total] = []
    covered: Any = None  # Ours is a list; other connectors use the name for a count.
    left_out: list[LeftOut] = []


class Interaction(Struct):
    request_id: str
    kind: str = "manual_action"
    message: str = ""
    schema: Json | None = None
    timeout_seconds: float | None = None


class Assistance(Struct):
    message: Any = None
    owner_action: Any = None
    status: Any = None


class Skip(Struct):
    stream: str | None = None
    reason: str | None = None
    message: str | None = None
    recovery_hint: Action | Hint | None = None
    continuation: Json | None = None
    diagnostics: Any = None
    ground: str | None = None
    locator: str | int | None = None
    record_key: str | int | None = None
    time_range: TimeRange | None = None


class DetailGap(Struct):
    stream: str
    parent_stream: str | None = None
    record_key: str | int | None = None
    reason: str | None = None
    retryable: bool | None = None
    recovery_hint: Action | Hint | None = None
    detail_locator: Any = None
    list_cursor: Any = None
    last_error: Any = None


class DetailCoverage(Struct):
    stream: str
    state_stream: str
    required_keys: list[str | int] = []
    hydrated_keys: list[str | int] = []
    gap_keys: list[str | int] = []
    considered: Count | None = None
    covered: Count | None = None


class GapRecovered(Struct):
    gap_id: str | None = None
    stream: str | None = None
    record_key: str | int | None = None


class GapAttempted(Struct):
    gap_id: str | None = None


class GapsPageRequest(Struct):
    request_id: str
    streams: list[str] | None = None
    max_bytes: int | None = None


class DoneError(Struct):
    message: str = "it gave no reason"
    retryable: bool | None = None
    code: Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_]{0,63}\Z")] | None = None
    recovery_hint: Action | Hint | None = None


class Done(Struct):
    status: Literal["succeeded", "failed", "cancelled"]
    records_emitted: Count
    error: DoneError | None = None


SHAPES: dict[str, type[Struct]] = {
    "STATE": State,
    "PROGRESS": Progress,
    "INTERACTION": Interaction,
    "ASSISTANCE": Assistance,
    "ASSISTANCE_STATUS": Assistance,
    "SKIP_RESULT": Skip,
    "DETAIL_GAP": DetailGap,
    "DETAIL_COVERAGE": DetailCoverage,
    "DETAIL_GAP_RECOVERED": GapRecovered,
    "DETAIL_GAP_ATTEMPTED": GapAttempted,
    "DETAIL_GAPS_PAGE_REQUEST": GapsPageRequest,
    "DONE": Done,
}
