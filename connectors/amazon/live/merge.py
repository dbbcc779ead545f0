"""Making one table of the pages and the exports. It depends on neither's order of arrival.

An export owns the orders that it has, with all their items. The pages add their own fields to
those, and give the other orders whole.
"""

from collections import defaultdict

from ...kit import Index, Json, Total
from ..history import History
from ..proofs import FromPages
from .records import (
    DatedAmount,
    added_fields,
    beyond,
    charge_records,
    item_records,
    order_record,
    refund_records,
)
from .seen import Listed, Seen

_FAMILY = "from the pages"


def merge(index: Index, history: History) -> FromPages:
    seen, rows, added = Seen(index), history.rows, FromPages()
    days: dict[str, str | None] = {}
    row_ids: dict[str, str] = {}
    orders = seen.orders()
    for order in orders:
        record = _merge_order(index, history, order, added)
        days[order.id] = record["order_date"]
        row_ids |= {each: record["id"] for each in (order.id, order.digital_id) if each}
    added.order_ids = set(row_ids.values())

    charges = charge_records(seen.charges(), row_ids)
    if "charges" in index.run.streams:
        rows.replace("charges", _FAMILY, charges)
    refunded: dict[str, list[DatedAmount]] = defaultdict(list)
    for charge in charges:
        if charge["is_refund"] and charge["status"] == "completed" and charge["charge_date"]:
            refunded[charge["order_id"]].append((charge["charge_date"], charge["amount_cents"]))
    refunds = []
    for order in orders:
        row_id, dated = row_ids[order.id], order.page.refunds if order.page else []
        if shown := [*dated, *beyond(dated, refunded[row_id])]:
            exported = [row.data for row in rows.family("refunds", row_id) if not row.deleted]
            new = beyond([(row["refund_date"], row["amount_cents"]) for row in exported], shown)
            refunds += refund_records(row_id, order.card.currency, new)
    rows.replace("refunds", _FAMILY, refunds)
    added.refunds = len(refunds)
    added.totals = [_count_of(year, stated, ids, days) for year, stated, ids in seen.counts()]
    return added


def _merge_order(index: Index, history: History, order: Listed, added: FromPages) -> Json:
    rows = history.rows
    record = history.order_record(order.id) or history.order_record(order.digital_id or "")
    if record:
        record |= added_fields(order)
    else:
        items = item_records(order)
        record = order_record(order, len(items))
        rows.replace("order_items", order.id, items)
        added.orders.append(record)
        added.items += items
    rows.put("orders", record)
    other_id = order.digital_id if record["id"] == order.id else order.id
    if other_id and not history.order_record(other_id):  # It may have landed before this was known.
        rows.delete("orders", {"id": other_id})
        rows.replace("order_items", other_id, [])
    reading = index.unrecognised.reading(f"order page {order.id}", "the order's page")
    for path, words in order.page.unknown if order.page else ():
        reading.keep(path, words, None, ("orders", record))
    return record


def _count_of(year: int, stated: int, ids: list[str], days: dict[str, str | None]) -> Total:
    """The list lacks most digital orders, and an export dates some in the next year, by UTC."""
    moved = sum(not (days.get(order_id) or str(year)).startswith(str(year)) for order_id in ids)
    return Total(
        "orders",
        stated - moved,
        period={"since": f"{year}-01-01", "until": f"{year + 1}-01-01"},
        relation="at_least",
        id=f"listed {year}",
        label="the count above the year's list",
    )
