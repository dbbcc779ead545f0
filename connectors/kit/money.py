"""Amounts and dates of money records, as spreadsheets respell them.

`1.234` and `01/02/2025` can each be read in two ways, so a file is gone through twice: `see`
every cell, then read them. No message quotes a cell.
"""

import re
import unicodedata
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Literal

from .errors import InputError

DateOrder = Literal["month_first", "day_first"]


class BadValue(ValueError):
    """One cell cannot be read. The text follows a column's name: "Amount is empty"."""


_PLAIN = re.compile(r"(-?[0-9]{1,15})(?:\.([0-9]{1,2}))?")
_UNIT = re.compile(r"^[A-Z]{3}(?![A-Z])|(?<![A-Z])[A-Z]{3}$|(?:US|CA|AU|[CAR])?\$|[€£¥₹]")
_SIGNED = re.compile(r"(--|[-+(]?)([0-9.,' ]*[0-9][.,]?)(?:[eE]([-+]?[0-9]{1,2}))?([-)]?)")
_NEGATIVE = {("-", ""), ("", "-"), ("(", ")")}
_POSITIVE = {("", ""), ("+", ""), ("--", "")}
_EITHER_MARK = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMBER = {
    mark: re.compile(
        rf"([0-9]*|[0-9]{{1,3}}(?:[{group}' ][0-9]{{2,3}})*[{group}' ][0-9]{{3}})"
        rf"(?:[{mark}]([0-9]*))?"
    )
    for mark, group in (".,", ",.")
}
_PUNCTUATION = str.maketrans("−–‒’", "---'")
_FLOAT_NOISE = Decimal("0.00001")  # A spreadsheet's sum can come out as 4.4999999999999.
_MAX_UNITS = 10**17


def cents(text: str, *, places: int = 2, mark: str | None = None, currency: str = "") -> int:
    """Whole minor units. `mark` is the file's decimal mark, where the cell does not show it.

    With `currency`, a cell that names another one is refused.
    """
    if places == 2 and (plain := _PLAIN.fullmatch(text)):
        return int(plain[1] + (plain[2] or "").ljust(2, "0"))
    sign, digits, exponent, units = _parts(text)
    if currency and not all(_may_mean(unit, currency) for unit in units):
        raise BadValue("is marked with another currency")
    if not exponent and _EITHER_MARK.fullmatch(digits):
        if mark is None and "." in digits and places < 3:
            raise BadValue("is ambiguous: its point may mark thousands or decimals")
        mark = mark or "."
    else:
        mark = _own_mark(digits)
    number = _NUMBER[mark].fullmatch(digits)
    if not number:
        raise BadValue("is not an amount")
    whole = re.sub(r"\D", "", number[1])
    exact = Decimal(f"{whole or 0}.{number[2] or 0}E{int(exponent or 0) + places}")
    if exact >= _MAX_UNITS:
        raise BadValue("is too large")
    if abs(exact - round(exact)) > _FLOAT_NOISE:
        raise BadValue("has more decimals than its currency")
    return sign * round(exact)


def _parts(text: str) -> tuple[int, str, str | None, list[str]]:
    text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION).strip().strip("'")
    if not text:
        raise BadValue("is empty")
    bare = re.sub(r"(?<![0-9]) | (?![0-9])", "", _UNIT.sub("", text))
    if (found := _SIGNED.fullmatch(bare)) and (found[1], found[4]) in _NEGATIVE | _POSITIVE:
        sign = -1 if (found[1], found[4]) in _NEGATIVE else 1
        return sign, found[2], found[3], _UNIT.findall(text)
    raise BadValue("is not an amount")


def _may_mean(unit: str, currency: str) -> bool:
    symbols = {"€": "EUR", "£": "GBP", "¥": "JPY CNY", "₹": "INR", "$": "USD CAD AUD MXN SGD NZD"}
    return currency in symbols[unit] if unit in symbols else currency.startswith(unit.rstrip("$"))


def _own_mark(digits: str) -> str:
    last = max(".,", key=digits.rfind)
    return last if digits.count(last) <= 1 else ".,".replace(last, "")


class Amounts:
    """The amounts of one file."""

    def __init__(self) -> None:
        self._marks: set[str] = set()

    def see(self, text: str) -> None:
        if _PLAIN.fullmatch(text):
            self._marks.update("." if "." in text else "")
            return
        try:
            _, digits, _, _ = _parts(text)
        except BadValue:
            return  # Reading the cell will say so.
        mark = _own_mark(digits)
        if mark in digits and not _EITHER_MARK.fullmatch(digits):
            self._marks.add(mark)

    def cents(self, text: str, *, places: int = 2, currency: str = "") -> int:
        mark = next(iter(self._marks)) if len(self._marks) == 1 else None
        return cents(text, places=places, mark=mark, currency=currency)


