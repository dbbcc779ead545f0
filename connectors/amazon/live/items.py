"""The items and shipments in a card or on an order's page, in any of the layouts."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from ...kit.browser import Missing, Page, text_of
from .shown import MONEY, Item, lines_of, money_in, outermost

if TYPE_CHECKING:
    from bs4 import Tag

_ASIN = re.compile(r"/(?:dp|gp/product)/(\w+)")
_QUANTITY = re.compile(r"(?:Qty:? ?)?(\d+(?:\.\d+)?)( ?[a-z]+\.?)?")


def statuses_in(page: Page, root: "Tag") -> list[str]:
    blocks = {id(tag) for tag in page.select("status_block", root)}
    found: dict[int, str] = {}
    for tag in outermost(page, "status", root):
        text = next(iter(lines_of(tag)), "") if id(tag) in blocks else text_of(tag)
        # A shipment may have a second line in the same style, on where the parcel was left.
        if text and not any(id(parent) in found for parent in list(tag.parents)[:2]):
            found |= {id(parent): "" for parent in list(tag.parents)[:2]} | {id(tag): text}
    return [text for text in found.values() if text]


def items_in(page: Page, root: "Tag") -> list[Item]:
    if rows := [row for row in outermost(page, "grocery_row", root) if text_of(row)]:
        return [_grocery_item(page, row) for row in rows]
    titles = [title for title in outermost(page, "item", root) if text_of(title)]
    shipments = {id(tag): tag for tag in outermost(page, "shipment", root)}
    titles_below = Counter(id(parent) for title in titles for parent in title.parents)
    items = []
    for title in titles:
        # The layouts share no container, so an item is all that is around its title alone.
        box, limits = title, {id(root), *shipments}
        while box.parent and id(box) not in limits and titles_below[id(box.parent)] == 1:
            box = box.parent
        shipment = next((shipments[id(p)] for p in title.parents if id(p) in shipments), root)
        statuses = statuses_in(page, shipment)
        items.append(_item(page, title, box, statuses[0] if len(statuses) == 1 else None))
    return items


def _item(page: Page, title: "Tag", box: "Tag", status: str | None) -> Item:
    lines = lines_of(box, page.select("aside", box))
    name, shown_price = text_of(title), page.words("unit_price", box)
    if any(title is block for block in page.select("item_block", title.parent)):
        name, *rest = lines_of(title)
        name = text_of(page.first("product_link", title)) or name
        shown_price = shown_price or next(filter(MONEY.fullmatch, rest), None)
    price, count = money_in(shown_price), page.words("quantity", box)
    gift_cards = [money_in(text_of(line)) for line in page.select("gift_card_line", box)]
    if len(set(gift_cards)) > 1:
        price = None
    return Item(
        name=name,
        asin=_asin(page, title) or _asin(page, box),
        quantity=int(re.sub(r"\D", "", count)) if count else len(gift_cards) or 1,
        unit_price=price.units if price else None,
        currency=price.currency if price else None,
        seller=_after("Sold by:", lines),
        condition=_after("Condition:", lines),
        gift_message=page.words("gift_message", box) or _after("Message:", lines),
        image=_image(page, box),
        status=status,
    )


def _grocery_item(page: Page, row: "Tag") -> Item:
    """Its price is the line's. That of one is shown only for some."""
    lines = lines_of(row)
    total = money_in(page.words("grocery_total", row) or next(filter(MONEY.fullmatch, lines), None))
    name = text_of(page.first("product_link", row)) or lines[0]
    if MONEY.fullmatch(name):
        raise Missing("product_link")
    cells = [text_of(cell) for cell in page.select("grocery_cell", row)]
    stated = (text for text in (*cells, *lines) if text != name)
    amount = next(filter(None, map(_QUANTITY.fullmatch, stated)), None)
    is_weight = amount is not None and not (amount[1].isdigit() and amount[2] in (None, " each"))
    quantity = None if is_weight else int(amount[1]) if amount else 1
    is_even = total and quantity and total.units % quantity == 0
    return Item(
        name=name,
        asin=_asin(page, row),
        quantity=quantity,
        weight=amount[1] + (amount[2] or "") if amount and is_weight else None,
        unit_price=total.units // quantity if total and quantity and is_even else None,
        total=total.units if total else None,
        currency=total.currency if total else None,
        image=_image(page, row),
        status=page.words("grocery_status", row),
    )


def _asin(page: Page, within: "Tag") -> str | None:
    found = (_ASIN.search(str(link["href"])) for link in page.select("product_link", within))
    return next((match[1] for match in found if match), None)


def _image(page: Page, within: "Tag") -> str | None:
    image = page.first("image", within)
    return (
        str(image.get("data-a-hires") or image.get("data-src") or image["src"]) if image else None
    )


def _after(label: str, lines: list[str]) -> str | None:
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if line.startswith(label):
            return line.removeprefix(label).strip() or following
    return None
