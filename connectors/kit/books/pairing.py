"""Pair the rows of two forms one to one, where their text cannot be compared for equality."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from functools import lru_cache
from itertools import product
from operator import attrgetter

from .documents import Line
from .periods import Period, union

_WORD = re.compile(r"[A-Z]{3,}|[0-9]{3,}")
_MAX_COMPARISONS = 2500
_NONE = timedelta()


class Side:
    def __init__(self, lines: list[Line], windows: list[Period]) -> None:
        self.lines = lines
        self._covered = union(windows)

    def covers(self, line: Line, before: timedelta = _NONE, after: timedelta = _NONE) -> bool:
        """Whether one window has the line's day, with these spans before and after it."""
        day = line.posted or line.day
        return any(first + before <= day <= last - after for first, last, _ in self._covered)


def pair(new: Side, known: Side, slack: timedelta) -> dict[int, int]:
    """Positions in `new`, each with its partner's position in `known`.

    Where their days differ, those of `new` are expected to be the later, as posting days are.
    """
    partners: dict[int, int] = {}
    for day_of in (attrgetter("day"), attrgetter("posted")):
        _pair_on_one_day(new, known, day_of, partners)
    if slack:
        _NearDays(new, known, slack, partners).pair()
    return partners


def _pair_on_one_day(
    new: Side, known: Side, day_of: Callable[[Line], date | None], partners: dict[int, int]
) -> None:
    taken = set(partners.values())
    by_day: dict[date, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for ours, line in enumerate(new.lines):
        if ours not in partners and (day := day_of(line)):
            by_day[day][0].append(ours)
    for theirs, line in enumerate(known.lines):
        if theirs not in taken and line.day in by_day:
            by_day[line.day][1].append(theirs)

    for left, right in (
        group for both in by_day.values() for group in _by_cents(new, known, *both)
    ):
        if not 1 < len(left) * len(right) <= _MAX_COMPARISONS:
            partners.update(zip(left, right, strict=False))
            continue
        # Two shops may charge the same amount on one day. Each keeps its own text.
        by_likeness = sorted(
            product(left, right), key=lambda p: -_likeness(new.lines[p[0]], known.lines[p[1]])
        )
        for ours, theirs in by_likeness:
            if ours not in partners and theirs not in taken:
                partners[ours] = theirs
                taken.add(theirs)


def _by_cents(
    new: Side, known: Side, left: list[int], right: list[int]
) -> Iterable[tuple[list[int], list[int]]]:
    groups: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for ours in left:
        groups[new.lines[ours].cents][0].append(ours)
    for theirs in right:
        groups[known.lines[theirs].cents][1].append(theirs)
    return groups.values()


def _likeness(one: Line, other: Line) -> int:
    return len(_words(one.text) & _words(other.text))


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(word.lstrip("0") for word in _WORD.findall(text.upper()))


class _NearDays:
    """Pairs what is left over, across days.

    A row needs a partner if the other form covers its day. Where one form dates a daily fare a day
    later than the other, each fare has been paired with its neighbour, and the two left over are a
    week apart. So a row that needs a partner may take one whose own partner can move on.
    """

    def __init__(self, new: Side, known: Side, slack: timedelta, partners: dict[int, int]) -> None:
        self._new, self._known, self._slack = new, known, slack
        self._partners = partners
        self._owners = {theirs: ours for ours, theirs in partners.items()}
        self._by_cents: dict[int, list[tuple[date, int]]] = defaultdict(list)
        for theirs, line in enumerate(known.lines):
            self._by_cents[line.cents].append((line.day, theirs))
        for rows in self._by_cents.values():
            rows.sort()

    def pair(self) -> None:
        self._pair_directly(all)
        self._shift_all(self._known.covers, self._new.covers)
        # One end may lie outside the other form, if the other end is sure to have a partner.
        self._shift_all(lambda line: self._known.covers(line, before=self._slack), lambda _: True)
        self._shift_all(lambda _: True, lambda line: self._new.covers(line, after=self._slack))
        self._pair_directly(any)  # At the edge of a file, only one of the two days is in both.

    def _unpaired(self) -> list[int]:
        return [ours for ours in range(len(self._new.lines)) if ours not in self._partners]

    def _near(self, ours: int) -> Iterator[int]:
        line = self._new.lines[ours]
        rows = self._by_cents.get(line.cents, [])
        days = (line.day, line.posted or line.day)
        start = bisect_left(rows, (min(days) - self._slack, -1))
        stop = bisect_right(rows, (max(days) + self._slack, len(self._known.lines)))
        return (theirs for _, theirs in rows[start:stop])

    def _pair_directly(self, enough: Callable[[tuple[bool, bool]], bool]) -> None:
        for ours in self._unpaired():
            line = self._new.lines[ours]
            free = [
                (-_likeness(line, other), abs(other.day - line.day), theirs)
                for theirs in self._near(ours)
                if theirs not in self._owners
                and (other := self._known.lines[theirs])
                and enough((self._known.covers(line), self._new.covers(other)))
            ]
            if free:
                self._link(ours, min(free)[2])

    def _shift_all(
        self, may_start: Callable[[Line], bool], may_end: Callable[[Line], bool]
    ) -> None:
        dead_ends: set[int] = set()
        for ours in self._unpaired():
            if may_start(self._new.lines[ours]):
                self._shift(ours, may_end, dead_ends)

    def _shift(self, start: int, may_end: Callable[[Line], bool], dead_ends: set[int]) -> None:
        reached_from: dict[int, int] = {}
        queue = deque([start])
        while queue:
            ours = queue.popleft()
            for theirs in self._near(ours):
                if theirs in reached_from or theirs in dead_ends:
                    continue
                reached_from[theirs] = ours
                if theirs in self._owners:
                    queue.append(self._owners[theirs])
                elif may_end(self._known.lines[theirs]):
                    freed: int | None = theirs
                    while freed is not None:
                        freed = self._link(reached_from[freed], freed)
                    return
        dead_ends.update(reached_from)

    def _link(self, ours: int, theirs: int) -> int | None:
        """Returns the partner that `ours` had before."""
        before = self._partners.get(ours)
        self._partners[ours], self._owners[theirs] = theirs, ours
        return before
