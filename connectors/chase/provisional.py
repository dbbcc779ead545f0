"""A checking row without a balance has not settled. A later file shows what became of it."""

from datetime import date
from typing import NamedTuple

from ..kit.books.documents import Document, Line
from ..kit.books.periods import Period
from .balances import chain


class _Extent(NamedTuple):
    as_of: date
    settled: tuple[date, int]  # Its last settled day, and that day's number of rows.
    opening: int | None
    closing: int | None


class Provisional:
    def __init__(self, documents: list[Document]) -> None:
        self._documents = documents
        self._extents: dict[int, _Extent] = {}

    def current_lines(self, document: Document) -> list[Line]:
        """Its lines, without the unsettled ones that a later file replaces."""
        lines = document.lines()
        if not any(line.provisional for line in lines):
            return lines
        later = [window for other in self._documents if (window := self._after(document, other))]
        return [
            line
            # Identical rows are numbered in order, and an older file has the settled ones.
            for line in sorted(lines, key=lambda line: line.provisional)
            if not (line.provisional and any(window.holds(line.day) for window in later))
        ]

    def _after(self, document: Document, other: Document) -> Period | None:
        """The days for which `other` is the more recent."""
        if other is document or not other.window or other.as_of < document.as_of:
            return None
        if other.form == "qfx":
            return other.window if other.as_of > document.as_of else None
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
