"""What a page of a bank's site lists, as its reader gives it."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, Generic, TypeVar

import msgspec

from ..browser import Browser, Missing, Page, PageError
from ..money import BadValue
from ..shapes import Unknown
from .documents import Label
from .files import plausible

_T = TypeVar("_T")
# Spaces appear where a page has the cents or the sign in an element of their own.
_DOLLARS = r"\$ ?[-−]?\d+(?:,\d{3})*(?: ?\. ?\d\d)?(?![,.]?\d)"
AMOUNT = rf"(?:\({_DOLLARS}\)|(?:[-+]|− ?)?{_DOLLARS})"
_DAY_FORMATS = ("%m/%d/%Y", "%m/%d/%y", "%b %d %Y", "%B %d %Y", "%Y-%m-%d")


class ListedAccount(msgspec.Struct, frozen=True):
    label: Label
    address: str  # What leads to it at the site. It is in no key.
    balance: int | None = None

    @property
    def folder(self) -> str:
        return f"{(self.label.kind or 'account').replace('_', '-')}-{self.label.last_four}"

    @property
    def is_card(self) -> bool:
        return self.label.kind == "credit_card"


class Listing(msgspec.Struct, Generic[_T]):
    items: list[_T] = []
    unknown: list[Unknown] = []
    left_out: Counter[str] = msgspec.field(default_factory=Counter)  # By reason.
    lacks: str | None = None  # The selector of a row that could not be read.
    says_empty: bool = False
    problem: PageError | None = None  # Set if it still lacked a row when the wait was over.

    def unreadable(self, selector: str, text: str) -> None:
        self.lacks = selector
        self.unknown.append(Unknown(selector, text))


def once_filled(rows: str, parse: Callable[[Page], Listing[_T]]) -> Callable[[Page], Listing[_T]]:
    """A reader that waits for scripts to fill in the `rows`. A list that stays empty is so."""

    def read(page: Page) -> Listing[_T]:
        listing = parse(page)
        if listing.lacks:
            raise Missing(listing.lacks, listing)
        if not (listing.items or listing.left_out or listing.says_empty):
            raise Missing(rows, listing, is_enough=True)
        return listing

    return read


def wait_for_listing(
    browser: Browser, kind: str, reader: Callable[[Page], Listing[_T]] | None = None
) -> Listing[_T]:
    """A row that cannot be read does not spoil the others."""
    try:
        return browser.until(kind, reader or browser.site.readers[kind])
    except PageError as error:
        if error.partial is None:
            raise
        listing: Listing[Any] = msgspec.structs.replace(error.partial, problem=error)
        return listing


def shown_day(text: str) -> date:
    bare = re.sub(r"[,.]", "", text).replace("Sept ", "Sep ")
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            return plausible(datetime.strptime(bare, form).replace(tzinfo=UTC).date())
    raise BadValue("is not a date")
