"""What the statement layouts share: their heading, their dates and their amounts."""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from ..kit.books.documents import Line, collapse
from ..kit.books.files import plausible
from ..kit.money import BadValue

DAY_IN_YEAR = r"\d{1,2}/\d{1,2}"
FULL_DATE = r"\d{1,2}/\d{1,2}/(?:\d{4}|\d{2})\b"
DOLLARS = r"\(?-?\$-?[\d,]*\.\d\d\)?-?"
PAGE_NUMBER = re.compile(r"\bPage \d+ of \d+$", re.IGNORECASE)
_MAX_CENTS = 10**17


class Heading(NamedTuple):
    last_four: str | None
    first: date | None  # A card's statement gives only its closing day.
    last: date
    product: str | None


@dataclass
class Body:
    """Balances and amounts have the stream's sign: money owed is negative."""

    lines: list[Line] = field(default_factory=list)
    opening: int | None = None
    closing: int | None = None
    faults: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    printed_rows: list[str] = field(default_factory=list)  # The lines that the rows were read from.

    def add(self, day: date, cents: int, text: str, **more: Any) -> None:
        self.lines.append(Line(day, cents, collapse(text), "", **more))


def amount(printed: str) -> int:
    """Always with two decimals. `-$5.00`, `$5.00-`, `($5.00)` and `$5.00 CR` are negative."""
    size = int(re.sub(r"\D", "", printed))
    if size >= _MAX_CENTS:
        raise BadValue("an amount is too large")
    return -size if re.search(r"[-(]|CR", printed) else size


def labelled(label: str, text: str) -> int | None:
    """The first amount that follows these words."""
    pattern = rf"{label}:? *(?:[=+] *)?((?:- )?{DOLLARS}(?: ?(?-i:CR)\b)?)"
    found = re.search(pattern, text, re.IGNORECASE)
    return amount(found[1]) if found else None


def last_four(number: str) -> str | None:
    digits = re.sub(r"\D", "", number)
    return digits[-4:] if len(digits) >= 4 else None


def full_date(printed: str) -> date:
    month, day, year = map(int, printed.split("/"))
    try:
        return plausible(date(year + 2000 if year < 100 else year, month, day))
    except ValueError:
        raise BadValue("its heading has a date that does not exist") from None


def day_up_to(last: date, printed: str) -> date:
    """Rows have no year. Theirs is the latest that does not put them after `last`."""
    month, day = map(int, printed.split("/"))
    for year in (last.year, last.year - 1):
        try:
            if (found := date(year, month, day)) <= last:
                return found
        except ValueError:
            continue  # 29 February, or no date at all.
    raise BadValue("a row has a date that does not exist")


def day_within(heading: Heading, printed: str) -> date:
    day = day_up_to(heading.last, printed)
    if heading.first and day < heading.first:
        raise BadValue("a row is dated outside the statement's period")
    return day
