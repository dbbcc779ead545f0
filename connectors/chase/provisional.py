"""A checking row without a balance has not settled. A later file shows what became of it."""

from datetime import date
from typing import NamedTuple

from ..kit.books.documents import Document, Line
from ..kit.books.merge import Transaction
from ..kit.books.periods import POSTING_DELAY, Period
from ..kit.tables import fold
from .balances import chain

_TELLING_CHARS = 5


class _Extent(NamedTuple):
    as_of: date
    settled: tuple[date, int]  # Its last settled day, and that day's number of rows.
    opening: int | None
    closing: int | None


class Provisional:
    def __init__(self, documents: list[Document]) -> None:
        self._documents = documents
        self._extents: dict[int, _Extent] = {}

    def split(self, document: Document, lines: list[Line]) -> tuple[list[Line], list[Line]]:
        """Its lines that stand, and the unsettled ones that a later file replaces."""
        if not any(line.provisional for line in lines):
            return lines, []
        later = [window for other in self._documents if (window := self._after(document, other))]
        current: list[Line] = []
        gone: list[Line] = []
        for line in lines:
            is_gone = line.provisional and any(window.holds(line.day) for window in later)
            (gone if is_gone else current).append(line)
        return current, gone

    def _after(self, document: Document, other: Document) -> Period | None:
        """The days for which `other` is the more recent."""
        if other is document or not other.window or other.as_of < document.as_of:
            return None
        if other.form == "qfx":
            return other.window if other.as_of > document.as_of else None
        if other.form == "csv" and other.fetched and document.fetched:
            return other.window if other.fetched > document.fetched else None
        ours, theirs = self._extent(document), self._extent(other)
        if (theirs.as_of, theirs.settled) <= (ours.as_of, ours.settled):
            return None
        if ours.closing is not None and theirs.opening == ours.closing:
            # It goes on from our last balance, so nothing settled in between.
            return Period(min(ours.settled[0], other.window.first), other.window.last)
        return other.window

    def _extent(self, document: Document) -> _Extent:
        if id(document) not in self._extents:
            extent = _Extent(document.as_of, (date.min, 0), None, None)
            if links := chain(document.lines()):
                last = links[-1][0]
                settled = (last, sum(day == last for day, _, _ in links))
                extent = _Extent(document.as_of, settled, links[0][1], links[-1][2])
            self._extents[id(document)] = extent
        return self._extents[id(document)]


def pass_on_forgetting(line: Line, its_file: list[Line], transactions: list[Transaction]) -> None:
    """What a forgotten, unsettled row became is forgotten too, if only one row can be that.

    Such a row is new since the file, and has kept two of day, amount and text.
    """
    near = Period(line.day, line.day).widened(POSTING_DELAY)
    new = [each for each in transactions if near.holds(each.line.day)]
    if any(set(line.id_digests) & set(x.id_digests) for each in new for x in each.lines.values()):
        return
    for other in its_file:
        same = [each for each in new if _kept(other, each)[:2] == (True, True)]
        if same and other is not line:
            new.remove(max(same, key=lambda each: _kept(other, each)))
    exact = [each for each in new if all(_kept(line, each))]
    likely = exact[-1:] or [each for each in new if sum(_kept(line, each)) == 2]
    if len(likely) == 1:
        likely[0].line.id_digests += line.id_digests


def _kept(line: Line, transaction: Transaction) -> tuple[bool, bool, bool]:
    """The day, the amount and the text. A QFX cuts a text short, and settling adds to one."""
    text, others = fold(line.text), (fold(other.text) for other in transaction.lines.values())
    pairs = (sorted((text, other), key=len) for other in others)
    is_alike = any(a == b or (len(a) >= _TELLING_CHARS and a in b) for a, b in pairs)
    return line.day == transaction.line.day, line.cents == transaction.line.cents, is_alike
