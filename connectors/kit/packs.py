"""Rows that are stored together, compressed: all those whose key has the same first part.

Short texts compress badly one by one, and SQLite spends more on a row's keys than zstd on its text.
`store/kit_index.py` reads this format too, to take out what the owner forgot.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from .wire import Json, Total, encode

if TYPE_CHECKING:
    from zstandard import ZstdCompressor, ZstdDecompressor

    from .index import Index

SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_packs (
    stream TEXT NOT NULL, family TEXT NOT NULL, deleted INTEGER NOT NULL,
    generation INTEGER NOT NULL, size INTEGER NOT NULL, data BLOB NOT NULL,
    UNIQUE (stream, family));
CREATE INDEX IF NOT EXISTS kit_packs_by_generation ON kit_packs (stream, generation);
"""
_Key = TypeVar("_Key")
_Data = TypeVar("_Data")


class _Stored(msgspec.Struct, Generic[_Key, _Data], array_like=True, gc=False):
    key: _Key
    data: _Data
    rank: str = ""  # For the connector to use.
    generation: int = 0


PackedRow = _Stored[list[str], Json]
_decode = msgspec.json.Decoder(list[PackedRow]).decode
_split = msgspec.json.Decoder(list[_Stored[msgspec.Raw, msgspec.Raw]]).decode


def packed_row(key: list[str], data: Json, rank: str = "") -> PackedRow:
    return _Stored(key, data, rank)


class Packs:
    """`family` is the first part of each row's key. A family is deleted whole, or not at all.

    The lake is held to the number of rows in each.
    """

    def __init__(self, index: "Index") -> None:
        self._index, self._db, self._run = index, index.db, index.run
        self.bytes_stored = 0

    def get(self, stream: str, family: str) -> list[PackedRow]:
        """Its rows, even if it is deleted."""
        return self._load(stream, family)[0]

    def put(self, stream: str, family: str, rows: list[PackedRow]) -> None:
        """Store the family, or bring it back. `rows` must have every key that it had."""
        stored, deleted = self._load(stream, family)
        before = {} if deleted else {tuple(row.key): row for row in stored}
        if before:
            rows = _decode(encode(rows))  # As they would be stored, to compare like with like.
        generation = self._index.generation
        for row in rows:
            known = before.get(tuple(row.key)) if before else None
            row.generation = known.generation if known and known.data == row.data else generation
        if deleted is not False or rows != stored:
            self.store(stream, family, rows)

    def set_deleted(self, stream: str, family: str, deleted: bool) -> None:
        rows, was_deleted = self._load(stream, family)
        if was_deleted not in (None, deleted):
            for row in rows:
                row.generation = self._index.generation
            self.store(stream, family, rows, deleted)

    def store(self, stream: str, family: str, rows: list[PackedRow], deleted: bool = False) -> None:
        """Write rows with the generations that they have."""
        data = self._compressor.compress(encode(rows))
        generation = max(row.generation for row in rows) if rows else self._index.generation
        self._db.execute(
            "INSERT OR REPLACE INTO kit_packs VALUES (?, ?, ?, ?, ?, ?)",
            (stream, family, deleted, generation, len(rows), data),
        )
        self.bytes_stored += len(data)

    def changed_since(self, stream: str, generation: int) -> list[str]:
        query = "SELECT family FROM kit_packs WHERE stream = ? AND generation > ?"
        found = self._db.execute(f"{query} ORDER BY generation, rowid", (stream, generation))
        return [family for (family,) in found]

    def totals(self, stream: str, since: int) -> Iterator[Total]:
        """The number of rows in each family that changed after that generation."""
        field = self._run.streams[stream].key_fields[0]
        query = (
            "SELECT family, size * NOT deleted FROM kit_packs WHERE stream = ? AND generation > ?"
        )
        for family, size in self._db.execute(query, (stream, since)):
            yield Total(stream, size, where={field: family}, label=f"{stream} of one {field}")

    def send(self, stream: str, family: str, generations: range) -> int:
        """Send the rows that last changed in one of these generations, and count them."""
        content, deleted = self._content(stream, family)
        changed = [row for row in _split(content) if row.generation in generations]
        for row in changed:
            if deleted:
                self._run.delete(stream, msgspec.json.decode(row.data))
            else:
                self._run.emit_encoded(stream, row.key, row.data)
        return len(changed)

    def _load(self, stream: str, family: str) -> tuple[list[PackedRow], bool | None]:
        content, deleted = self._content(stream, family)
        return _decode(content), deleted

    def _content(self, stream: str, family: str) -> tuple[bytes, bool | None]:
        """Its JSON, and whether it is deleted: None if it is not stored."""
        query = "SELECT data, deleted FROM kit_packs WHERE stream = ? AND family = ?"
        found = self._db.execute(query, (stream, family)).fetchone()
        return (self._decompressor.decompress(found[0]), bool(found[1])) if found else (b"[]", None)

    @cached_property
    def _compressor(self) -> "ZstdCompressor":
        import zstandard

        fast = zstandard.ZstdCompressionParameters.from_level(1, min_match=6, hash_log=15)
        return zstandard.ZstdCompressor(compression_params=fast)

    @cached_property
    def _decompressor(self) -> "ZstdDecompressor":
        import zstandard

        return zstandard.ZstdDecompressor()
