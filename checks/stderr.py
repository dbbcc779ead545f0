"""HTTP statuses in a connector's log. Its text may quote a record, so only a status is taken."""

import re
from typing import NamedTuple

from pdpp_pipeline.store.traces.store import Trace

_TAIL_BYTES = 16_000
_LAST_LINES = 3
# A bare number may be a count or a line, so a status needs a word or a sign that marks it.
_STATUS = re.compile(
    r"""(?: \bHTTP(?:/[\d.]+"?|\ ?Error|\ code)? | (?:\b|_)status(?:[ _]?code)? | (?<!exit\ )\bcode
          | \b(?:error|got|received|returned|answered|replied|responded|response|failed|with)
          | [-=]> | → | \b(?:GET|POST|PUT)\ \S+ )
        ["']?[\s:=(\[<]*(?:an?\ )? ([245]\d\d) \b (?![.,-]\d|\ ?(?:\w+s\b|new|of\b|more|ms))
      | (?<![\w.,]) ([245]\d\d) [\s:()\]-]*
        (?:OK\b|Unauthori[sz]ed|Forbidden|Gone|Too\ Many|Client\ Error|Server\ Error|Service\ Un
          |Bad\ (?:Request|Gateway|Credentials)|Not\ Found|Internal|Rate|from\ |error\b|response\b
          |invalid[ _]token|token\ expired)""",
    re.IGNORECASE | re.VERBOSE,
)
_PHRASES = {
    401: r"\bunauthori[sz]ed\b|\b(?:invalid|expired|bad)[ _](?:access[ _])?(?:token|credentials)"
    r"|\btoken (?:has )?expired|\bauthentication failed",
    429: r"too many requests|\brate[ _-]?limit(?:ed| exceeded| reached| hit)|\bquota exceeded",
}
_GAVE_UP = re.compile(r"g[ia]v(?:e|ing) up|stopping|abort|exhausted|no more retries", re.I)
_WILL_RETRY = re.compile(r"retry(?!-after)|again|wait|sleep|back(?:ing)?[ -]?off|refresh", re.I)
_RECOVERED = re.compile(r"\bok\b|succe|resum|refreshed|recovered|\bfetched [1-9]", re.I)


class Refusal(NamedTuple):
    status: int
    gave_up: bool
    will_retry: bool


def end_of_stderr(trace: Trace, size: int = _TAIL_BYTES) -> str:
    try:
        with trace.stderr.open("rb") as file:
            file.seek(max(trace.stderr.stat().st_size - size, 0))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


def status_in(message: str) -> int | None:
    """The status of a failed request, for connectors that give it in no other way."""
    status = _last_status(message)
    return status if status and status >= 400 else None


def last_refusal(log: str) -> Refusal | None:
    """The failed request that a log ends with, unless something went well after it."""
    lines = [line[:1000] for line in log.splitlines() if line.strip()][-_LAST_LINES:]
    for number in reversed(range(len(lines))):
        if status := status_in(lines[number]):
            rest = "\n".join(lines[number:])
            return Refusal(status, bool(_GAVE_UP.search(rest)), bool(_WILL_RETRY.search(rest)))
        if _last_status(lines[number]) or _RECOVERED.search(lines[number]):
            break
    return None


def _last_status(text: str) -> int | None:
    if found := _STATUS.findall(text):
        return int(max(found[-1]))
    return next(
        (status for status, words in _PHRASES.items() if re.search(words, text, re.I)), None
    )
