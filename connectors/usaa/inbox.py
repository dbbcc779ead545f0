"""Rows of `inbox_messages`, from a list whose dates have no year."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from ..kit import Json, encode
from ..kit.books.periods import DAY
from .pages import Message

_SUBJECT_CHARS = 120
_YEARS_BACK = 9  # Far enough for any 29 February.


def inbox_rows(messages: list[Message], today: date, stored: list[Json]) -> Iterator[Json]:
    """`messages` are newest first. Each gets the latest year that keeps them so."""
    known = {(date.fromisoformat(row["date_received"]), row["preview"]) for row in stored}
    read_up_to = max(known)[0] if known else date.min
    latest = today + DAY  # The bank's day may have begun before the owner's.
    seen: Counter[tuple[date, str]] = Counter()
    for message in messages:
        days = list(_possible_days(message, latest))
        day = days[0]
        if day < read_up_to:
            # It is not new. Deleting the messages around it must not move it to another year.
            day = next((each for each in days if (each, message.preview) in known), day)
        latest = day
        seen[day, message.preview] += 1
        identity = encode([day, message.preview, seen[day, message.preview]])
        yield {
            "id": hashlib.sha256(identity).hexdigest()[:32],
            "date_received": day,
            "status": "unread" if message.is_unread else "read",
            "subject": message.preview[:_SUBJECT_CHARS],
            "preview": message.preview,
        }


def _possible_days(message: Message, latest: date) -> Iterator[date]:
    if message.year:
        yield date(message.year, message.month, message.day)
        return
    for year in range(latest.year, latest.year - _YEARS_BACK, -1):
        with suppress(ValueError):
            if (day := date(year, message.month, message.day)) <= latest:
                yield day
