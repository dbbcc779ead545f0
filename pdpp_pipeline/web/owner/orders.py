"""The orders that payments are linked to, with their items."""

from typing import Any

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.payments.rows import add_macros
from pdpp_pipeline.joins.tables import Joined

Row = dict[str, Any]
_ORDERS = """
    SELECT connection, stream, key, id, date, upper(currency) AS currency,
        minor_units(amount, unit, upper(currency)) AS amount
    FROM ({}) WHERE key IN (SELECT unnest($keys))"""
_ITEMS = """
    SELECT connection, stream, key, order_id, name, quantity,
        minor_units(amount, unit, currency) AS amount
    FROM ({}) JOIN (SELECT unnest($ids) AS order_id, unnest($currencies::TEXT[]) AS currency)
    USING (order_id) ORDER BY amount DESC, key"""


def orders_of(joined: Joined, db: Database, links: list[Row]) -> dict[tuple[str, str], Row]:
    """By connection and key. Each has its `lines`."""
    orders: dict[tuple[str, str], Row] = {}
    for name in {link["connection"] for link in links if link["source"] == "order"}:
        add_macros(db)
        keys = [link["key"] for link in links if link["connection"] == name]
        found = _rows(joined, db, name, "order", _ORDERS, keys=keys)
        wanted = {order["id"]: order["currency"] for order in found}
        values = {"ids": list(wanted), "currencies": list(wanted.values())}
        items = _rows(joined, db, name, "order_line", _ITEMS, **values) if found else []
        for order in found:
            lines = [item for item in items if item["order_id"] == order["id"]]
            orders[name, order["key"]] = order | {"lines": lines}
    return orders


def places_of_orders(joined: Joined, db: Database, ids: list[str]) -> dict[str, tuple[str, ...]]:
    """By id: the connection, the stream and the key."""
    query = "SELECT id, connection, stream, key FROM ({}) WHERE id IN (SELECT unnest($ids))"
    names = joined.connections if ids else ()
    rows = [row for name in names for row in _rows(joined, db, name, "order", query, ids=ids)]
    return {row.pop("id"): tuple(row.values()) for row in rows}


def _rows(
    joined: Joined, db: Database, name: str, meaning: str, query: str, **values: Any
) -> list[Row]:
    return [
        row
        for source in joined.sources
        if source.stream.connection.name == name and source.meaning.name == meaning
        for row in select(db, query.format(source.select(db)), **values)
    ]
