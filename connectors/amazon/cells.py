"""The values in Amazon's cells."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, TypeVar

from ..kit import parse_instant
from ..kit.money import Amounts, BadValue, Dates, cents

T = TypeVar("T")

_NULLS = {"", "not available", "not applicable"}
_EXCUSE = "Due to technical limitations"
_AMOUNT_COLUMNS = (
    *("Total Owed", "Unit Price", "Unit Price Tax", "Shipping Charge"),
    *("Transaction Amount", "Price", "Refund Amount"),
)
_DATE_COLUMNS = ("Order Date", "Ship Date", "Refund Date", "Creation Date")
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}")
_CLOCK = re.compile(r"[ T]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?:\.[0-9]+)? ?([AP]M)?")
_DAY_FRACTION = re.compile(r"[0-9]{5}[.,]([0-9]+)")
_EXPONENT = re.compile(r"[0-9][.,]?[0-9]*[eE]\+[0-9]+")


class Part(NamedTuple):
    """A cell or a line that the connector has no rule for."""

    path: str
    value: Any
    place: str  # With its file.


def is_null(text: str) -> bool:
    return text.lower() in _NULLS or text.startswith(_EXCUSE)


def decimal_places(currency: str | None) -> int:
    return 0 if currency in ("JPY", "KRW", "CLP") else 2


def _first(text: str) -> str:
    return text.partition(" and ")[0]


class Spelling:
    """How one file writes amounts and dates."""

    def __init__(self, place: str, date_order: str | None) -> None:
        self.amounts, self.dates = Amounts(), Dates(place, order=date_order)

    def see(self, cells: dict[str, str], line: int) -> None:
        for column in _AMOUNT_COLUMNS:
            if text := cells.get(column):
                self.amounts.see(text)
        for column in _DATE_COLUMNS:
            if (text := cells.get(column)) and not _ISO_TIME.match(text):
                self.dates.see(_first(text), line)


class Cells:
    """One row. A `BadValue` from it names the column."""

    def __init__(self, cells: dict[str, str], spelling: Spelling) -> None:
        self.faults: list[str] = []  # Of cells without which the row can still be stored.
        self.unreadable: dict[str, str] = {}  # Those cells, by column.
        self._cells, self._spelling = cells, spelling

    def text(self, column: str) -> str | None:
        text = self._cells.get(column, "")
        return None if is_null(text) else text

    def code(self, column: str) -> str | None:
        """An id or a currency. A spreadsheet marks text with an apostrophe."""
        text = self.text(column)
        return text and (unicodedata.normalize("NFKC", text).strip("'. ").upper() or None)

    def order_id(self) -> str:
        found = self.code("Order ID")
        if not found or " " in found or not any(map(str.isdigit, found)):
            raise BadValue("Order ID is empty or no id")
        return found

    def asin(self) -> str | None:
        found = self.code("ASIN")
        if found and _EXPONENT.fullmatch(found):
            self.faults.append("ASIN was rounded by a spreadsheet")
            return None
        # A spreadsheet drops the zeros in front of an ISBN.
        return found.zfill(10) if found and found.isdigit() else found

    def amount(self, column: str, currency: str | None) -> int | None:
        amounts, places = self._spelling.amounts, decimal_places(currency)
        return self._read(
            column, lambda text: amounts.cents(text, places=places, currency=currency or "")
        )

    def count(self, column: str) -> int | None:
        return self._read(column, lambda text: cents(text, places=0))

    def moment(self, column: str) -> str | None:
        """A UTC time to the second, or a bare date if the cell has no more."""
        return self._read(column, self._moment)

    def lenient(self, read: Callable[..., T | None], column: str, *more: object) -> T | None:
        try:
            return read(column, *more)
        except BadValue as error:
            self.unreadable[column] = self._cells[column]
            self.faults.append(str(error))
            return None

    def _read(self, column: str, parse: Callable[[str], T]) -> T | None:
        text = self.text(column)
        try:
            return None if text is None else parse(text)
        except BadValue as error:
            raise BadValue(f"{column} {error}") from None

    def _moment(self, text: str) -> str:
        text = _first(text).removesuffix(" UTC")
        try:
            if _ISO_TIME.match(text) and (exact := parse_instant(text)):
                moment = exact.astimezone(UTC)
            else:
                day = self._spelling.dates.date(text)
                if (respelled := _with_clock(day, text)) is None:
                    return day.isoformat()
                moment = respelled
        except (ValueError, OverflowError):
            raise BadValue("is not a date") from None
        return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def _with_clock(day: date, text: str) -> datetime | None:
    if found := _CLOCK.search(text.upper()):
        hour = int(found[1]) % 12 + 12 * (found[4] == "PM") if found[4] else int(found[1])
        return datetime.combine(day, time(hour, int(found[2]), int(found[3] or 0)), UTC)
    if found := _DAY_FRACTION.fullmatch(text):
        elapsed = timedelta(seconds=round(float(f"0.{found[1]}") * 86400))
        return datetime.combine(day, time(), UTC) + elapsed
    return None
