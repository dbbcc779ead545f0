"""What the lake must meet. The export has no control total, so its rows are the measure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from ..kit import Json, Total, encode
from .history import History

_GROUND = "refunds against orders"
_SUMS = """
SELECT currency, year, sum(rows), sum(cents), sum(cents * in_total)
FROM amazon_sums GROUP BY currency, year ORDER BY currency, year
"""
_ORPHANS = """
SELECT order_id FROM amazon_refunded WHERE order_id NOT IN (SELECT id FROM amazon_orders)
ORDER BY order_id
"""


@dataclass
class FromPages:
    """What the lake has from the site, besides the exports' rows."""

    order_ids: set[str] = field(default_factory=set)  # Also those that an export has.
    orders: list[Json] = field(default_factory=list)
    items: list[Json] = field(default_factory=list)
    refunds: int = 0
    totals: list[Total] = field(default_factory=list)


def prove(history: History, pages: FromPages) -> None:
    db, run = history.db, history.run
    stated = (*_of_the_rows(history, pages), *pages.totals, *_of_the_owner(run.options))
    totals = {total.id: total for total in stated}
    for name, stored in db.execute("SELECT id, total FROM amazon_totals").fetchall():
        if name not in totals:
            old = msgspec.json.decode(stored, type=Total)
            history.rows.total(msgspec.structs.replace(old, withdrawn=True))
    for name, total in totals.items():
        history.rows.total(total)
        db.execute("INSERT OR IGNORE INTO amazon_totals VALUES (?, ?)", (name, encode(total)))
    for (order_id,) in db.execute(_ORPHANS):
        if order_id in pages.order_ids:
            continue
        run.skip(
            "orders",
            "refund_without_order",
            f"There is a refund for the order {order_id}, which no order file has. Add the "
            "export with its order history, or accept the gap.",
            ground=_GROUND,
            key=order_id,
        )
    run.covered(_GROUND, "orders")


def _of_the_rows(history: History, pages: FromPages) -> Iterator[Total]:
    db = history.db
    (orders,) = db.execute("SELECT count(*) FROM amazon_orders").fetchone()
    inputs = "the files and pages" if pages.order_ids else "the files"
    orders += len(pages.orders)
    yield Total("orders", orders, id="orders", label=f"distinct order ids in {inputs}")
    (refunds,) = db.execute("SELECT total(refunds) FROM amazon_refunded").fetchone()
    refunds = int(refunds) + pages.refunds
    yield Total("refunds", refunds, id="refunds", label=f"distinct refunds in {inputs}")
    for (currency, year), (rows, cents, order_cents) in _sums(history, pages).items():
        where: Json = {"currency": currency} if year else {"currency": currency, "order_date": None}
        period = {"since": f"{year}-01-01", "until": f"{int(year) + 1:04}-01-01"} if year else None
        for stream, column, value, label in (
            ("order_items", None, rows, "item rows read"),
            ("order_items", "total_cents", cents, "sum of the rows' totals"),
            ("orders", "order_total_cents", order_cents, "order totals against their rows"),
        ):
            yield Total(
                stream,
                value,
                "sum" if column else "count",
                column,
                where=where,
                period=period,
                id=f"{column or 'rows'} {currency} {year}",
                label=label,
            )


def _sums(history: History, pages: FromPages) -> dict[tuple[str | None, str], list[int]]:
    """By currency and year: the items' number and sum, and the orders' sum."""
    sums: dict[tuple[str | None, str], list[int]] = {
        (currency, year): rest for currency, year, *rest in history.db.execute(_SUMS)
    }

    def of(record: Json) -> list[int]:
        return sums.setdefault((record["currency"], record["order_date"][:4]), [0, 0, 0])

    for item in pages.items:
        of(item)[0] += 1
        of(item)[1] += item["total_cents"] or 0
    for order in pages.orders:
        of(order)[2] += order["order_total_cents"] or 0
    return sums


def _of_the_owner(options: Json) -> Iterator[Total]:
    """The website counts by local time, and may leave out cancelled and digital orders."""
    for year, count in sorted(options.get("orders_per_year", {}).items()):
        since, until = (datetime(int(year) + n, 1, 1).astimezone().isoformat() for n in (0, 1))
        yield Total(
            "orders",
            count,
            period={"field": "ordered_at", "since": since, "until": until},
            relation="at_least",
            id=f"website {year}",
            label="the count on the Your Orders page",
        )
