"""A JSON value as the type that it should have. Every key of ChatGPT's is optional."""

from typing import Any

from ..kit import Json, iso_from_epoch, parse_instant


def as_time(value: object) -> str | None:
    """Epoch seconds, as in a chat; or ISO, as in the site's lists; or text, or milliseconds."""
    if isinstance(value, str):
        moment = parse_instant(value) if "-" in value else None
        try:
            value = moment.timestamp() if moment else float(value)
        except ValueError:
            return None
    if isinstance(value, (int, float)) and 1e11 < value < 1e14:  # As seconds: after the year 5000.
        value /= 1000
    return iso_from_epoch(value)


def as_object(value: object) -> Json:
    return value if type(value) is dict else {}


def as_list(value: object) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: object) -> str | None:
    if type(value) is str:
        return value or None
    return str(value) if value is not None and type(value) in (int, float) else None


def as_flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None
