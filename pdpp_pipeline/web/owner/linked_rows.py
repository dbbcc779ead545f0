"""What the rows behind a payment say: a bank's or a budget's entry, or an order and its items."""

from typing import Any

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.payments.rows import add_macros
from pdpp_pipeline.joins.tables import Joined

Row = dict[str, Any]
_MEANINGS = {"bank": "bank_transaction", "budget": "budget_transaction", "order": "order"}
_OWN_COLUMNS = {
    "bank": "coalesce(description, name, memo) AS text, signed({amount}, sign) AS amount",
    "budget": "coalesce(payee, description, memo) AS text, signed({amount}, sign) AS amount",
    "order": "id AS text, {amount} AS amount",
}
_AMOUNT = "minor_units(amount, unit, upper(currency))"
_ITEMS = f"""
    SELECT connection, stream, key, order_id, name, quantity, {_AMOUNT} AS amount
    FROM ({{}}) JOIN (SELECT unnest($ids) AS order_id, unnest($currencies::TEXT[]) AS currency)
    USING (order_id) ORDER BY amount DESC, key"""


def with_their_rows(joined: Joined, db: Database, links: list[Row]) -> list[Row]:
    """Each link gets its row's `date`, `text`, `amount`, `currency` and `lines`.

    An order's text is its id. A link whose row cannot be found keeps nulls.
    """
    add_macros(db)
    said: dict[tuple[str, ...], Row] = {}
    for name, source in {(link["connection"], link["source"]) for link in links}:
        query = f"""SELECT stream, key, date, upper(currency) AS currency,
            {_OWN_COLUMNS[source].format(amount=_AMOUNT)} FROM ({{}}) WHERE key IN $keys::TEXT[]"""
        keys = [link["key"] for link in links if link["connection"] == name]
        rows, items = _rows(joined, db, name, _MEANINGS[source], query, keys=keys), []
        if source == "order" and (orders := {row["text"]: row["currency"] for row in rows}):
            values = {"ids": list(orders), "currencies": list(orders.values())}
            items = _rows(joined, db, name, "order_line", _ITEMS, **values)
        for row in rows:
            lines = [item for item in items if item["order_id"] == row["text"]]
            said[name, row["stream"], row["key"]] = row | {"lines": lines}
    unknown = dict.fromkeys(("date", "text", "amount", "currency", "lines"))
    return [k | said.get((k["connection"], k["stream"], k["key"]), unknown) for k in links]


def links_to_orders(joined: Joined, db: Database, ids: list[str]) -> list[Row]:
    """For orders that no payment is linked to. Each stands under its own id."""
    query = """SELECT id AS payment_id, 'order' AS source, connection, stream, key FROM ({})
        WHERE id IN $ids::TEXT[]"""
    return [
        r for name in joined.connections for r in _rows(joined, db, name, "order", query, ids=ids)
    ]


def _rows(
    joined: Joined, db: Database, name: str, meaning: str, query: str, **values: Any
) -> list[Row]:
    return [
        row
        for source in joined.sources
        if source.stream.connection.name == name and source.meaning.name == meaning
        for row in select(db, query.format(source.select(db)), **values)
    ]
