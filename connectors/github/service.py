"""GitHub's headers and rate limits."""

import httpx2

from ..kit.http import Service
from ..kit.http_errors import RateLimited, retry_after, seconds_until

_SECONDARY_LIMIT_SECONDS = 60


def _rate_limit(response: httpx2.Response) -> RateLimited | None:
    if response.status_code not in (403, 429):
        return None
    if (wait := retry_after(response)) is not None:
        return RateLimited(wait)
    if response.headers.get("x-ratelimit-remaining") == "0":
        reset = response.headers.get("x-ratelimit-reset", "")
        # Both times are whole seconds, so one more is sure to be past the reset.
        return RateLimited(seconds_until(response, int(reset)) + 1 if reset.isdecimal() else None)
    said = response.text.lower()
    if response.status_code == 429 or "rate limit" in said or "abuse detection" in said:
        return RateLimited(_SECONDARY_LIMIT_SECONDS, grows=True)
    return None


GITHUB = Service(
    token_variables=("GITHUB_PERSONAL_ACCESS_TOKEN", "GITHUB_TOKEN"),
    identity_path="/user",
    identify=lambda body: body["login"] and body["id"],
    forbidden_advice=(
        "Give the token the permission that it lacks, or authorise it for the organisation's "
        "single sign-on, then sync again."
    ),
    headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
    rate_limit=_rate_limit,
    path_words=("repos", "pulls", "search"),
)
