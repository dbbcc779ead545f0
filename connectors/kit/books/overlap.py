"""Whether two sets of files are of one account, judged by the rows on the days that both cover."""

from collections.abc import Iterable
from datetime import date

from .documents import Document
from .periods import Period, union

_AMOUNTS_NEEDED = 3
_EXACT_ROWS_NEEDED = 2


class Footprint:
    """The days that some documents cover, and each day's amounts with their rows' keys."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._covered: list[Period] = []
        self._days: dict[date, dict[int, set[str]]] = {}
        self._posted: set[tuple[date, int]] = set()
        for document in documents:
            self._covered += [document.window] if document.window else []
            for line in document.lines():
                self._days.setdefault(line.day, {}).setdefault(line.cents, set()).add(line.key)
                if line.posted:
                    self._posted.add((line.posted, line.cents))

    def absorb(self, other: "Footprint") -> None:
        self._covered = union(self._covered + other._covered)
        self._posted |= other._posted
        for day, amounts in other._days.items():
            for cents, keys in amounts.items():
                self._days.setdefault(day, {}).setdefault(cents, set()).update(keys)

    def repeats(self, other: "Footprint", *, either_sign: bool = False) -> bool:
        """Whether most of its rows on the shared days are the other's, and enough to be no chance.

        Fewer are enough if their texts are equal too, and one if neither side has any other.
        """
        ours = self._within(other._covered)
        for sign in (1, -1) if either_sign else (1,):
            keys = [(own, other._keys(day, sign * cents)) for day, cents, own in ours]
            matches = sum(theirs is not None for _, theirs in keys)
            exact = sum(not own.isdisjoint(theirs or ()) for own, theirs in keys)
            if 2 * matches > len(ours) and (
                matches >= _AMOUNTS_NEEDED
                or exact >= _EXACT_ROWS_NEEDED
                or exact == len(ours) == len(other._within(self._covered))
            ):
                return True
        return False

    def _within(self, periods: list[Period]) -> list[tuple[date, int, set[str]]]:
        shared = [period for period in union(periods) if any(map(period.overlaps, self._covered))]
        return [
            (day, cents, keys)
            for day, amounts in (self._days.items() if shared else ())
            if any(period.holds(day) for period in shared)
            for cents, keys in amounts.items()
        ]

    def _keys(self, day: date, cents: int) -> set[str] | None:
        return self._days.get(day, {}).get(cents, set() if (day, cents) in self._posted else None)
