"""Keeps a transaction that the owner forgot from returning under another id.

An id depends on the forms that show the row, on its file's account and on the file's sign. START
has digests of the forgotten ids. Each line is given those of every id that it has had or would
have alone, and a transaction is forgotten if one of its lines is.
"""

import hashlib
from collections.abc import Collection

import msgspec

from ..index import Index
from ..wire import Json, Total
from .documents import Document, Line
from .merge import Transaction, keyed, transaction_id

_SCHEMA = """
CREATE TABLE IF NOT EXISTS book_placements (
    digest TEXT, document INTEGER, account TEXT, sign INTEGER,
    PRIMARY KEY (digest, document, account, sign))
"""


class Forgotten:
    def __init__(self, index: Index, known_accounts: Collection[str]) -> None:
        self._db, self._known_accounts = index.db, known_accounts
        self._db.execute(_SCHEMA)
        self._salt = index.run.forgotten.get("salt")
        self.digests = set(index.run.forgotten.get("keys", {}).get("transactions", ()))

    def mark(self, account_id: str, document: Document, lines: list[Line], sign: int) -> None:
        """`sign` is the factor that `lines` have been multiplied by."""
        placements = self._placements(document, account_id, sign)
        for (day, cents, text, number), line in keyed(lines) if self.digests else ():
            ids = (
                transaction_id(account, document.form, (day, cents * sign * then, text, number))
                for account, then in placements
            )
            line.id_digests = tuple(
                hashlib.sha256(f"{self._salt}:{each}".encode()).hexdigest() for each in ids
            )

    def covers(self, transaction: Transaction) -> bool:
        lines = transaction.lines.values()
        return any(not self.digests.isdisjoint(line.id_digests) for line in lines)

    def extend(self, transaction: Transaction) -> None:
        """Makes each line of a forgotten transaction forgotten on its own."""
        for line in transaction.lines.values():
            self.digests.update(line.id_digests)

    def _placements(self, document: Document, account_id: str, sign: int) -> set[tuple[str, int]]:
        """Each account in which the document has counted, with the sign that it had there."""
        key = (document.digest, document.number)
        query = "SELECT account, sign FROM book_placements WHERE digest = ? AND document = ?"
        placements = set(self._db.execute(query, key))
        if not placements and document.label.is_loose:
            # An index from before this table does not say where a loose file went.
            placements = {(account, 1) for account in self._known_accounts}
        placements.add((account_id, sign))
        insert = "INSERT OR IGNORE INTO book_placements VALUES (?, ?, ?, ?)"
        self._db.executemany(insert, [(*key, *placement) for placement in placements])
        return placements


def total_without(total: Total, records: list[Json]) -> Total:
    """What the lake must meet, now that it lacks these transactions."""
    period = total.period
    amounts = [
        record["amount"]
        for record in records
        if total.stream == "transactions"
        and all(record[field] == value for field, value in (total.where or {}).items())
        and (not period or period["since"] <= str(record["date"]) < period["until"])
    ]
    if total.measure == "count":
        return msgspec.structs.replace(total, value=max(total.value - len(amounts), 0))
    return msgspec.structs.replace(total, value=total.value - sum(amounts))
