"""From what the pages show to records, with no I/O."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

from ...kit import Json, encode
from ..records import product_key, shown_amount
from .seen import Listed
from .shown import Charge, is_digital

DatedAmount = tuple[str, int]
_WEBSITE = "Amazon.com"
_RETURNED = ("return complete", "refunded", "refund issued")
_DAYS_APART = 14  # How far two sources' dates for one refund may differ.


def added_fields(order: Listed) -> Json:
    """What only the pages say. An order of an export gets these too."""
    page = order.page or order.card
    return {
        "recipient_name": next(iter(page.address), None),
        "digital_order_id": order.digital_id,
        "shipment_count": page.shipments,
        **page.summary,
    }


def order_record(order: Listed, item_count: int) -> Json:
    card, page = order.card, order.page or order.card
    # A card is read in every run, so it is never older than the page.
    is_cancelled, statuses = card.cancelled or page.cancelled, card.statuses or page.statuses
    priced = page if page.total is not None else card
    total, currency = None if is_cancelled else priced.total, priced.currency or page.currency
    status = "; ".join(dict.fromkeys(statuses)) or None
    return {
        "id": order.id,
        "order_date": card.day,
        "currency": currency,
        "order_total": shown_amount(total, currency),
        "order_total_cents": total,
        "delivery_status": "Cancelled" if is_cancelled else status,
        "shipping_address_summary": ", ".join(page.address) or None,
        "payment_method_summary": page.payment,
        "website": _WEBSITE,
        "purchase_order_number": page.purchase_order,
        "gift_order": "gift_wrap_cents" in page.summary or any(i.gift_message for i in page.items),
        "digital_order": is_digital(order.digital_id or order.id),
        "item_count": item_count,
        **added_fields(order),
    }


def item_records(order: Listed) -> list[Json]:
    card, page = order.card, order.page or order.card
    numbers: Counter[str] = Counter()
    records = []
    for item in page.items or card.items:
        product, currency = product_key(item.asin, item.name), item.currency or card.currency
        is_returned = (item.status or "").lower().startswith(_RETURNED)
        records.append(
            {
                "id": f"{order.id}|{product}|{numbers[product]}",
                "order_id": order.id,
                "order_date": card.day,
                "asin": item.asin,
                "name": item.name,
                "url": item.asin and f"https://www.{_WEBSITE.lower()}/dp/{item.asin}",
                "currency": currency,
                "unit_price": shown_amount(item.unit_price, currency),
                "unit_price_cents": item.unit_price,
                "total_cents": item.total,
                "quantity": item.quantity,
                "weight": item.weight,
                "status": "Cancelled" if card.cancelled or page.cancelled else None,
                "shipment_status": item.status,
                "seller": item.seller,
                "condition": item.condition,
                "gift_message": item.gift_message,
                "item_image_url": item.image,
                "returned": is_returned,
                "refund_status": "Completed" if is_returned else None,
            }
        )
        numbers[product] += 1
    return records


def beyond(known: Iterable[DatedAmount], others: Iterable[DatedAmount]) -> list[DatedAmount]:
    """The refunds of one order, among `others`, that `known` does not have in some form.

    A known refund is the nearest of an equal amount. Failing that it was split, as between a card
    and a gift card, and is all those that are near it; or else it is an equal one at any time.
    """
    left, unpaired = sorted(others), []
    for day, amount in sorted(known):
        if equal := [r for r in left if r[1] == amount and _apart(r[0], day) <= _DAYS_APART]:
            left.remove(min(equal, key=lambda refund: _apart(refund[0], day)))
        else:
            unpaired.append((day, amount))
    for day, amount in unpaired:
        parts = [refund for refund in left if _apart(refund[0], day) <= _DAYS_APART]
        for refund in parts or [refund for refund in left if refund[1] == amount][:1]:
            left.remove(refund)
    return left


def _apart(one: str, other: str) -> int:
    return abs((date.fromisoformat(one) - date.fromisoformat(other)).days)


def refund_records(order_id: str, currency: str | None, refunds: list[DatedAmount]) -> list[Json]:
    numbers: Counter[DatedAmount] = Counter()
    records = []
    for day, amount in sorted(refunds):
        repeat = f"|{numbers[day, amount]}" if numbers[day, amount] else ""
        numbers[day, amount] += 1
        records.append(
            {
                "id": f"{order_id}|{day}|{amount}{repeat}",
                "order_id": order_id,
                "refund_date": day,
                "currency": currency,
                "amount_cents": amount,
            }
        )
    return records


def charge_records(charges: Iterable[Charge], row_ids: dict[str, str]) -> list[Json]:
    """`row_ids` gives the id in `orders` of an order that has two."""
    numbers: Counter[str] = Counter()
    records = []
    # The site's order of one day's charges is not fixed.
    for charge in sorted(charges, key=lambda charge: (charge.pending, encode(charge))):
        order_ids = [row_ids.get(order_id, order_id) for order_id in charge.order_ids]
        key = f"{charge.day or ''}|{next(iter(charge.order_ids), '')}|{charge.amount}"
        records.append(
            {
                "id": f"{key}|{numbers[key]}",
                "order_id": next(iter(order_ids), None),
                "other_order_ids": order_ids[1:],
                "charge_date": charge.day,
                "currency": charge.currency,
                "amount_cents": charge.amount,
                "is_refund": charge.amount > 0,
                "status": "pending" if charge.pending else "completed",
                "payment_method": charge.payment,
                "descriptor": charge.descriptor,
            }
        )
        numbers[key] += 1
    return records
