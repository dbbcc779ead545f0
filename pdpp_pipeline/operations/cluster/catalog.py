"""Which objects are a connection's files. An object that it does not list counts for nothing."""

import os
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote_to_bytes

import msgspec
import sqlalchemy as sa

from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.schema import files


class Piece(msgspec.Struct, frozen=True):
    key: str  # Never used for other bytes.
    size: int
    sha256: str


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    pieces: tuple[Piece, ...]  # More than one only for a trace that is still growing.
    modified_ns: int
    executable: bool = False
    mirrored: bool = False  # Of a Delta log's file: it has been copied to where readers look.

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


Catalog = dict[str, Entry]  # By the path within a home.


def read_catalog(sql: sa.Connection, name: str) -> Catalog:
    rows = sql.execute(sa.select(files.c.path, files.c.document).where(files.c.connection == name))
    decode = msgspec.json.Decoder(Entry).decode
    return {os.fsdecode(unquote_to_bytes(path)): decode(document) for path, document in rows}


def write_catalog(
    sql: sa.Connection, name: str, changed: Mapping[str, Entry], removed: Iterable[str] = ()
) -> None:
    if gone := [_as_text(path) for path in removed]:
        sql.execute(files.delete().where(files.c.connection == name, files.c.path.in_(gone)))
    rows = [
        {"connection": name, "path": _as_text(path), "document": msgspec.json.encode(e).decode()}
        for path, e in changed.items()
    ]
    put(sql, files, rows)


def _as_text(path: str) -> str:
    """A connector may name a file with any bytes."""
    return quote(os.fsencode(path), safe="/=")
