"""One list of transactions from files that overlap, whatever their order and form."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

import msgspec

from ..tables import fold
from .documents import Line
from .pairing import Side, pair
from .periods import Period

Key = tuple[date, int, str, int]


class Transaction(msgspec.Struct, gc=False):
    id: str
    line: Line  # As the form that gave the id has it.
    lines: dict[str, Line]  # By form.


def transaction_id(account_id: str, form: str, key: Key) -> str:
    return hashlib.sha256(msgspec.json.encode([account_id, form, *key])).hexdigest()[:32]


def keyed(lines: Iterable[Line]) -> Iterator[tuple[Key, Line]]:
    """Identical rows of one file are numbered, so two coffees stay two, and overlaps add none."""
    seen: Counter[tuple[date, int, str]] = Counter()
    for line in lines:
        alike = (line.day, line.cents, line.key)
        yield (*alike, seen[alike]), line
        seen[alike] += 1


class FormRows:
    """The rows of one form. Add the files oldest first, as the last spelling of a row stands.

    A row keeps its first key, also when a later file drops a column or rewords it.
    """

    def __init__(self) -> None:
        self.lines: dict[Key, Line] = {}
        self.windows: list[Period] = []
        self._by_day: dict[date, list[Key]] = defaultdict(list)
        self._aliases: dict[Key, Key] = {}  # A row's key in a later file, to its first.

    def add(self, lines: Iterable[Line], window: Period | None) -> list[Line]:
        """Returns the older rows that this file lacks strictly inside its own dates."""
        listed: set[Key] = set()
        new = []
        for key, line in keyed(lines):
            if key in self.lines:
                self._update(key, line, listed)
            else:
                new.append((key, line))
        if self.lines:
            new = self._match_respelled(new, window, listed)
        lacking = [
            self.lines[key]
            for day, keys in self._by_day.items()
            if window and window.first < day < window.last
            for key in keys
            if key not in listed
        ]
        for key, line in new:
            self.lines[key] = line
            self._by_day[line.day].append(key)
        if window:
            self.windows.append(window)
        return lacking

    def take(self) -> tuple[list[Key], list[Line]]:
        """Its keys in order, and their lines. It is empty afterwards, which saves memory."""
        keys = sorted(self.lines)
        lines = [self.lines[key] for key in keys]
        self.lines, self._by_day, self._aliases = {}, defaultdict(list), {}
        return keys, lines

    def _update(self, key: Key, line: Line, listed: set[Key]) -> None:
        listed.add(key)
        other = self.lines[key]
        if line.provisional:
            line, other = other, line
        if "card" in other.details:
            line.details.setdefault("card", other.details["card"])
        if other.unknown:
            listed_again = [(part.path, part.value) for part in line.unknown]
            line.unknown += tuple(p for p in other.unknown if (p.path, p.value) not in listed_again)
        if other.id_digests:
            line.id_digests = tuple({*line.id_digests, *other.id_digests})
        self.lines[key] = line

    def _match_respelled(
        self, new: list[tuple[Key, Line]], window: Period | None, listed: set[Key]
    ) -> list[tuple[Key, Line]]:
        """Updates the rows that this file has under another key. Returns those that are new."""
        for find in (self._known_alias, self._same_text, self._reworded):
            rest = []
            for key, line in new:
                found = find(key, line, window) if line.day in self._by_day else ()
                if first := next((other for other in found if other not in listed), None):
                    self._aliases[key] = first
                    self._update(first, line, listed)
                else:
                    rest.append((key, line))
            new = rest
        return new

    def _known_alias(self, key: Key, line: Line, window: Period | None) -> list[Key]:
        return [self._aliases[key]] if key in self._aliases else []

    def _same_text(self, key: Key, line: Line, window: Period | None) -> list[Key]:
        """The card tells two rows apart only where both files give it."""
        same = [other for other in self._rivals(line) if _bare(self.lines[other]) == _bare(line)]
        return sorted(same, key=lambda other: "card" not in self.lines[other].details)

    def _reworded(self, key: Key, line: Line, window: Period | None) -> list[Key]:
        """Two files list all of a day, and each has a row that the other lacks, with one amount
        and a text that is the other's or a part of it.
        """
        covered = window and window.covers_whole(line.day)
        if not (covered and any(earlier.covers_whole(line.day) for earlier in self.windows)):
            return []
        text = fold(line.text)
        others = ((other, fold(self.lines[other].text)) for other in self._rivals(line))
        return [other for other, old in others if old in text or text in old]

    def _rivals(self, line: Line) -> Iterator[Key]:
        card = line.details.get("card")
        for key in self._by_day[line.day]:
            if key[1] == line.cents and card in (None, self.lines[key].details.get("card", card)):
                yield key


def _bare(line: Line) -> str:
    """The key without the card that it may start with."""
    return line.key.removeprefix(line.details.get("card", "")).strip().upper()


def merge(account_id: str, piles: dict[str, FormRows], slack: timedelta) -> list[Transaction]:
    """Oldest first. A transaction takes its id from the first of the forms that has it.

    The days that two forms give for one transaction may differ by `slack`. Empties `piles`.
    """
    merged: list[Transaction] = []
    windows: list[Period] = []
    for form, form_rows in piles.items():
        keys, lines = form_rows.take()
        known = Side([transaction.line for transaction in merged], windows)
        partners = pair(Side(lines, form_rows.windows), known, slack) if merged and lines else {}
        for number, (key, line) in enumerate(zip(keys, lines, strict=True)):
            if number in partners:
                merged[partners[number]].lines[form] = line
            else:
                merged.append(
                    Transaction(transaction_id(account_id, form, key), line, {form: line})
                )
        windows = windows + form_rows.windows
    merged.sort(key=lambda transaction: transaction.line.day)
    return merged


def rows_by_form(*forms: str) -> dict[str, FormRows]:
    return {form: FormRows() for form in forms}
