"""What reading from Jaeger and from Axiom have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import httpx2

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.runs.spans.model import RUN, RUN_ID, Span

_TIMEOUT_SECONDS = 20


def host_of(url: str, variable: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname
    except ValueError:
        pass
    raise UsageError(f"{variable} is no http or https URL. Correct it.")


def is_loopback(host: str) -> bool:
    return host in ("127.0.0.1", "::1", "localhost")


def ask(service: str, variable: str, method: str, url: str, **request: Any) -> httpx2.Response:
    """`variable` is the setting that the URL came from. The URL itself may hold a password."""
    host = host_of(url, variable)
    try:
        response = httpx2.request(
            method, url, timeout=_TIMEOUT_SECONDS, trust_env=not is_loopback(host), **request
        )
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise PdppError(
            f"{service} at {host} did not answer ({type(error).__name__}). Check {variable}."
        ) from None
    if not response.is_success:
        advice = f"Check {variable}."
        if response.status_code in (401, 403, 404) and service == "Axiom":
            advice = "Check AXIOM_DATASET, and that AXIOM_TOKEN may query it and ingest into it."
        raise PdppError(f"{service} at {host} answered with HTTP {response.status_code}. {advice}")
    return response


@contextmanager
def unexpected_replies(service: str, variable: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError):
        raise PdppError(f"The reply is not one of {service}'s. Check {variable}.") from None


def window_of(run_id: str) -> tuple[datetime, datetime]:
    """A run that crashed is finished whenever the next command comes."""
    try:
        began = datetime.strptime(run_id.rpartition("-")[2], "%Y%m%dT%H%M%S%z")
        return began - timedelta(days=1), max(began, datetime.now(UTC)) + timedelta(days=1)
    except (ValueError, OverflowError):
        raise UsageError(f"{run_id!r} is no run's id. `pdpp runs` lists them.") from None


def one_trace(spans: list[Span], preferred: str | None) -> list[Span]:
    """Two homes can give a run the same id. This home's comes first, and else the latest."""
    if not spans:
        return []
    chosen = max(spans, key=lambda span: (span.trace_id == preferred, span.start_ns)).trace_id
    for span in spans:
        if span.name != RUN:
            span.attributes.pop(RUN_ID, None)  # The export put it there, to search by.
    return list({span.span_id: span for span in spans if span.trace_id == chosen}.values())
