"""Times, as the wire spells them."""

from datetime import UTC, datetime

import msgspec


def iso_from_epoch(seconds: object) -> str | None:
    """UTC with milliseconds. What is no positive time gives None, never 1970."""
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not seconds > 0:
        return None
    try:
        moment = datetime.fromtimestamp(seconds, UTC)
    except (OverflowError, OSError, ValueError):
        return None
    text = msgspec.to_builtins(moment)  # Several times as fast as `isoformat`.
    return f"{text[:23]}Z" if moment.microsecond else f"{text[:19]}.000Z"


def parse_instant(text: object) -> datetime | None:
    """An ISO date or time. Without an offset it counts as UTC, as in the lake's partitions."""
    if not isinstance(text, str):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
