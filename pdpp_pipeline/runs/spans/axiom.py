"""A run's spans to and from Axiom. Written from its API reference, and tried against a mock."""

import json
import os
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.runs.spans.model import RUN_ID, Span, SpanEvent
from pdpp_pipeline.runs.spans.remote import ask, host_of, is_loopback, unexpected_replies, window_of

VARIABLE = "AXIOM_URL"
_DEFAULT_URL = "https://api.axiom.co"
_MOST_ROWS = 10_000
_TIME = re.compile(r"([^.]+?)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)")
_DURATION = re.compile(r"([\d.]+)(ns|[uµμ]s|ms|s|m|h)")
_NANOSECONDS = {"ns": 1, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}


def ingest(otlp: bytes) -> bytes:
    """Returns the reply, which may reject some spans."""
    url, dataset, headers = _account()
    headers |= {"X-Axiom-Dataset": dataset, "Content-Type": "application/x-protobuf"}
    return ask("Axiom", VARIABLE, "POST", f"{url}/v1/traces", content=otlp, headers=headers).content


def fetch_spans(run_id: str) -> list[Span]:
    (url, dataset, headers), (since, until) = _account(), window_of(run_id)
    query = {
        "apl": f"[{json.dumps(dataset)}] | where ['attributes.custom']['{RUN_ID}'] =="
        f" {json.dumps(run_id)} | limit {_MOST_ROWS}",
        "startTime": since.isoformat(),
        "endTime": until.isoformat(),
    }
    url = f"{url}/v1/datasets/_apl?format=tabular"
    response = ask("Axiom", VARIABLE, "POST", url, json=query, headers=headers)
    with unexpected_replies("Axiom", VARIABLE):
        reply = response.json()
        if reply["status"].get("isPartial"):
            raise PdppError("Axiom gave only a part of the spans. Try again.")
        return [
            _span(dict(zip((field["name"] for field in table["fields"]), row, strict=True)))
            for table in reply["tables"]
            for row in zip(*table.get("columns") or (), strict=True)
        ]


def _account() -> tuple[str, str, dict[str, str]]:
    url = (os.environ.get(VARIABLE) or _DEFAULT_URL).rstrip("/")
    token, dataset = (os.environ.get(name, "").strip() for name in ("AXIOM_TOKEN", "AXIOM_DATASET"))
    if not (token and dataset and (token + dataset).isascii()):
        raise UsageError("Set AXIOM_TOKEN to an API token, and AXIOM_DATASET to a dataset's name.")
    if not is_loopback(host_of(url, VARIABLE)) and not url.startswith("https:"):
        raise UsageError(f"{VARIABLE} must start with https, since the token goes there.")
    headers = {"Authorization": f"Bearer {token}"}
    if organisation := os.environ.get("AXIOM_ORG_ID"):
        headers["X-Axiom-Org-Id"] = organisation
    return url, dataset, headers


def _span(row: dict[str, Any]) -> Span:
    # Those of OpenTelemetry's own conventions have a column each. The others share a map.
    attributes = dict(row.pop("attributes.custom", None) or {})
    for column, value in row.items():
        if column.startswith("attributes.") and value is not None:
            attributes[column.removeprefix("attributes.")] = value
    start = _instant(row["_time"])
    failed = row.get("error") or str(row.get("status.code")).lower() == "error"
    return Span(
        trace_id=row["trace_id"],
        span_id=row["span_id"],
        parent_id=row.get("parent_span_id") or None,
        name=row["name"],
        start_ns=start,
        end_ns=start + _duration(row["duration"]),
        status="error" if failed else "ok",
        message=row.get("status.message") or "",
        attributes=attributes,
        events=[
            SpanEvent(e["name"], _instant(e.get("timestamp", start)), e.get("attributes") or {})
            for e in row.get("events") or ()
        ],
    )


def _instant(value: str | int | float) -> int:
    """In nanoseconds, which a datetime cannot hold."""
    if not isinstance(value, str):
        return int(value)
    whole, fraction, zone = _TIME.findall(value)[0]
    seconds = int(datetime.fromisoformat(whole + zone).timestamp())
    return seconds * 10**9 + int(fraction[:9].ljust(9, "0"))


def _duration(value: str | int | float) -> int:
    """Nanoseconds, or text such as 1m2.5s."""
    if not isinstance(value, str):
        return int(value)
    parts = _DURATION.findall(value)
    return int(sum(Decimal(number) * _NANOSECONDS.get(unit, 1000) for number, unit in parts))