_CLOCK = re.compile(r"(?:T|,?(?<! ) +)[0-9]{1,2}:[0-9]{2}.*")
_YEAR_FIRST = re.compile(r"([0-9]{4})([-/.]?)([0-9]{1,2})\2([0-9]{1,2})")
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})")
_NAMED = re.compile(
    r"(?:[a-z]+day,? )?(?:([0-9]{1,2})[-. ]+([a-z]{3,9})|([a-z]{3,9})[-. ]+([0-9]{1,2}))"
    r"[-,. ]+([0-9]{4}|[0-9]{2})"
)
_SERIAL = re.compile(r"([2-6][0-9]{4})(?:[.,][0-9]+)?")  # 1954 to 2091.
_SERIAL_ZERO = date(1899, 12, 30)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)


def _date(year: str, month: str | int, day: str) -> date | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None


@lru_cache(maxsize=16384)
def _readings(text: str) -> tuple[date | None, date | None]:
    """The date if the month comes first, and if the day does."""
    text = _CLOCK.sub("", unicodedata.normalize("NFKC", text).strip()).lower()
    only = None
    if found := _YEAR_LAST.fullmatch(text):
        return _date(found[4], found[1], found[3]), _date(found[4], found[3], found[1])
    if (found := _YEAR_FIRST.fullmatch(text)) and len(text) >= len("20250101"):
        only = _date(found[1], found[3], found[4])
    elif found := _NAMED.fullmatch(text):
        name = found[2] or found[3]
        month = next((n for n, full in enumerate(_MONTHS, 1) if full.startswith(name)), 0)
        only = _date(found[5], month, found[1] or found[4])
    elif found := _SERIAL.fullmatch(text):
        only = _SERIAL_ZERO + timedelta(int(found[1]))
    return only, only


class Dates:
    """The dates of one file.

    `order` is the owner's setting, for files that do not show theirs. `usual` is how the source
    itself writes dates with slashes. It decides when nothing speaks against it.
    """

    def __init__(
        self, place: str, *, order: str | None = None, usual: DateOrder | None = None
    ) -> None:
        self._place, self._usual = place, usual
        self._order = order if order in ("month_first", "day_first") else None
        self._proofs: dict[str, int] = {}  # An order, and the first line that allows no other.
        self._first_doubt: int | None = None
        self._slashes = True
        self._previous: tuple[date, date] | None = None
        self._steps: tuple[set[bool], set[bool]] = (set(), set())

    def see(self, text: str, line: int, *, in_order: bool = False) -> None:
        """`in_order` marks the one column by which the source sorts its rows."""
        month_first, day_first = _readings(text)
        if month_first and day_first:
            if month_first != day_first:
                self._first_doubt = self._first_doubt or line
                self._slashes = self._slashes and "/" in text
            if in_order:
                both = (month_first, day_first)
                for steps, old, new in zip(self._steps, self._previous or both, both, strict=True):
                    if new != old:
                        steps.add(new > old)
                self._previous = both
        elif month_first or day_first:
            self._proofs.setdefault("month_first" if month_first else "day_first", line)

    def date(self, text: str) -> date:
        """Raises `BadValue` for a bad cell, and `InputError` if the whole file is ambiguous."""
        month_first, day_first = _readings(text)
        found = month_first
        if month_first != day_first and self.decide() == "day_first":
            found = day_first
        if found is None:
            raise BadValue("is not a date" if text.strip() else "is empty")
        return found

    def decide(self) -> str:
        """The file's order. Call it before storing a row, so that an ambiguous file stores none."""
        if len(self._proofs) > 1:
            raise InputError(
                "ambiguous_dates",
                self._place,
                f"the date at line {self._proofs['month_first']} has the month first, and the one "
                f"at line {self._proofs['day_first']} the day. Download the file again, and do "
                "not save it from a spreadsheet.",
            )
        if order := next(iter(self._proofs), self._order):
            return order
        if self._first_doubt is None:
            return "month_first"  # No date depends on it.
        if self._usual and self._slashes:
            usual, other = self._steps if self._usual == "month_first" else self._steps[::-1]
            if len(usual) < 2 or len(other) == 2:  # Unless only the other reading is sorted.
                return self._usual
        raise InputError(
            "ambiguous_dates",
            self._place,
            f"the date at line {self._first_doubt} may have the month or the day first, and no "
            "other date decides it. Set the option `date_order` to month_first or day_first, or "
            "use the file as it was downloaded.",
        )
