"""A row of any layout as an order line or a refund, with no I/O."""

import msgspec

from ..kit.money import BadValue
from ..kit.tables import fold
from .cells import Cells, Part


class Line(msgspec.Struct, omit_defaults=True):
    order_id: str
    ordered: str | None = None
    currency: str | None = None
    total: int | None = None
    quantity: int | None = None
    name: str | None = None
    asin: str | None = None
    unit_price: int | None = None
    unit_tax: int | None = None
    shipping: int | None = None
    discount: int | None = None
    shipment_subtotal: int | None = None
    shipped: str | None = None
    status: str | None = None
    gift: bool = False
    digital_item: str | None = None  # Digital rows with one value are the parts of one item.
    details: dict[str, str] = {}  # Text that goes to the records as it is, by their field names.
    unknown: list[Part] = []  # Reported once the item has its key, and not stored with it.

    @property
    def cancelled(self) -> bool:
        return self.status == "Cancelled"

    @property
    def owed(self) -> int | None:
        return 0 if self.cancelled else self.total


class Refund(msgspec.Struct):
    order_id: str
    refunded: str
    amount: int
    currency: str | None
    reason: str | None


_RETAIL_DETAILS = {
    "website": "Website",
    "purchase_order_number": "Purchase Order Number",
    "condition": "Product Condition",
    "department": "Department",
    "payment": "Payment Instrument Type",
    "shipment_status": "Shipment Status",
    "shipping_option": "Shipping Option",
    "address": "Shipping Address",
    "tracking": "Carrier Name & Tracking Number",
    "gift_message": "Gift Message",
    "serial_number": "Item Serial Number",
}
_DIGITAL_DETAILS = {
    "website": "Marketplace",
    "seller": "Seller Of Record",
    "payment": "Payment Information",
    "gift_message": "Gift Message",
}
_GIFT_COLUMNS = ("Gift Message", "Gift Sender Name", "Gift Recipient Contact Details")
_NOT_REFUNDED = ("pending", "failed", "declined", "cancelled", "canceled")
_STATUSES = {"closed": "Closed", "authorized": "Authorized", "success": "SUCCESS"}


class UnknownStatus(BadValue):
    """The row may or may not be money that moved."""


def _details(row: Cells, columns: dict[str, str]) -> dict[str, str]:
    return {field: text for field, column in columns.items() if (text := row.text(column))}


def _status(row: Cells) -> str | None:
    text = row.text("Order Status")
    word = fold(text or "")
    return "Cancelled" if word.startswith(("cancelled", "canceled")) else _STATUSES.get(word, text)


def retail_line(row: Cells) -> Line:
    currency = row.code("Currency")
    return Line(
        order_id=row.order_id(),
        ordered=row.moment("Order Date"),
        currency=currency,
        total=row.amount("Total Owed", currency),
        quantity=row.count("Quantity"),
        name=row.text("Product Name"),
        asin=row.asin(),
        unit_price=row.lenient(row.amount, "Unit Price", currency),
        unit_tax=row.lenient(row.amount, "Unit Price Tax", currency),
        shipping=row.lenient(row.amount, "Shipping Charge", currency),
        discount=row.lenient(row.amount, "Total Discounts", currency),
        shipment_subtotal=row.lenient(row.amount, "Shipment Item Subtotal", currency),
        shipped=row.lenient(row.moment, "Ship Date"),
        status=_status(row),
        gift=any(map(row.text, _GIFT_COLUMNS)),
        details=_details(row, _RETAIL_DETAILS),
    )


def digital_line(row: Cells) -> Line:
    """One component of an item's price, such as its tax."""
    priced_in = row.code("Price Currency Code")
    currency = row.code("Base Currency Code") or priced_in
    name, asin = row.text("Product Name"), row.asin()
    # A list price in another currency than the charge would be mislabelled.
    comparable = priced_in in (None, currency)
    return Line(
        order_id=row.order_id(),
        ordered=row.moment("Order Date"),
        currency=currency,
        total=row.amount("Transaction Amount", currency),
        quantity=row.count("Quantity Ordered"),
        name=name,
        asin=asin,
        unit_price=row.lenient(row.amount, "Price", currency) if comparable else None,
        status=_status(row),
        digital_item=row.text("Digital Order Item ID") or asin or name or "",
        details=_details(row, _DIGITAL_DETAILS),
    )


def completed_refund(row: Cells) -> Refund | None:
    order_id, currency = row.order_id(), row.code("Currency")
    status = fold(row.text("Payment Status") or row.text("Reversal Status") or "completed")
    if status in _NOT_REFUNDED:
        return None
    if status != "completed":
        raise UnknownStatus("its status is not one that is known")
    refunded = row.moment("Refund Date") or row.moment("Creation Date")
    amount = row.amount("Refund Amount", currency)
    if refunded is None or amount is None:
        raise BadValue("Refund Date or Refund Amount is empty")
    return Refund(order_id, refunded, amount, currency, row.text("Reversal Reason"))


def whole_items(lines: list[Line]) -> list[Line]:
    """Add up the components of each digital item."""
    items: dict[tuple[object, ...], Line] = {}
    for position, line in enumerate(lines):
        key = (position,) if line.digital_item is None else (line.digital_item, line.currency)
        if (first := items.setdefault(key, line)) is not line:
            first.unknown += [part for part in line.unknown if part not in first.unknown]
            if line.total is not None:
                first.total = (first.total or 0) + line.total
    return list(items.values())


def shipments_that_differ(lines: list[Line]) -> int:
    """How many shipments do not add up to their own subtotal. A lost row shows in this way."""
    sums: dict[tuple[object, object, int], int] = {}
    for line in lines:
        if line.shipment_subtotal is not None and not line.cancelled:
            key = (line.shipped, line.details.get("tracking"), line.shipment_subtotal)
            sums[key] = sums.get(key, 0) + (line.unit_price or 0) * (line.quantity or 0)
    return sum(found != stated for (_, _, stated), found in sums.items())
