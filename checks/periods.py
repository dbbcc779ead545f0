"""A period in words. Periods are no record values, so findings may name them."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo


def period_text(bounds: tuple[datetime | None, datetime | None], timezone: str) -> str:
    """Its first and its last day. The end that is given is exclusive."""
    since, until = (bound and _local(bound, timezone) for bound in bounds)
    first: date | None = since.date() if since else None
    last = (until - timedelta(microseconds=1)).date() if until and until.year > 1 else None
    if first and last:
        return str(first) if first >= last else f"{first} to {last}"
    if first or last:
        return f"the time from {first} on" if first else f"the time up to {last}"
    return "the whole period"


def _local(moment: datetime, timezone: str) -> datetime:
    """A midnight already names its day, whatever the owner's zone."""
    is_plain = moment.time() == time.min or moment.year in (1, 9999)
    return moment if is_plain else moment.astimezone(ZoneInfo(timezone))
