"""What the pages show, and how they spell it. These structs are stored in the index."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ...kit.browser import Page
from ...kit.money import BadValue, Dates, cents
from ..cells import decimal_places

if TYPE_CHECKING:
    from bs4 import Tag

ORDER_ID = r"[0-9A-Z]\d\d-\d{7}-\d{7}"
DAY = r"[A-Z][a-z]{2,8}\.? \d{1,2}, \d{4}|\d{1,2} [A-Z][a-z]{2,8} \d{4}"
_CURRENCIES = {
    "$": "USD",
    "US$": "USD",
    "CA$": "CAD",
    "CDN$": "CAD",
    "A$": "AUD",
    "MX$": "MXN",
    "£": "GBP",
    "€": "EUR",
    "¥": "JPY",
    "￥": "JPY",
    "₹": "INR",
}
_CURRENCIES |= {code: code for code in _CURRENCIES.values()}
_UNIT = "|".join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))
MONEY = re.compile(rf"(?:([-+−(]) ?)?({_UNIT}) ?(-?)(\d(?:[\d,.]*\d)?)\)?")


class Money(NamedTuple):
    units: int  # The currency's smallest.
    currency: str


class Item(msgspec.Struct, omit_defaults=True):
    name: str
    asin: str | None = None
    quantity: int | None = 1  # None for goods that are sold by weight.
    weight: str | None = None
    unit_price: int | None = None
    total: int | None = None
    currency: str | None = None
    seller: str | None = None
    condition: str | None = None
    gift_message: str | None = None
    image: str | None = None
    status: str | None = None


class Order(msgspec.Struct, omit_defaults=True):
    """As a card or as its own page has it."""

    id: str | None = None  # Grocery pages do not repeat it.
    digital_id: str | None = None  # The other id of a digital order that has two.
    day: str | None = None
    total: int | None = None
    currency: str | None = None
    statuses: list[str] = []
    cancelled: bool = False
    items: list[Item] = []
    own_page: str | None = None  # Of a grocery or a shop order, which has another address.
    shipments: int | None = None
    summary: dict[str, int] = {}  # By field of the stream.
    address: list[str] = []
    payment: str | None = None
    purchase_order: str | None = None
    refunds: list[tuple[str, int]] = []  # Each one's day and amount.
    unknown: list[tuple[str, str]] = []  # Each part's path and words.


class Charge(msgspec.Struct, omit_defaults=True):
    day: str | None
    amount: int  # A refund is positive.
    currency: str
    order_ids: list[str] = []
    payment: str | None = None
    descriptor: str | None = None
    pending: bool = False


def money_in(text: str | None) -> Money | None:
    """The first amount."""
    if not (found := MONEY.search(text or "")):
        return None
    currency = _CURRENCIES[found[2]]
    units = cents(found[4], places=decimal_places(currency))
    is_negative = found[3] or found[1] not in (None, "+")
    return Money(-units if is_negative else units, currency)


def day_in(text: str | None) -> str | None:
    """The first date that has a year."""
    for found in re.findall(DAY, text or ""):
        try:
            return Dates("").date(found).isoformat()
        except BadValue:
            continue
    return None


def is_digital(order_id: str) -> bool:
    return order_id.startswith("D")


def outermost(page: Page, name: str, within: "Tag | None" = None) -> list["Tag"]:
    """The matches that are in no other match, and in no advertising or pop-up."""
    found = page.select(name, within)
    around = {id(tag) for tag in (*found, *page.select("aside", within))} if found else set()
    return [tag for tag in found if not any(id(parent) in around for parent in tag.parents)]


def lines_of(element: "Tag", without: Iterable["Tag"] = ()) -> list[str]:
    """Each run of text by itself."""
    skipped = {id(string) for tag in without for string in tag.strings}
    lines = (" ".join(string.split()) for string in element.strings if id(string) not in skipped)
    return [line for line in lines if line]
