"""A span, as it is stored: names, counts and positions, never a record's values."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

SPANS_VERSION = 1
SERVICE = "pdpp-pipeline"

RUN = "connector.run"
STATE_GET = "connector.state.get"
PROCESS = "connector.process"
BATCH = "connector.batch.process"
VALIDATE = "connector.validate"
PUBLISH = "connector.publish"
STATE_SET = "connector.state.set"
# These come from the kit, inside the connector's process.
COLLECT = "connector.collect"
FETCH = "connector.api.fetch"
WEBHOOK_DECODE = "connector.webhook.decode"
WEBHOOK_HANDLE = "connector.webhook.handle"

RUN_ID = "pdpp.run_id"
CONNECTOR = "connector.name"
STREAM = "connector.stream"
API_VERSION = "connector.api.version"
HTTP_STATUS = "http.response.status_code"
ERROR_TYPE = "error.type"  # A fault's code, or an exception's class.
ERROR_PHASE = "error.phase"
ERROR_FIELD = "error.field"
LINE = "pdpp.trace.line"
OFFSET = "pdpp.trace.offset"

Attributes = dict[str, str | int | float | bool]
SpanId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]  # Since 1970.


class SpanEvent(Struct, omit_defaults=True):
    name: str
    time_ns: Nanoseconds
    attributes: Attributes = {}


class Span(Struct, kw_only=True):
    version: int = SPANS_VERSION
    trace_id: str
    span_id: SpanId
    parent_id: SpanId | None = None
    name: str
    start_ns: Nanoseconds
    end_ns: Nanoseconds
    status: Literal["ok", "error"] = "ok"
    message: str = ""
    attributes: Attributes = {}
    events: list[SpanEvent] = []

    @property
    def failed(self) -> bool:
        return self.status == "error"

    @property
    def milliseconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e6
