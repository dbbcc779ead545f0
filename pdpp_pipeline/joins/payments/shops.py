"""Reads each shop's orders and the payments that may be its charges, and stores what ties them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from duckdb import DuckDBPyConnection as Database
from duckdb import InvalidInputException

from pdpp_pipeline.joins.payments.bills import Charge, Line, Order, open_lines
from pdpp_pipeline.joins.payments.orders import Shop
from pdpp_pipeline.joins.payments.scratch import append, fetch, store

_ORDERS = """
CREATE OR REPLACE TEMP TABLE shop_orders AS
SELECT row_number() OVER (ORDER BY connection, date, id, key)::INTEGER AS number, connection,
    stream, key, id, date, upper(currency) AS currency, payment_method,
    coalesce(digital, false) AS digital,
    minor_units(amount, unit, upper(currency)) AS amount, descriptors, digital_descriptors
FROM "order" WHERE date IS NOT NULL
"""

# An order without priced lines is one line.
_LINES = """
WITH orders AS (FROM shop_orders WHERE connection = $1), items AS (
    SELECT number, coalesce(ship_date, date), -minor_units(l.amount, unit, currency), parcel,
        hour(shipped_at AT TIME ZONE 'UTC')
    FROM order_line AS l JOIN orders AS o ON o.connection = l.connection AND id = order_id
    WHERE l.amount IS NOT NULL
), lines(number, date, amount, parcel, hour) AS (
    FROM items
    UNION ALL SELECT number, date, -amount, NULL, NULL FROM orders ANTI JOIN items USING (number)
    UNION ALL SELECT number, r.date, abs(minor_units(r.amount, unit, currency)), NULL, NULL
        FROM order_refund AS r JOIN orders AS o ON o.connection = r.connection AND id = order_id
)
SELECT number, day_number(date), amount, parcel, hour FROM lines
WHERE amount <> 0 AND date IS NOT NULL ORDER BY ALL
"""

_LISTED = """
SELECT number, day_number(c.date), signed(minor_units(c.amount, unit, currency), sign) AS charged,
    coalesce(c.payment_method, ''), coalesce(other_order_ids, [])
FROM order_charge AS c JOIN shop_orders AS o ON o.connection = c.connection AND id = order_id
WHERE c.connection = $1 AND charged <> 0 AND c.date IS NOT NULL ORDER BY ALL
"""

_CHARGES = """
SELECT payment, m.account, m.first_day, m.day, m.amount, currency,
    coalesce(regexp_matches(m.text, $2, 'i'), false), concat_ws(' ', m.text, b.memo, e.memo)
FROM movements AS m JOIN money_accounts USING (account) JOIN money_rows AS b ON b.row = payment
LEFT JOIN money_rows AS e ON e.row = entry
WHERE (regexp_matches(m.text, $1, 'i') AND NOT m.is_transfer
    AND coalesce(m.cue, '') NOT IN ('card_payment', 'transfer', 'person')
    AND (m.cue IS DISTINCT FROM 'income' OR m.amount < 0)
    AND payment NOT IN (SELECT payment FROM surplus WHERE cause IS NOT NULL)
    AND payment NOT IN (SELECT payment FROM order_links))
    OR payment IN (SELECT payment FROM members JOIN joined ON one = row WHERE other < 0)
