"""One list of transactions from files that overlap, whatever their order and form."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

import msgspec

from .documents import Line
from .pairing import Side, pair
from .periods import Period

Key = tuple[date, int, str, int]


class Transaction(msgspec.Struct, gc=False):
    id: str
    line: Line  # As the form that gave the id has it.
    lines: dict[str, Line]  # By form.


def keyed(lines: Iterable[Line]) -> Iterator[tuple[Key, Line]]:
    """Identical rows of one file are numbered, so two coffees stay two, and overlaps add none."""
    seen: Counter[tuple[date, int, str]] = Counter()
    for line in lines:
        alike = (line.day, line.cents, line.key)
        yield (*alike, seen[alike]), line
        seen[alike] += 1


class Pile:
    """The rows of one form. Add the files oldest first, as the last spelling of a row stands."""

    def __init__(self) -> None:
        self.lines: dict[Key, Line] = {}
        self.windows: list[Period] = []

    def add(self, lines: Iterable[Line], window: Period | None) -> None:
        for key, line in keyed(lines):
            if not line.provisional or key not in self.lines:
                self.lines[key] = line
        if window:
            self.windows.append(window)


def merge(account_id: str, piles: dict[str, Pile], slack: timedelta) -> list[Transaction]:
    """Oldest first. A transaction takes its id from the first of the forms that has it.

    The days that two forms give for one transaction may differ by `slack`. Empties the piles.
    """
    merged: list[Transaction] = []
    windows: list[Period] = []
    for form, pile in piles.items():
        keys = sorted(pile.lines)
        lines = [pile.lines[key] for key in keys]
        pile.lines.clear()
        known = Side([transaction.line for transaction in merged], windows)
        partners = pair(Side(lines, pile.windows), known, slack) if merged and lines else {}
        for number, (key, line) in enumerate(zip(keys, lines, strict=True)):
            if number in partners:
                merged[partners[number]].lines[form] = line
            else:
                identity = hashlib.sha256(msgspec.json.encode([account_id, form, *key]))
                merged.append(Transaction(identity.hexdigest()[:32], line, {form: line}))
        windows = windows + pile.windows
    merged.sort(key=lambda transaction: transaction.line.day)
    return merged


def piles_of(*forms: str) -> dict[str, Pile]:
    return {form: Pile() for form in forms}
