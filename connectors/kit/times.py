"""Times, as the wire spells them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001  # Without a zone, a time is written twice as fast.


def iso_from_epoch(seconds: object) -> str | None:
    """UTC with milliseconds. What is no positive time gives None, never 1970."""
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not seconds > 0:
        return None
    try:
        moment = _EPOCH + timedelta(0, seconds)
    except OverflowError:
        return None
    return f"{moment.isoformat('T', 'milliseconds')}Z"


def parse_instant(text: object) -> datetime | None:
    """An ISO date or time. Without an offset it counts as UTC, as in the lake's partitions."""
    if not isinstance(text, str):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