ORDER BY payment
"""

# A budget's account stands in for the bank's on days that the bank's files do not cover.
_CARDS = """
WITH cards AS (
    SELECT digits, account FROM money_accounts WHERE digits IS NOT NULL
    UNION SELECT card, account FROM movements WHERE card IS NOT NULL
)
FROM cards
UNION SELECT digits, entry_account FROM cards JOIN account_links ON bank_account = account
UNION SELECT digits, bank_account FROM cards JOIN account_links ON entry_account = account
"""
_DECIDED = "SELECT payment, -other FROM {} JOIN members ON row = one WHERE other < 0 ORDER BY ALL"
_VOUCHER = re.compile(r"gift|points|reward|voucher|promotion|balance|store credit", re.IGNORECASE)
_CARD = re.compile(
    r"visa|master|amex|american|discover|debit|credit card|store card", re.IGNORECASE
)


def number_orders(db: Database) -> None:
    db.execute(_ORDERS)


def link_orders(db: Database, notes: list[str]) -> None:
    """Makes `order_links`, `loose_charges` and `loose_orders`."""
    store(db, "order_links", "payment INTEGER, number INTEGER, certainty TEXT, reason TEXT", ())
    store(db, "loose_charges", "payment INTEGER, rivals TEXT[]", ())
    store(db, "loose_orders", "number INTEGER, day INTEGER, amount BIGINT, is_ours BOOLEAN", ())
    cards: dict[str, set[int]] = defaultdict(set)
    for digits, account in fetch(db, _CARDS):
        cards[digits].add(account)
    kept_apart = set(fetch(db, _DECIDED.format("kept_apart")))
    shops = """SELECT list(DISTINCT connection), descriptors, digital_descriptors FROM shop_orders
        WHERE descriptors IS NOT NULL GROUP BY ALL ORDER BY 2, 3"""
    # Two accounts at one shop compete for the same charges.
    for connections, *descriptors in fetch(db, shops):
        try:
            fetch(db, "SELECT regexp_matches('', ?), regexp_matches('', ?)", *descriptors)
        except InvalidInputException:
            notes.append(
                f"The orders of {min(connections)} are left out of payments: `descriptors` or "
                "`digital_descriptors` in their meaning is no regular expression. Correct it."
            )
            continue
        orders = {n: o for name in sorted(connections) for n, o in _orders(db, name).items()}
        charges = [Charge(*row) for row in fetch(db, _CHARGES, *descriptors)]
        shop = Shop(orders.values(), charges, cards, kept_apart)
        for payment, number in fetch(db, _DECIDED.format("joined")):
            if number in orders:
                shop.link(payment, orders[number], "owner", "joined by the owner")
        shop.match()
        append(db, "order_links", shop.links)
        loose = [(c.payment, None) for c in shop.unlinked.values() if not c.is_digital]
        append(db, "loose_charges", [*loose, *shop.tied.items()])
        append(db, "loose_orders", _unpaid(orders.values(), shop))


def _unpaid(orders: Iterable[Order], shop: Shop) -> Iterator[tuple[int, int, int, bool]]:
    linked = {link.order for link in shop.links}
    for order in orders:
        paid_by_voucher = order.only_voucher or (order.has_voucher and order.number in linked)
        lines = [line for line in order.listed if line.amount < 0]
        if lines := open_lines(lines if paid_by_voucher else lines + order.items):
            yield order.number, lines[-1].day, sum(x.amount for x in lines), shop.may_be_ours(order)


def _orders(db: Database, connection: str) -> dict[int, Order]:
    query = """SELECT number, id, day_number(date), currency, coalesce(payment_method, ''), digital
        FROM shop_orders WHERE connection = ? ORDER BY number"""
    orders = {
        number: Order(number, order_id, day, currency, *_means_of_payment(method), is_digital)
        for number, order_id, day, currency, method, is_digital in fetch(db, query, connection)
    }
    for number, day, amount, parcel, hour in fetch(db, _LINES, connection):
        order = orders[number]
        (order.items if amount < 0 else order.refunds).append(Line(day, amount, parcel, hour))
    # What the shop lists takes the place of the lines that it paid.
    by_id = {order.id: order for order in orders.values()}
    for number, day, amount, method, other_ids in fetch(db, _LISTED, connection):
        order, (cards, _, is_voucher) = orders[number], _means_of_payment(method)
        others = tuple(by_id[other] for other in other_ids if other in by_id)
        for paid in (order, *others):
            paid.settle(amount)
        if not is_voucher:
            order.listed.append(Line(day, amount, is_listed=True, other_orders=others))
            order.cards, order.only_voucher = order.cards | cards, False
    return orders


@cache
def _means_of_payment(method: str) -> tuple[frozenset[str], bool, bool]:
    """Its cards, whether a gift card or points paid a part, and whether they paid all."""
    cards = frozenset(re.findall(r"(?<!\d)\d{4}(?!\d)", method))
    has_voucher = bool(_VOUCHER.search(method))
    return cards, has_voucher, has_voucher and not cards and not _CARD.search(method)
