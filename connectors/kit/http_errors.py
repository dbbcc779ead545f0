"""The ways in which a request fails, each with its code and recovery hint."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from .errors import Failure, Hint
from .run import Run

_RATE_LIMIT_GROUND = "the API's rate limit"


class HttpFailure(Failure):
    """One request failed. Others may still succeed, so a connector may turn this into a gap."""

    def __init__(
        self, code: str, message: str, hint: Hint = "manual_action_required", status: int = 0
    ) -> None:
        super().__init__(code, message, hint)
        self.status = status


class Transient(HttpFailure):
    """Worth another try, after `wait` seconds if the server named any."""

    def __init__(self, code: str, message: str, status: int = 0, wait: float | None = None) -> None:
        super().__init__(code, message, "retry_by_runtime", status)
        self.wait = wait


class RateLimited(Exception):
    """`wait` is None when unknown. It `grows` from try to try when it is only a guess."""

    def __init__(self, wait: float | None, *, grows: bool = False) -> None:
        super().__init__(wait)
        self.wait, self.grows = wait, grows

    def leave_gaps(self, run: Run, unfinished: Iterable[str]) -> None:
        """End the run as partial. `within_rate_limit` closes these gaps."""
        when = "within the hour"
        if self.wait is not None:
            when = f"in {max(1, math.ceil(self.wait / 60))} min"
        message = (
            f"{run.manifest['display_name']}'s rate limit was reached. What was read is kept. "
            f"Sync again {when} to go on from there."
        )
        for stream in unfinished:
            run.skip(
                stream, "rate_limited", message, ground=_RATE_LIMIT_GROUND, hint="retry_by_runtime"
            )


def within_rate_limit(run: Run) -> None:
    """Close the gaps of earlier rate limits, but for those that this run left again."""
    run.covered(_RATE_LIMIT_GROUND)


def refusal(
    response: httpx2.Response, name: str, request: str, token_variable: str, forbidden_advice: str
) -> Failure:
    """The body is never quoted: it may echo the token or a record."""
    status = response.status_code
    if status == 401:
        return Failure(
            "auth_failed",
            f"{name} refused the token (HTTP 401): it is wrong, expired or revoked. "
            f"Make a new one, and give it as {token_variable} with `pdpp secret set`.",
            "refresh_credentials",
        )
    said = f"{name} answered {request} with HTTP {status}."
    if status == 408 or status >= 500:
        return Transient("server_error", f"{said} Sync again later.", status, retry_after(response))
    if status == 403:
        return HttpFailure("forbidden", f"{said} {forbidden_advice}", status=status)
    if status == 410:
        advice = "That is gone for good. If the API has changed, upgrade pdpp-pipeline."
        return HttpFailure("not_found", f"{said} {advice}", status=status)
    if status == 404:
        advice = "Check the option `base_url`, and what the token may see."
        return HttpFailure("not_found", f"{said} {advice}", status=status)
    if status == 451:
        advice = "It is blocked for legal reasons; only the provider can lift that."
        return HttpFailure("blocked", f"{said} {advice}", "upstream_unblock", status)
    advice = "Its API may have changed: upgrade pdpp-pipeline, or report this."
    return HttpFailure("request_refused", f"{said} {advice}", "retry_on_connector_upgrade", status)


def server_time(response: httpx2.Response) -> datetime | None:
    return _http_date(response.headers.get("date", ""))


def seconds_until(response: httpx2.Response, epoch_seconds: float) -> float:
    """By the server's own clock, since ours may be wrong."""
    return max(0, epoch_seconds - (server_time(response) or datetime.now(UTC)).timestamp())


def retry_after(response: httpx2.Response) -> float | None:
    """The header holds either seconds or a date."""
    text = response.headers.get("retry-after", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    moment = _http_date(text)
    return seconds_until(response, moment.timestamp()) if moment else None


def _http_date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
