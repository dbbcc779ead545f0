"""Runs of days."""

from calendar import monthrange
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

DAY = timedelta(1)
POSTING_DELAY = timedelta(4)  # How far two files may differ on the day of one transaction.
OVERLAP = timedelta(7)  # What one download should share with the next.


class Period(NamedTuple):
    first: date
    last: date  # Included.
    stated: bool = True  # False when only the rows show it, so that it may really be longer.

    def holds(self, day: date) -> bool:
        return self.first <= day <= self.last

    def covers_whole(self, day: date) -> bool:
        """A download may end in the middle of a day. One without a stated range may start so."""
        return self.first < day < self.last or (self.stated and self.first == day < self.last)

    def overlaps(self, other: "Period") -> bool:
        return self.first <= other.last and other.first <= self.last

    def within(self, other: "Period") -> "Period | None":
        first, last = max(self.first, other.first), min(self.last, other.last)
        return Period(first, last) if first <= last else None

    def widened(self, by: timedelta) -> "Period":
        return Period(self.first - by, self.last + by)

    def on_wire(self) -> dict[str, str]:
        return {"since": self.first.isoformat(), "until": (self.last + DAY).isoformat()}

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"


def local_today() -> date:
    """In the connection's time zone."""
    return datetime.now().astimezone().date()


def months_before(day: date, months: int) -> date:
    year, month = divmod(12 * day.year + day.month - 1 - months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def union(periods: Iterable[Period]) -> list[Period]:
    joined: list[Period] = []
    for first, last, _ in sorted(periods):
        if joined and first <= joined[-1].last + DAY:
            joined[-1] = Period(joined[-1].first, max(joined[-1].last, last))
        elif first <= last:
            joined.append(Period(first, last))
    return joined


def without(periods: Iterable[Period], removed: Iterable[Period]) -> list[Period]:
    rest, cuts = [], union(removed)
    for period in union(periods):
        first = period.first
        for cut in filter(period.overlaps, cuts):
            rest.append(Period(first, cut.first - DAY))
            first = cut.last + DAY
        rest.append(Period(first, period.last))
    return union(rest)


def holes(windows: list[Period], quiet_days: int) -> list[Period]:
    """The days between the windows. Up to `quiet_days` beside an edge that no file states are
    taken for days without transactions.
    """
    starts = {window.first for window in windows if window.stated}
    ends = {window.last for window in windows if window.stated}
    return [
        Period(before.last + DAY, after.first - DAY)
        for before, after in pairwise(union(windows))
        if (before.last in ends and after.first in starts)
        or (after.first - before.last).days - 1 > quiet_days
    ]
