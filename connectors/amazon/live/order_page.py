"""An order's own page: retail, digital, Whole Foods or Fresh."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...kit.browser import Missing, Page, text_of
from .items import items_in, statuses_in
from .list_page import are_cancelled, read_card
from .selectors import PARTS_LEFT_OUT, PARTS_READ
from .shown import DAY, MONEY, ORDER_ID, Money, Order, day_in, lines_of, money_in, outermost

if TYPE_CHECKING:
    from bs4 import Tag

# The first pattern that is in a row's label names its field.
SUMMARY_FIELDS = {
    "refund_total_cents": r"refund total",
    "total_before_tax_cents": r"total before (tax|vat)",
    "subtotal_cents": r"subtotal",
    "grand_total_cents": r"grand total|^(order )?total$|total for this order",
    "free_shipping_cents": r"free (shipping|delivery)",
    "tax_cents": r"\b(tax|vat|gst|hst|pst)\b",
    "gift_wrap_cents": r"gift ?wrap",
    "gift_card_cents": r"gift card",
    "coupon_savings_cents": r"coupon",
    "promotion_cents": r"promotion",
    "subscription_discount_cents": r"subscri",
    "multibuy_discount_cents": r"multi-?buy",
    "amazon_discount_cents": r"amazon discount",
    "reward_points_cents": r"points|reward",
    "shipping_cents": r"^(shipping|postage|delivery)",
}
_REFUND = re.compile(rf"Refund: Completed ({DAY})\W+?({MONEY.pattern})")
_CANCELLED = re.compile(r"(?i)\bcancell?ed\b")
_NOT_THE_METHOD = re.compile(rf"Payment methods?|View related transactions|{MONEY.pattern}")


def read_order(page: Page) -> Order:
    root = page.first("order") or page.root
    summary = next(filter(text_of, page.select("summary", root)), None)
    if summary is None and len(cards := outermost(page, "card", root)) == 1:
        order = read_card(page, cards[0])  # As some digital and grocery orders are shown.
        if not (order.id and order.items):
            raise Missing("item" if order.id else "order_id")
        return order
    statuses = statuses_in(page, root)
    notices = " ".join(map(text_of, page.select("cancelled", root)))
    ids = re.search(ORDER_ID, " ".join(map(text_of, page.select("order_id", root))))
    order = Order(
        id=ids[0] if ids else None,
        day=day_in(" ".join(map(text_of, page.select("order_date", root)))),
        statuses=statuses,
        cancelled=are_cancelled(statuses) or (not statuses and bool(_CANCELLED.search(notices))),
        items=items_in(page, root),
        shipments=len(outermost(page, "shipment", root)),
        address=list(filter(None, map(_line, outermost(page, "address_line", root)))),
        payment=_payment(page, root),
        purchase_order=page.words("purchase_order", root),
        refunds=list(_refunds(page, root)),
        unknown=list(_unknown_parts(page, root)),
    )
    for label, amount in _rows(page, summary) if summary else ():
        _add_row(order, label, amount)
    if not order.cancelled and _lacks_items(order):
        raise Missing("item", order if order.summary else None)
    if not (order.cancelled or order.summary):
        raise Missing("summary", order)
    return order


def _lacks_items(order: Order) -> bool:
    """The subtotal shows when an item has a layout that was not recognised."""
    if any(item.unit_price is None or item.total is not None for item in order.items):
        return False  # Not all have a price, or they are groceries, which are weighed later.
    found = sum((item.unit_price or 0) * (item.quantity or 0) for item in order.items)
    return not order.items or found < order.summary.get("subtotal_cents", 0)


def _rows(page: Page, summary: "Tag") -> Iterator[tuple[str, Money]]:
    """Each amount with the words before it, as the layouts share no markup for a row."""
    label, sign = "", ""
    for line in lines_of(summary, page.select("summary_aside", summary)):
        found = list(MONEY.finditer(line))[-1:]
        if line in ("-", "−"):
            sign = line
        elif not found or found[0].end() < len(line):
            label = line if line.strip(":") else label
        else:
            label = line[: found[0].start()].strip() or label
            if label and (amount := money_in(sign + found[0][0])):
                yield label.rstrip(": "), amount
            label, sign = "", ""


def _add_row(order: Order, label: str, amount: Money) -> None:
    fields = (name for name, words in SUMMARY_FIELDS.items() if re.search(words, label.lower()))
    if (field := next(fields, None)) is None:
        order.unknown.append(("summary row", f"{label}: {amount.units} ({amount.currency})"))
    elif field == "grand_total_cents":
        order.summary[field] = order.total = amount.units
        order.currency = amount.currency
    elif "total" in field:
        order.summary.setdefault(field, amount.units)
    else:
        order.summary[field] = order.summary.get(field, 0) + amount.units
    order.currency = order.currency or amount.currency


def _line(element: "Tag") -> str:
    return ", ".join(lines_of(element))


def _payment(page: Page, root: "Tag") -> str | None:
    methods = (
        _NOT_THE_METHOD.sub("", text_of(tag)).strip() for tag in page.select("payment", root)
    )
    return "; ".join(dict.fromkeys(filter(None, methods))) or None


def _refunds(page: Page, root: "Tag") -> Iterator[tuple[str, int]]:
    for found in _REFUND.finditer(" ".join(map(text_of, outermost(page, "transactions", root)))):
        if (day := day_in(found[1])) and (amount := money_in(found[2])):
            yield day, abs(amount.units)


def _unknown_parts(page: Page, root: "Tag") -> Iterator[tuple[str, str]]:
    for part in page.select("part", root):
        name = str(part["data-component"])
        if name in PARTS_READ or name in PARTS_LEFT_OUT or page.first("part", part):
            continue
        is_left_out = any(parent.get("data-component") in PARTS_LEFT_OUT for parent in part.parents)
        if not is_left_out and (words := text_of(part)):
            yield f"part {name}", words
