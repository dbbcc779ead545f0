"""Slack's values, made regular. slackdump writes "" and 0 for what is absent."""

import re
import time
from typing import Any

from ..kit import Json

_TS = re.compile(r"[1-9][0-9]{8,9}\.[0-9]{1,9}")
_ID = re.compile(r"[A-Z][A-Z0-9_]+")
_URL_TOKEN = re.compile(r"(\?|&amp;|&)(?:t|token)=xox[a-z][-.\w%]*(&amp;|&)?")
_LAST_SECOND = 253_402_300_799  # Of the year 9999.


def without_tokens(value: str) -> str:
    """An export's file links carry a live access token, wherever they are quoted."""
    if "=xox" not in value:
        return value
    return _URL_TOKEN.sub(lambda found: found[1] if found[2] else "", value)


def text(value: object) -> str | None:
    return without_tokens(value) if value and isinstance(value, str) else None


def flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def number(value: object) -> int | None:
    """Old exports write numbers as strings."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}(\.0*)?", value):
        return int(value.partition(".")[0])
    return value if type(value) is int else None


def seconds(value: object) -> int | None:
    """A time since 1970. Slack gives some in milliseconds, such as a channel's `updated`."""
    found = number(value.partition(".")[0] if isinstance(value, str) else value) or 0
    while found > _LAST_SECOND:
        found //= 1000
    return found if found > 0 else None


def timestamp(value: object) -> str | None:
    """A `ts`. It stays text, as its trailing zeros are part of a key."""
    return value if isinstance(value, str) and _TS.fullmatch(value) else None


def microseconds(ts: str | None) -> int:
    whole, _, fraction = (ts or "0").partition(".")
    return int(whole + fraction[:6].ljust(6, "0"))


def iso(epoch: int | None, fraction: str = "") -> str | None:
    if not epoch:
        return None
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z", time.gmtime(epoch))


def id_of(item: object) -> str | None:
    found = item.get("id") if isinstance(item, dict) else None
    return found if isinstance(found, str) and _ID.fullmatch(found) else None


def part(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def texts(value: object) -> list[str] | None:
    if not isinstance(value, list):
        return None
    return [item for item in value if item and isinstance(item, str)]
