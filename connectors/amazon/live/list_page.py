"""A page of a list of orders."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ...kit.browser import Missing, Page, text_of
from .items import items_in, statuses_in
from .shown import DAY, MONEY, ORDER_ID, Order, day_in, is_digital, money_in, outermost

if TYPE_CHECKING:
    from bs4 import Tag

PAGE_SIZE = 10
_START = re.compile(r"[?&]startIndex=(\d+)")
_OWN_PAGE = re.compile(r"/(fopo|uff|go/receipts|wholefoodsmarket)/")


class OrderList(NamedTuple):
    orders: list[Order]
    stated: int | None  # The count of the whole period, where the page has one.
    has_next: bool
    next_start: int | None
    periods: list[str]  # Those that the site offers, such as `year-2024` and `archived`.


def read_list(page: Page) -> OrderList:
    read = [(card, read_card(page, card)) for card in _cards(page, page.root)]
    orders = [order for _, order in read if order.id and order.day]
    count = re.search(r"\d[\d,]*", page.words("count") or "")
    link = page.first("next")
    found = OrderList(
        orders,
        int(count[0].replace(",", "")) if count else None,
        link is not None,
        _start_in(str(link["href"])) if link else None,
        [str(option.get("value") or text_of(option)) for option in page.select("period")],
    )
    for card, order in read:
        if order.id and not order.day:
            raise Missing("order_date", found)
        if not (order.id or _is_recommendation(page, card, order)):
            raise Missing("order_id", found)
    if not orders and (found.stated == 0 or page.shows("no_orders")):
        return found
    if not orders or _is_still_filling(page, found):
        raise Missing("card", found)
    return found


def _cards(page: Page, within: "Tag") -> Iterator["Tag"]:
    """Cards can nest. One that holds the cards of several orders is only their frame."""
    for card in outermost(page, "card", within):
        inner = list(_cards(page, card))
        ids = {_id_of(page, each, text_of(each)) for each in inner} - {None}
        yield from inner if len(ids) > 1 else [card]


def _is_recommendation(page: Page, card: "Tag", order: Order) -> bool:
    """Those borrow one of the cards' classes, and have nothing else of an order."""
    if any(card is certain for certain in page.select("certain_card")):
        return False
    return not (page.first("card_header", card) or (order.day and order.total is not None))


def _is_still_filling(page: Page, found: OrderList) -> bool:
    is_short = len(found.orders) < PAGE_SIZE
    if found.stated is None:
        return is_short and page.first("placeholder") is not None
    has_more = (_start_in(page.url) or 0) + len(found.orders) < found.stated
    return is_short and has_more and (not found.has_next or page.first("placeholder") is not None)


def _start_in(url: str) -> int | None:
    return int(found[1]) if (found := _START.search(url)) else None


def read_card(page: Page, card: "Tag") -> Order:
    header = page.words("card_header", card) or text_of(card)
    placed = re.search(rf"(?i:placed|ordered on|charged on):? ({DAY})", header)
    shown_total = re.search(rf"\b(?i:total):? ({MONEY.pattern})", header)
    total = money_in(shown_total[1]) if shown_total else None
    order_id, statuses = _id_of(page, card, header), statuses_in(page, card)
    links = [str(link["href"]) for link in page.select("order_link", card)]
    digital_ids = re.findall(r"(?:orderI[Dd]|search)=(D\d\d-\d{7}-\d{7})", " ".join(links))
    return Order(
        id=order_id,
        digital_id=digital_ids[0] if digital_ids and not is_digital(order_id or "") else None,
        day=day_in(placed[1] if placed else page.words("card_header", card)),
        total=total.units if total else None,
        currency=total.currency if total else None,
        statuses=statuses,
        cancelled=are_cancelled(statuses),
        items=items_in(page, card),
        own_page=next(filter(_OWN_PAGE.search, links), None),
        shipments=len(outermost(page, "shipment", card)),
    )


def are_cancelled(statuses: list[str]) -> bool:
    return bool(statuses) and all(status.lower().startswith("cancel") for status in statuses)


def _id_of(page: Page, card: "Tag", header: str) -> str | None:
    """Links are not searched, since a session's id looks the same."""
    places = (
        (f"({ORDER_ID})", page.words("order_id", card)),
        (rf"(?i:order) ?# ?({ORDER_ID})", header),
        (rf"order-card\.({ORDER_ID})", str(card.get("data-csa-c-slot-id"))),
        (r"# ?(\w*\d[\w-]{7,})$", page.words("order_id", card)),
    )
    found = (re.search(pattern, text or "") for pattern, text in places)
    return next((match[1] for match in found if match), None)
