"""Rows derived from every input seen so far, of which only the changes are sent.

The index holds the rows themselves, and is committed before any is sent. So the lake is never
ahead of it, and it can send a row again when the export that held it is long gone.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import msgspec

from .index import Index
from .wire import Json, Total, encode

_ROWS_PER_PROGRESS = 50_000
_PACKED_BYTES_PER_COMMIT = 1 << 20
_PUT = """
INSERT INTO kit_rows VALUES (?, ?, ?, ?, 0, ?, ?)
ON CONFLICT (stream, key) DO UPDATE SET
    generation = CASE WHEN deleted OR data != excluded.data
                 THEN excluded.generation ELSE generation END,
    family = excluded.family, rank = excluded.rank, deleted = 0, data = excluded.data
WHERE excluded.rank >= rank
"""
_PUT_TOTAL = """
INSERT INTO kit_totals VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET total = excluded.total, generation = excluded.generation
WHERE total != excluded.total
"""


class Row(NamedTuple):
    data: Json
    rank: str
    deleted: bool


class Rows:
    """`rank` says how new a version is, and is compared as text. A `family` is the rows that are
    looked up or replaced together, such as the items of an order.
    """

    def __init__(self, index: Index) -> None:
        self._index, self._db, self._run = index, index.db, index.run
        self._sent = dict(index.landed)  # By stream, the last generation that is sent or queued.
        self._queued_packs: deque[tuple[str, str, range]] = deque()
        self._next_commit = 0

    def put(self, stream: str, data: Json, *, rank: str = "", family: str = "") -> bool:
        """Store a row, or bring a deleted one back. False if a version of higher rank stands."""
        # sqlite3 binds a bytearray directly, but looks for an adapter for each `bytes`.
        key, content = bytearray(self._key(stream, data)), bytearray(encode(data))
        row = (stream, key, family, rank, self._index.generation, content)
        return self._db.execute(_PUT, row).rowcount > 0

    def delete(self, stream: str, data: Json) -> None:
        """Delete the row with the key fields of `data`. Its content and rank are remembered."""
        self._delete(stream, self._key(stream, data))

    def _delete(self, stream: str, key: bytes) -> None:
        self._db.execute(
            "UPDATE kit_rows SET deleted = 1, generation = ?"
            " WHERE stream = ? AND key = ? AND NOT deleted",
            (self._index.generation, stream, key),
        )

    def replace(self, stream: str, family: str, rows: Iterable[Json], *, rank: str = "") -> bool:
        """Make these the family's only rows. False if it has a row of higher rank."""
        members = "FROM kit_rows WHERE stream = ? AND family = ?"
        if self._db.execute(f"SELECT 1 {members} AND rank > ?", (stream, family, rank)).fetchone():
            return False
        stale = {key for (key,) in self._db.execute(f"SELECT key {members}", (stream, family))}
        for data in rows:
            self.put(stream, data, rank=rank, family=family)
            if stale:
                stale.discard(self._key(stream, data))
        for key in stale:
            self._delete(stream, key)
        # Deleted rows take the rank too, so that a family that was emptied stays empty.
        self._db.execute(
            "UPDATE kit_rows SET rank = ? WHERE stream = ? AND family = ? AND deleted",
            (rank, stream, family),
        )
        return True

    def get(self, stream: str, data: Json) -> Row | None:
        """The stored row with the key fields of `data`."""
        return next(self._select(stream, "key", self._key(stream, data)), None)

    def family(self, stream: str, family: str) -> Iterator[Row]:
        """The family's rows, deleted ones included. It is safe to change them meanwhile."""
        return self._select(stream, "family", family)

    def families(self, stream: str) -> set[str]:
        """Those that have a live row."""
        query = "SELECT DISTINCT family FROM kit_rows WHERE stream = ? AND NOT deleted"
        return {family for (family,) in self._db.execute(query, (stream,))}

    def total(self, total: Total) -> None:
        """Store a total of the source's, to be sent with the rows whenever it changes."""
        self._db.execute(
            _PUT_TOTAL, (total.stream, _identity(total), encode(total), self._index.generation)
        )

    def replace_totals(self, totals: Iterable[Total]) -> None:
        """Make these the only totals in force, and withdraw the others."""
        wanted = {(total.stream, _identity(total)): total for total in totals}
        stored = self._db.execute("SELECT stream, identity, total FROM kit_totals").fetchall()
        for stream, identity, encoded in stored:
            if (stream, identity) not in wanted:
                total = msgspec.json.decode(encoded, type=Total)
                self.total(msgspec.structs.replace(total, withdrawn=True))
        for total in wanted.values():
            self.total(total)

    def send_ahead(self) -> None:
        """Call it after each pack is put, and the engine lands rows while later ones are read.

        It commits now and then, and sends one pack a call, because the pipe holds only a few.
        """
        packs = self._index.packs
        if self._queued_packs:
            packs.send(*self._queued_packs.popleft())
        elif packs.bytes_stored >= self._next_commit:
            self._next_commit = packs.bytes_stored + _PACKED_BYTES_PER_COMMIT
            latest = self._index.generation
            self._index.commit()
            for stream, sent in self._sent.items():
                self._send_rows(stream, sent, quietly=True)
                batch = range(sent + 1, latest + 1)
                self._queued_packs += (
                    (stream, f, batch) for f in packs.changed_since(stream, sent)
                )
                self._sent[stream] = latest

    def publish(self) -> None:
        """Send what the lake lacks, in the manifest's order of streams, and then the cursors."""
        self._index.commit()
        while self._queued_packs:
            self._index.packs.send(*self._queued_packs.popleft())
        for stream, landed in self._index.landed.items():
            self._send_rows(stream, self._sent[stream])
            self._send_packs(stream, self._sent[stream])
            self._send_totals(stream, landed)
        self._index.checkpoint()

    def _send_rows(self, stream: str, sent: int, *, quietly: bool = False) -> None:
        unsent = "FROM kit_rows WHERE stream = ? AND generation > ?"
        (total,) = self._db.execute(f"SELECT count(*) {unsent}", (stream, sent)).fetchone()
        rows = self._db.execute(
            f"SELECT key, data, deleted {unsent} ORDER BY generation, rowid", (stream, sent)
        )
        for count, (key, data, deleted) in enumerate(rows, 1):
            if deleted:
                self._run.delete(stream, msgspec.json.decode(data))
            else:
                self._run.emit_encoded(stream, key, data)
            if not quietly and (count == total or count % _ROWS_PER_PROGRESS == 0):
                self._run.progress(f"Sending {stream}", stream=stream, count=count, total=total)

    def _send_packs(self, stream: str, sent: int) -> None:
        packs, unsent = self._index.packs, range(sent + 1, sys.maxsize)
        if count := sum(packs.send(stream, f, unsent) for f in packs.changed_since(stream, sent)):
            self._run.progress(f"Sending {stream}", stream=stream, count=count, total=count)

    def _send_totals(self, stream: str, landed: int) -> None:
        query = "SELECT total FROM kit_totals WHERE stream = ? AND generation > ? ORDER BY rowid"
        stored = self._db.execute(query, (stream, landed))
        stated = (msgspec.json.decode(total, type=Total) for (total,) in stored)
        for total in chain(stated, self._index.packs.totals(stream, landed)):
            if self._run.streams[stream].narrowed and landed:
                # With a part of the change the lake meets neither the old total nor the new.
                # The cursor stays, so the next whole run states the new one.
                total = msgspec.structs.replace(total, withdrawn=True)
            self._run.total(total)

    def _key(self, stream: str, data: Json) -> bytes:
        return encode(self._run.streams[stream].key_of(data))

    def _select(self, stream: str, column: str, value: object) -> Iterator[Row]:
        query = f"SELECT data, rank, deleted FROM kit_rows WHERE stream = ? AND {column} = ?"
        for data, rank, deleted in self._db.execute(query, (stream, value)).fetchall():
            yield Row(msgspec.json.decode(data), rank, bool(deleted))


def _identity(total: Total) -> bytes:
    return encode(total.id or (total.measure, total.field, total.where, total.period))
