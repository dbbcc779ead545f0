"""What one file says about one account, before it is merged with any other."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

import msgspec

from .periods import Period

Kind = Literal["checking", "savings", "money_market", "deposit", "credit_card", "other"]
SITE = "site"  # The form of what a page said, such as which days it gave. It has no lines.


class Part(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Something in a file that the connector has no rule for."""

    path: str  # What kind of thing it is, by names alone.
    value: Any
    file: str
    place: str


class Line(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A transaction as one file shows it."""

    day: date
    cents: int
    text: str
    key: str  # With the day and the cents, what finds it again in another file of the same form.
    details: dict[str, str] = {}
    posted: date | None = None  # Where the file gives that day beside another.
    balance: int | None = None  # After it.
    provisional: bool = False
    unknown: tuple[Part, ...] = ()
    id_digests: tuple[str, ...] = ()  # Set while merging, if the owner has forgotten a row.


class Unread(msgspec.Struct, array_like=True):
    """A part that belongs to no transaction."""

    part: Part
    line: Line | None = None  # For a row that was read, but whose status is not known.


class Label(msgspec.Struct, frozen=True):
    """What a file, its folder or the owner says about its account."""

    last_four: str | None = None
    name: str | None = None
    kind: Kind | None = None
    mark: str | None = None  # Tells apart accounts with the same last four.
    doubtful: bool = False  # The digits may as well be a year, or part of a folder's name.

    @property
    def is_loose(self) -> bool:
        """Whether nothing names the account."""
        return not (self.last_four or self.name)


class Document(msgspec.Struct, kw_only=True):
    form: str  # Files of one form spell a transaction's key alike.
    window: Period | None  # The days that it covers.
    packed: bytes  # Years of overlapping downloads would not fit in memory as objects.
    label: Label = Label()
    currency: str = "USD"
    as_of: date = date.min  # The download day, or else the last day in it.
    opening: int | None = None
    closing: int | None = None
    facts: dict[str, Any] = {}
    fault: str | None = None  # Why its lines are not to be believed.
    unread: list[Unread] = []
    digest: str = ""  # Of the file's bytes.
    place: str = ""
    number: int = 0  # Among the documents of its file.
    present: bool = True  # Whether the file is still under the connection's path.
    fetched: int = 0  # For what came from the site, a number that gives the order.

    def lines(self) -> list[Line]:
        lines = _decode_lines(self.packed)
        texts: dict[str, str] = {}  # Most texts repeat, so one copy of each saves memory.
        for line in lines:
            line.text = texts.setdefault(line.text, line.text)
            line.key = texts.setdefault(line.key, line.key)
            for name, value in line.details.items():
                line.details[name] = texts.setdefault(value, value)
        return lines

    def corrects(self, other: "Document") -> bool:
        """Whether it has taken the other's place, and is not just a later download of that name."""
        if other.present or not self.present or self.place != other.place:
            return False
        days = span(other.lines() + [unread.line for unread in other.unread if unread.line])
        return not days or bool(
            self.window and self.window.holds(days.first) and self.window.holds(days.last)
        )

    def count(self) -> int:
        return len(msgspec.msgpack.decode(self.packed, type=list[msgspec.Raw]))


_decode_lines = msgspec.msgpack.Decoder(list[Line]).decode


def pack(lines: list[Line]) -> bytes:
    return msgspec.msgpack.encode(lines)


def span(lines: list[Line]) -> Period | None:
    """The window of a file that does not state its own."""
    days = [line.day for line in lines]
    return Period(min(days), max(days), stated=False) if days else None


def day_sums(lines: Iterable[Line]) -> Counter[date]:
    """The settled cents of each day."""
    sums: Counter[date] = Counter()
    for line in lines:
        if not line.provisional:
            sums[line.day] += line.cents
    return sums


def collapse(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def filled(**details: str | None) -> dict[str, str]:
    return {name: value for name, value in details.items() if value}
