"""Times as the wire writes them."""

import re
from datetime import UTC, date, datetime, timedelta

_RFC_3339 = re.compile(
    r"\d{4}-\d\d-\d\d[Tt](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:[0-5]\d)", re.ASCII
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_instant(text: str) -> datetime | None:
    """An RFC 3339 date-time, cut (never rounded) to microseconds."""
    if not _RFC_3339.fullmatch(text):
        return None
    try:
        return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def parse_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if _DATE.fullmatch(text) else None
    except ValueError:
        return None


def moment_of(value: object) -> datetime | None:
    """When a consent time says it happened. Lenient: a time with no zone is read as UTC."""
    try:
        if isinstance(value, str) and _DATE.match(value):
            moment = datetime.fromisoformat(value.upper())
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
            return _EPOCH + timedelta(seconds=int(value))
    except (ValueError, OverflowError):
        # A leap second, say: the date that is written still places it.
        day = parse_date(value[:10]) if isinstance(value, str) else None
        return datetime(day.year, day.month, day.day, tzinfo=UTC) if day else None
    return None


def format_instant(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
