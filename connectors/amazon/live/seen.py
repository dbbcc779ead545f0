"""All that the pages have shown, in the index. Each page is committed as it is read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ...kit import Index, encode
from .shown import Charge, Order, is_digital

# An index from before the live mode lacks these tables.
_TABLES = (
    "amazon_listed (id TEXT PRIMARY KEY, card BLOB NOT NULL, page BLOB, read_for BLOB)",
    "amazon_counts (year INTEGER PRIMARY KEY, stated INTEGER NOT NULL, ids BLOB NOT NULL)",
    "amazon_charges (day TEXT PRIMARY KEY, charges BLOB NOT NULL)",
    "amazon_charges_read (through TEXT NOT NULL)",
)
_PENDING, _FAILED = "pending", b"failed"
_decode_order = msgspec.json.Decoder(Order).decode
_decode_charges = msgspec.json.Decoder(list[Charge]).decode


class Listed(NamedTuple):
    id: str
    card: Order
    page: Order | None

    @property
    def digital_id(self) -> str | None:
        """The other id of a digital order that is listed under a retail one."""
        own = self.page.id if self.page else None
        return self.card.digital_id or (own if own and own != self.id and is_digital(own) else None)


def has_seen_pages(index: Index) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = 'amazon_listed'"
    return index.db.execute(query).fetchone() is not None


class Seen:
    def __init__(self, index: Index) -> None:
        self._index, self._db = index, index.db
        for table in _TABLES:
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def add_cards(self, cards: Iterable[Order]) -> None:
        self._db.executemany(
            "INSERT INTO amazon_listed (id, card) VALUES (?, ?)"
            " ON CONFLICT DO UPDATE SET card = excluded.card",
            [(card.id, encode(card)) for card in cards],
        )
        self._index.commit()

    def add_page(self, card: Order, page: Order | None, *, is_whole: bool) -> None:
        """What a failed try gave, if anything, never replaces a page."""
        stored = "?" if is_whole else "coalesce(page, ?)"
        self._db.execute(
            f"UPDATE amazon_listed SET page = {stored}, read_for = ? WHERE id = ?",
            (page and encode(page), self._state_of(card) if is_whole else _FAILED, card.id),
        )
        self._index.commit()

    def has_page(self, card: Order) -> bool:
        """Whether the order's page was read since the order last changed."""
        query = "SELECT 1 FROM amazon_listed WHERE id = ? AND read_for = ?"
        return self._db.execute(query, (card.id, self._state_of(card))).fetchone() is not None

    def failed_ids(self) -> set[str]:
        query = "SELECT id FROM amazon_listed WHERE read_for = ?"
        return {order_id for (order_id,) in self._db.execute(query, (_FAILED,))}

    def _state_of(self, card: Order) -> bytes:
        items = [(item.asin, item.quantity) for item in card.items]
        return encode([self._index.run.manifest["version"], card.total, card.statuses, items])

    def orders(self) -> list[Listed]:
        """A digital order that is listed under both of its ids is here once."""
        rows = self._db.execute("SELECT id, card, page FROM amazon_listed ORDER BY id")
        listed = [Listed(i, _decode_order(c), page and _decode_order(page)) for i, c, page in rows]
        second_ids = {order.digital_id for order in listed}
        return [order for order in listed if order.id not in second_ids]

    def note_count(self, year: int, stated: int | None, ids: Iterable[str]) -> None:
        self._db.execute("DELETE FROM amazon_counts WHERE year = ?", (year,))
        if stated is not None:
            row = (year, stated, encode(sorted(ids)))
            self._db.execute("INSERT INTO amazon_counts VALUES (?, ?, ?)", row)

    def counts(self) -> list[tuple[int, int, list[str]]]:
        """Each year's own count, and the ids that its list had."""
        rows = self._db.execute("SELECT year, stated, ids FROM amazon_counts ORDER BY year")
        return [(year, stated, msgspec.json.decode(ids)) for year, stated, ids in rows]

    def add_charges(self, newest_first: list[Charge], *, is_end: bool) -> None:
        """All that a walk has shown so far. Its last day may go on on the next page."""
        days: dict[str, list[Charge]] = defaultdict(list, {_PENDING: []})
        for charge in newest_first:
            days[_PENDING if charge.pending else charge.day or ""].append(charge)
        last = None if is_end else list(days)[-1]
        for day, charges in days.items():
            self._db.execute(
                "INSERT INTO amazon_charges VALUES (?1, ?2) ON CONFLICT DO UPDATE SET charges = ?2"
                " WHERE ?3 OR length(?2) > length(charges)",
                (day, encode(charges), day != last),
            )
        self._index.commit()

    def charges(self) -> list[Charge]:
        rows = self._db.execute("SELECT charges FROM amazon_charges ORDER BY day")
        return [charge for (charges,) in rows for charge in _decode_charges(charges)]

    def charges_read_through(self) -> str | None:
        """The day up to which every charge is known."""
        (day,) = self._db.execute("SELECT max(through) FROM amazon_charges_read").fetchone()
        return str(day) if day else None

    def note_charges_read(self, through: str) -> None:
        self._db.execute("DELETE FROM amazon_charges_read")
        self._db.execute("INSERT INTO amazon_charges_read VALUES (?)", (through,))
