"""A run's spans from Jaeger's query service."""

import json
import os
from contextlib import suppress
from typing import Any

from pdpp_pipeline.runs.spans.model import RUN_ID, SERVICE, Span, SpanEvent
from pdpp_pipeline.runs.spans.remote import ask, unexpected_replies, window_of

VARIABLE = "PDPP_JAEGER_URL"
_DEFAULT_URL = "http://127.0.0.1:16686"
# What the exporters and Jaeger add.
_NOT_OURS = ("otel.", "internal.", "service.", "span.kind")


def fetch_spans(run_id: str) -> list[Span]:
    since, until = (int(moment.timestamp() * 1e6) for moment in window_of(run_id))
    query = {"service": SERVICE, "tags": json.dumps({RUN_ID: run_id}), "start": since, "end": until}
    url = f"{(os.environ.get(VARIABLE) or _DEFAULT_URL).rstrip('/')}/api/traces"
    response = ask("Jaeger", VARIABLE, "GET", url, params=query)
    with unexpected_replies("Jaeger", VARIABLE):
        return [_span(span) for trace in response.json()["data"] or () for span in trace["spans"]]


def _span(found: dict[str, Any]) -> Span:
    tags = _pairs(found["tags"])
    parents = [r["spanID"] for r in found.get("references") or () if r["refType"] == "CHILD_OF"]
    failed = tags.pop("error", False) or tags.get("otel.status_code") == "ERROR"
    # A message that came by way of Zipkin is under the second name.
    messages = [tags.pop(name, "") for name in ("otel.status_description", "error.message")]
    return Span(
        trace_id=found["traceID"].zfill(32),
        span_id=found["spanID"].zfill(16),
        parent_id=parents[0].zfill(16) if parents else None,
        name=found["operationName"],
        start_ns=found["startTime"] * 1000,
        end_ns=(found["startTime"] + found["duration"]) * 1000,
        status="error" if failed else "ok",
        message=max(messages),
        attributes={name: value for name, value in tags.items() if not name.startswith(_NOT_OURS)},
        events=[_event(log) for log in found.get("logs") or ()],
    )


def _event(log: dict[str, Any]) -> SpanEvent:
    attributes = _pairs(log["fields"])
    name = attributes.pop("event", "")
    # Zipkin has only text for an event, so its exporter writes {name: attributes}.
    with suppress(ValueError, AttributeError):
        ((name, attributes),) = json.loads(name).items()
    return SpanEvent(name, log["timestamp"] * 1000, attributes)


def _pairs(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {tag["key"]: tag["value"] for tag in tags or ()}
