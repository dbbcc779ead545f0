"""A page of card charges and refunds."""

import re
from typing import TYPE_CHECKING, NamedTuple

from ...kit.browser import Missing, Page, text_of
from .shown import MONEY, ORDER_ID, Charge, day_in, lines_of, money_in

if TYPE_CHECKING:
    from bs4 import Tag

_ORDER = re.compile(rf"(?:Refund: ?)?(?:Order ?# ?|(?:Order:? )?(?={ORDER_ID}))(\S+)")
_PENDING = ("pending", "in progress")


class ChargeList(NamedTuple):
    charges: list[Charge]
    unreadable: list[tuple[str | None, str]]  # The day and the words of each row with no amount.
    has_next: bool


def read_charges(page: Page) -> ChargeList:
    names = ("charge_section", "charge_day", "charge")
    kinds = {id(tag): name for name in names for tag in page.select(name)}
    found = ChargeList([], [], page.first("next_charges") is not None)
    day, is_pending = None, False
    for tag in page.root.find_all(lambda tag: id(tag) in kinds):
        text = text_of(tag)
        if kinds[id(tag)] == "charge_section":
            is_pending = text.lower() in _PENDING
        elif kinds[id(tag)] == "charge_day":
            if (day := day_in(text)) is None:
                raise Missing("charge_day")
        elif charge := _charge(tag, day, is_pending):
            found.charges.append(charge)
        elif text:  # The site leaves some rows empty.
            found.unreadable.append((day, text))
    if not (found.charges or found.unreadable or page.shows("no_charges")):
        raise Missing("charge")
    return found


def _charge(row: "Tag", day: str | None, is_pending: bool) -> Charge | None:
    lines = lines_of(row)
    position = next((n for n, line in enumerate(lines) if MONEY.fullmatch(line)), None)
    if position is None or not (amount := money_in(lines[position])):
        return None
    rest = lines[position + 1 :]
    words = [line for line in rest if not (_ORDER.match(line) or line.lower() in _PENDING)]
    return Charge(
        day=day,
        amount=amount.units,
        currency=amount.currency,
        order_ids=list(dict.fromkeys(_ORDER.findall(" ".join(rest)))),
        payment=" ".join(lines[:position]) or None,
        descriptor="; ".join(words) or None,
        pending=is_pending or any(line.lower() in _PENDING for line in rest),
    )
