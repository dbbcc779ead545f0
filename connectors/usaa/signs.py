"""Card exports differ in whether charges are positive."""

from collections.abc import Iterable

from ..kit.books.documents import Document, Line
from .exports import pays_a_card

_SETTINGS = {"positive": -1, "negative": 1}


class CardSigns:
    """A week's download seldom has a payment, so the longer ones before it vouch for it."""

    def __init__(self, documents: list[Document], setting: str | None) -> None:
        self._setting = _SETTINGS.get(setting or "")
        self._latest: int | None = None
        self._rows: set[tuple[object, ...]] = set()
        for document in documents:
            if document.fetched and document.form != "statement":
                lines = document.lines()
                if sign := _by_payments(lines) or self._by_shared_rows(lines):
                    self._latest = sign
                    self._rows |= {(line.day, line.key, line.cents * sign) for line in lines}

    def of(self, document: Document, lines: list[Line]) -> int | None:
        """The factor that makes a file's payments positive. None if nothing tells."""
        if not lines:
            return 1
        sign = _by_payments(lines) or self._by_shared_rows(lines) or self._setting
        return sign or (self._latest if document.fetched else None)

    def _by_shared_rows(self, lines: list[Line]) -> int | None:
        rows = self._rows
        return _majority(
            ((x.day, x.key, x.cents) in rows) - ((x.day, x.key, -x.cents) in rows) for x in lines
        )


def _by_payments(lines: list[Line]) -> int | None:
    return _majority((line.cents > 0) - (line.cents < 0) for line in lines if pays_a_card(line))


def _majority(votes: Iterable[int]) -> int | None:
    total = sum(votes)
    return (total > 0) - (total < 0) or None
