"""The reader of a card's page: labels, each with its value in the next element."""

import re
from collections.abc import Callable

from ..kit import Json
from ..kit.books.listing import AMOUNT, Listing, shown_day
from ..kit.browser import Page, text_of
from ..kit.money import BadValue, cents
from ..kit.shapes import Unknown

_DAY = r"\d\d?/\d\d?/(?:\d{4}|\d\d)|[A-Z][a-z]{2,8}\.? \d\d?, \d{4}"
_NOTHING = ("", "-", "--", "—", "n/a", "none")


def _amount(text: str) -> int:
    found = re.search(AMOUNT, text)
    return cents(found[0] if found else "")


def _day(text: str) -> str:
    found = re.search(_DAY, text)
    return shown_day(found[0] if found else "").isoformat()


# By a label's words, the field and how its value is read.
_LABELS: dict[str, tuple[str, Callable[[str], object]]] = {
    "current balance": ("current_balance_cents", _amount),
    "available credit": ("available_credit_cents", _amount),
    "credit limit": ("credit_limit_cents", _amount),
    "annual percent(age)? rate": ("annual_percent_rate", str),
    "cash advance apr": ("cash_advance_apr", str),
    "cash rewards": ("cash_rewards_cents", _amount),
    "billing information": ("billing_status", str),
    "card ?holders?": ("card_holders", str),
    "(account )?nickname": ("account_nickname", str),
    "statement balance.*": ("statement_balance_cents", _amount),
    "statement due date": ("payment_due_date", _day),
    "last payment": ("last_payment", str),
}


def billing(page: Page) -> Listing[Json]:
    """Its one item has the fields that the page shows."""
    page.require("label")
    facts: Json = {}
    listing = Listing([facts])
    for element in page.select("label"):
        label, value = text_of(element).strip(" :"), text_of(element.find_next_sibling())
        known = (rule for words, rule in _LABELS.items() if re.fullmatch(words, label, re.I))
        try:
            if value.lower() not in _NOTHING:
                field, read = next(known)
                facts.setdefault(field, read(value))
                if field == "statement_balance_cents" and re.search(_DAY, f"{label} {value}"):
                    facts["statement_date"] = _day(f"{label} {value}")
        except (StopIteration, BadValue):
            listing.unknown.append(Unknown("card.label", {label: value}))
    if status := re.search(r"\b(not (?:\w+ ){0,2})?met\b", facts.get("billing_status", ""), re.I):
        facts["minimum_payment_met"] = not status[1]
    if "current_balance_cents" not in facts:
        listing.lacks = "the label Current Balance"
    return listing
