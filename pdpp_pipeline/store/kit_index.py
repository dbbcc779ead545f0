"""The copies of rows that the kit keeps in a connector's working folder.

Only the kit's own tables of records are touched. A connector's other tables may hold
many records in one cell, and it would take their loss for a deletion at the source.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import zstandard

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.store.traces.redaction import minified

_TABLES = ("kit_rows", "kit_copies", "kit_packs")
# Where a record's stream and key are: in its own row, and in those of its unrecognised parts.
_RECORD = "stream = ?", "key"
_PART = "stream = 'unrecognised' AND family = ?", "CAST(rank AS BLOB)"


def index_path(home: Home, name: str) -> Path:
    return home.work(name) / "index.sqlite"


def count_copies(home: Home, name: str, stream: str, keys: Collection[str] | None) -> int:
    """`keys` None stands for the whole stream."""
    with _opened(home, name) as (db, tables):
        packed = sum(gone for _, _, gone in _packs_without(db, tables, stream, keys))
        return packed + sum(
            db.execute(f"SELECT count(*) {rows}", values).fetchone()[0]
            for rows, values in _selections(tables, stream, keys)
        )


def delete_copies(home: Home, name: str, stream: str, keys: Collection[str] | None) -> None:
    with _opened(home, name) as (db, tables):
        db.execute("PRAGMA secure_delete = ON")
        with db:
            for rows, values in _selections(tables, stream, keys):
                db.execute(f"DELETE {rows}", values)
            for rowid, rest, _ in _packs_without(db, tables, stream, keys):
                if rest:
                    data = zstandard.compress(msgspec.json.encode(rest))
                    db.execute("UPDATE kit_packs SET data = ? WHERE rowid = ?", (data, rowid))
                else:
                    db.execute("DELETE FROM kit_packs WHERE rowid = ?", (rowid,))


@contextmanager
def _opened(home: Home, name: str) -> Iterator[tuple[sqlite3.Connection, list[str]]]:
    path = index_path(home, name)
    try:
        with closing(sqlite3.connect(path if path.is_file() else ":memory:")) as db:
            present = {table for (table,) in db.execute("SELECT name FROM sqlite_master")}
            yield db, [table for table in _TABLES if table in present]
    except (sqlite3.DatabaseError, zstandard.ZstdError) as error:
        raise PdppError(
            f"What is forgotten cannot be taken out of {path}: {error}. If the file is damaged,"
            " delete it. Then try again."
        ) from None


def _selections(
    tables: list[str], stream: str, keys: Collection[str] | None
) -> Iterator[tuple[str, tuple[str | bytes, ...]]]:
    for table in (table for table in tables if table != "kit_packs"):
        for of_stream, value in (_RECORD, _PART) if table == "kit_rows" else (_RECORD,):
            if keys is None:
                yield f"FROM {table} WHERE {of_stream}", (stream,)
            for key in keys or ():
                # The kit stores a key as JSON: a string, or the list that a compound key is.
                forms = minified(key), key.encode(errors="replace")
                yield f"FROM {table} WHERE {of_stream} AND {value} IN (?, ?)", (stream, *forms)


def _packs_without(
    db: sqlite3.Connection, tables: list[str], stream: str, keys: Collection[str] | None
) -> Iterator[tuple[int, list[list[msgspec.Raw]], int]]:
    """Each pack that holds some of the records: its rowid, its other rows, and how many it holds.

    A pack is zstd of a JSON list of rows. A row is a list, and starts with its compound key.
    """
    if "kit_packs" not in tables:
        return
    wanted = {key.encode(errors="replace") for key in keys or ()}
    starts = {key.partition(b'",')[0] for key in wanted}
    packs = db.execute("SELECT rowid, family FROM kit_packs WHERE stream = ?", (stream,))
    for rowid, family in packs.fetchall():
        if keys is None or msgspec.json.encode([family, ""]).partition(b'",')[0] in starts:
            (data,) = db.execute("SELECT data FROM kit_packs WHERE rowid = ?", (rowid,)).fetchone()
            rows = msgspec.json.decode(zstandard.decompress(data), type=list[list[msgspec.Raw]])
            rest = [] if keys is None else [row for row in rows if bytes(row[0]) not in wanted]
            if len(rest) < len(rows):
                yield rowid, rest, len(rows) - len(rest)
