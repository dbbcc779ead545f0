"""Contacts and settings: lists that each Takeout gives whole, so the newest replaces the others."""

from collections.abc import Iterable

import msgspec

from ..kit import Index, Json, Rows, encode

_SCHEMA = """
CREATE TABLE IF NOT EXISTS snapshots (
    stream TEXT, name TEXT, stamp TEXT NOT NULL, ids BLOB NOT NULL, PRIMARY KEY (stream, name))
"""
_STORE = """
INSERT INTO snapshots VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET stamp = excluded.stamp, ids = excluded.ids WHERE excluded.stamp >= stamp
"""


class Snapshots:
    """A stream holds the rows of all its lists, such as `All Contacts` and `My Contacts`."""

    def __init__(self, index: Index, rows: Rows) -> None:
        self._db, self._rows = index.db, rows
        self._db.execute(_SCHEMA)  # An index may be older than this table.

    def put(self, stream: str, name: str, stamp: str, records: Iterable[Json]) -> None:
        """`stamp` sorts by the age of the export."""
        by_id = {record["id"]: record for record in records}
        before = self._ids(stream)
        if self._db.execute(_STORE, (stream, name, stamp, encode(list(by_id)))).rowcount:
            for record in by_id.values():
                stored = self._rows.get(stream, record)
                rank = max(stamp, stored.rank) if stored and stored.deleted else stamp
                self._rows.put(stream, record, rank=rank)
            for key in sorted(before - self._ids(stream)):
                self._rows.delete(stream, {"id": key})

    def _ids(self, stream: str) -> set[str]:
        lists = self._db.execute("SELECT ids FROM snapshots WHERE stream = ?", (stream,))
        return {key for (ids,) in lists for key in msgspec.json.decode(ids)}
