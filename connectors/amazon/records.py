"""From an order's lines to its records, with no I/O."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal

from ..kit import Json, encode
from .cells import decimal_places
from .lines import Line, Refund

_SYMBOLS = {"USD": "$", "GBP": "£", "EUR": "€", "JPY": "¥"}
_STORE = re.compile(r"(?:www\.)?(amazon(?:\.[a-z]{2,3}){1,2})")
_ITEM_DETAILS = (
    *("seller", "condition", "department", "shipment_status", "shipping_option", "tracking"),
    *("gift_message", "serial_number"),
)


def ordered_at(lines: list[Line]) -> str | None:
    return min(filter(None, (line.ordered for line in lines)), default=None)


def _day(moment: str | None) -> str | None:
    return moment and moment[:10]


def _time(moment: str | None) -> str | None:
    return moment if moment and "T" in moment else None


def shown_amount(units: int | None, currency: str | None) -> str | None:
    if units is None:
        return None
    number = f"{Decimal(abs(units)).scaleb(-decimal_places(currency)):,f}"
    amount = _SYMBOLS[currency] + number if currency in _SYMBOLS else f"{number} {currency or ''}"
    return "-" * (units < 0) + amount.strip()


def _joined(values: Iterable[str | None]) -> str | None:
    return "; ".join(sorted(set(filter(None, values)))) or None


def order_record(lines: list[Line], *, row_lost: bool) -> Json:
    """A total that lacks a row, or mixes currencies, would be wrong, so there is none."""
    currencies = {line.currency for line in lines if line.owed} or {_any_currency(lines)}
    currency = next(iter(currencies)) if len(currencies) == 1 else None
    owed = [line.owed for line in lines if line.owed is not None]
    total = sum(owed) if owed and len(currencies) == 1 and not row_lost else None
    live = [line for line in lines if not line.cancelled]

    def detail(name: str) -> str | None:
        return _joined(line.details.get(name) for line in live or lines)

    return {
        "id": lines[0].order_id,
        "order_date": _day(ordered_at(lines)),
        "ordered_at": _time(ordered_at(lines)),
        "currency": currency,
        "order_total": shown_amount(total, currency),
        "order_total_cents": total,
        "delivery_status": detail("shipment_status") if live else "Cancelled",
        "status_detail": _joined(line.status for line in lines),
        "shipping_address_summary": detail("address"),
        "payment_method_summary": detail("payment"),
        "website": detail("website"),
        "purchase_order_number": detail("purchase_order_number"),
        "gift_order": any(line.gift for line in lines),
        "digital_order": lines[0].digital_item is not None,
        "item_count": len(lines),
    }


def _any_currency(lines: list[Line]) -> str | None:
    return min(filter(None, (line.currency for line in lines)), default=None)


def product_key(asin: str | None, name: str | None) -> str:
    return asin or " ".join(unicodedata.normalize("NFKC", name or "").casefold().split())


def keyed_items(lines: list[Line]) -> Iterator[tuple[str, Line]]:
    numbers: Counter[str] = Counter()
    # The last part makes the numbering independent of the order of rows in the file.
    for line in sorted(lines, key=lambda x: (x.shipped or "~", x.total or 0, encode(x))):
        product = product_key(line.asin, line.name)
        yield f"{line.order_id}|{product}|{numbers[product]}", line
        numbers[product] += 1


def item_records(lines: list[Line], returned_asins: set[str], *, refunded: bool) -> list[Json]:
    records = []
    day = _day(ordered_at(lines))
    for key, line in keyed_items(lines):
        store = _STORE.fullmatch(line.details.get("website", "").lower())
        named = line.asin in returned_asins or (refunded and len(lines) == 1)
        records.append(
            {
                "id": key,
                "order_id": line.order_id,
                "order_date": day,
                "asin": line.asin,
                "name": line.name,
                "url": f"https://www.{store[1]}/dp/{line.asin}" if store and line.asin else None,
                "currency": line.currency,
                "unit_price": shown_amount(line.unit_price, line.currency),
                "unit_price_cents": line.unit_price,
                "unit_tax_cents": line.unit_tax,
                "shipping_cents": line.shipping,
                "discount_cents": line.discount,
                "total_cents": line.owed,
                "quantity": line.quantity,
                "status": line.status,
                "ship_date": _day(line.shipped),
                "shipped_at": _time(line.shipped),
                **{name: line.details.get(name) for name in _ITEM_DETAILS},
                "returned": named and not line.cancelled,
                "refund_status": "Completed" if named and refunded else None,
            }
        )
    return records


def refund_record(refund: Refund) -> Json:
    return {
        "id": f"{refund.order_id}|{refund.refunded}|{refund.amount}",
        "order_id": refund.order_id,
        "refund_date": _day(refund.refunded),
        "refunded_at": _time(refund.refunded),
        "currency": refund.currency,
        "amount_cents": refund.amount,
        "reason": refund.reason,
    }
