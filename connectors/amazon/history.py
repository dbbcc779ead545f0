"""Every order seen so far, each as the newest export has it, and the records that follow."""

import msgspec

from ..kit import Index, Json, Rows, encode
from .lines import Line, Refund
from .records import item_records, order_record, ordered_at, refund_record

SCHEMA = """
CREATE TABLE amazon_orders (
    id TEXT PRIMARY KEY, rank TEXT NOT NULL, batch TEXT NOT NULL, row_lost INTEGER NOT NULL,
    lines BLOB NOT NULL);
CREATE TABLE amazon_sums (
    order_id TEXT, currency TEXT, year TEXT, rows INTEGER, cents INTEGER, in_total INTEGER);
CREATE INDEX amazon_sums_by_order ON amazon_sums (order_id);
CREATE TABLE amazon_returns (order_id TEXT, asin TEXT, PRIMARY KEY (order_id, asin));
CREATE TABLE amazon_refunded (order_id TEXT PRIMARY KEY, refunds INTEGER NOT NULL);
CREATE TABLE amazon_order_files (batch TEXT PRIMARY KEY);
CREATE TABLE amazon_totals (id TEXT PRIMARY KEY, total BLOB NOT NULL)
"""
_decode_lines = msgspec.json.Decoder(list[Line]).decode
ORIGIN = "from "  # What follows it in a rank identifies the files.


def _same_files(one: str, other: str) -> bool:
    """A second reading of them, as with another `date_order`, replaces the first at any rank."""
    return one.partition(ORIGIN)[2] == other.partition(ORIGIN)[2]


class History:
    def __init__(self, index: Index) -> None:
        self.run, self.db, self.rows = index.run, index.db, Rows(index)
        self._changed: set[str] = set()
        self._overlaps: dict[str, str] = {}  # An older batch, and a newer one of its account.

    def note_order_file(self, batch: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO amazon_order_files VALUES (?)", (batch,))

    def has_order_file(self) -> bool:
        return self.db.execute("SELECT 1 FROM amazon_order_files").fetchone() is not None

    def add_order(self, lines: list[Line], rank: str, batch: str, *, row_lost: bool) -> None:
        order_id = lines[0].order_id
        query = "SELECT rank, batch FROM amazon_orders WHERE id = ?"
        stored = self.db.execute(query, (order_id,)).fetchone()
        if stored and not _same_files(stored[0], rank):
            older, newer = sorted([stored, (rank, batch)])
            self._overlaps[older[0]] = newer[1]
            if stored[0] > rank:
                return
        row = (order_id, rank, batch, row_lost, encode(lines))
        self.db.execute("INSERT OR REPLACE INTO amazon_orders VALUES (?, ?, ?, ?, ?)", row)
        self._note_sums(lines, row_lost=row_lost)
        self._changed.add(order_id)

    def _note_sums(self, lines: list[Line], *, row_lost: bool) -> None:
        """The file's own totals, taken from its rows and not from the records."""
        order_id, year = lines[0].order_id, (ordered_at(lines) or "")[:4]
        in_total = not row_lost and len({line.currency for line in lines if line.owed}) < 2
        self.db.execute("DELETE FROM amazon_sums WHERE order_id = ?", (order_id,))
        for currency in {line.currency for line in lines}:
            owed = [line.owed or 0 for line in lines if line.currency == currency]
            row = (order_id, currency, year, len(owed), sum(owed), in_total)
            self.db.execute("INSERT INTO amazon_sums VALUES (?, ?, ?, ?, ?, ?)", row)

    def add_refunds(self, refunds: list[Refund], rank: str) -> None:
        """One order's refunds. The newer layout repeats each as often as the order has refunds."""
        order_id = refunds[0].order_id
        records = {
            record["id"]: record for record in map(refund_record, sorted(refunds, key=encode))
        }
        self.run.left_out("refunds", "repeated_row", len(refunds) - len(records))
        earlier = [row.rank for row in self.rows.family("refunds", order_id)]
        rank = max([rank, *(other for other in earlier if _same_files(other, rank))])
        if self.rows.replace("refunds", order_id, records.values(), rank=rank):
            insert = "INSERT OR REPLACE INTO amazon_refunded VALUES (?, ?)"
            self.db.execute(insert, (order_id, len(records)))
            self._changed.add(order_id)

    def add_return(self, order_id: str, asin: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO amazon_returns VALUES (?, ?)", (order_id, asin))
        self._changed.add(order_id)

    def derive_records(self) -> None:
        """Derive the records only now, as an order's refunds may be in another source."""
        for order_id in sorted(self._changed):
            self._derive(order_id)
        for older, newer in self._overlaps.items():
            query = "SELECT count(*), batch FROM amazon_orders WHERE rank = ?"
            count, batch = self.db.execute(query, (older,)).fetchone()
            if count:
                self.run.progress(
                    f"{newer} lacks {count} orders of the older {batch}. They are kept."
                )

    def order_record(self, order_id: str) -> Json | None:
        query = "SELECT lines, row_lost FROM amazon_orders WHERE id = ?"
        found = self.db.execute(query, (order_id,)).fetchone()
        return order_record(_decode_lines(found[0]), row_lost=found[1]) if found else None

    def order_years(self) -> list[tuple[str, str | None]]:
        """Each order's id, and the UTC year in which it was placed."""
        return self.db.execute("SELECT DISTINCT order_id, year FROM amazon_sums").fetchall()

    def _derive(self, order_id: str) -> None:
        key = (order_id,)
        stored = self.db.execute("SELECT lines, row_lost FROM amazon_orders WHERE id = ?", key)
        if not (found := stored.fetchone()):
            return
        lines = _decode_lines(found[0])
        returns = self.db.execute("SELECT asin FROM amazon_returns WHERE order_id = ?", key)
        asins = {asin for (asin,) in returns}
        refunded = self.db.execute("SELECT 1 FROM amazon_refunded WHERE order_id = ?", key)
        items = item_records(lines, asins, refunded=refunded.fetchone() is not None)
        self.rows.put("orders", order_record(lines, row_lost=found[1]))
        self.rows.replace("order_items", order_id, items)
