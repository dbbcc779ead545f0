"""A connection's private SQLite index, and how it is tied to the lake.

A connector cannot see the lake, and its run may fail, be killed or be rewound after the index was
written. So the index never records "this was sent". Each change carries a generation number, and
each stream's cursor names the last generation that reached the lake. Whatever is later than the
cursor counts as not sent.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import msgspec

from .errors import Failure
from .packs import SCHEMA as PACKS_SCHEMA
from .packs import Packs
from .run import Run
from .unrecognised import SCHEMA as UNRECOGNISED_SCHEMA
from .unrecognised import Unrecognised
from .wire import Json, encode

_FILE = "index.sqlite"
_KIT_FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_generations (number INTEGER PRIMARY KEY, token TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS kit_marks (
    name TEXT, stream TEXT, value BLOB NOT NULL, generation INTEGER NOT NULL,
    PRIMARY KEY (name, stream)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS kit_rows (
    stream TEXT NOT NULL, key BLOB NOT NULL, family TEXT NOT NULL, rank TEXT NOT NULL,
    deleted INTEGER NOT NULL, generation INTEGER NOT NULL, data BLOB NOT NULL,
    UNIQUE (stream, key));
CREATE INDEX IF NOT EXISTS kit_rows_by_generation ON kit_rows (stream, generation);
CREATE INDEX IF NOT EXISTS kit_rows_by_family ON kit_rows (stream, family);
CREATE TABLE IF NOT EXISTS kit_totals (
    stream TEXT, identity BLOB, total BLOB NOT NULL, generation INTEGER NOT NULL,
    PRIMARY KEY (stream, identity));
CREATE TABLE IF NOT EXISTS kit_files (
    path BLOB PRIMARY KEY, status TEXT NOT NULL, sha256 TEXT NOT NULL, is_archive INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS kit_kept (
    fingerprint TEXT PRIMARY KEY, name TEXT NOT NULL, files BLOB NOT NULL);
"""


class Index:
    def __init__(self, run: Run, db: sqlite3.Connection) -> None:
        self.run = run
        self.db = db  # For the connector's own tables too. Only `commit` may commit it.
        self._generation: int | None = None
        # For each stream in scope, the generation up to which the lake has it. 0 is none.
        self.landed = {n: self.landed_generation(n) for n in run.streams if run.wants(n)}
        self._whole = [name for name in self.landed if run.streams[name].whole]
        # This run's cursor would otherwise vouch for the marks of a run that never landed.
        db.executemany(
            "DELETE FROM kit_marks WHERE stream = ? AND generation > ?",
            [(name, self.landed[name]) for name in self._whole],
        )
        self.packs = Packs(self)
        self.unrecognised = Unrecognised(self)

    def landed_generation(self, stream: str) -> int:
        """The token exposes a cursor from another index, or from one since restored from backup."""
        match self.run.cursor(stream):
            case {"generation": int(number), "index_token": str(token)}:
                query = "SELECT 1 FROM kit_generations WHERE number = ? AND token = ?"
                if self.db.execute(query, (number, token)).fetchone():
                    return number
        return 0

    @property
    def generation(self) -> int:
        """The number for changes made now. A run that changes nothing keeps its cursors."""
        if self._generation is None:
            insert = "INSERT INTO kit_generations (token) VALUES (?)"
            self._generation = self.db.execute(insert, (os.urandom(8).hex(),)).lastrowid
            assert self._generation
        return self._generation

    def remember(self, name: str, value: object) -> None:
        """Note how far something was sent, such as an offset in a file."""
        self.db.executemany(
            "INSERT OR REPLACE INTO kit_marks VALUES (?, ?, ?, ?)",
            [(name, stream, encode(value), self.generation) for stream in self._whole],
        )

    def recall(self, name: str) -> Any:
        """What an earlier run remembered, if that run landed for every stream in scope; or None."""
        query = "SELECT stream, value, generation FROM kit_marks WHERE name = ?"
        values = [
            value
            for stream, value, generation in self.db.execute(query, (name,))
            if generation <= self.landed.get(stream, 0)
        ]
        agreed = len(values) == len(self.landed) and len(set(values)) == 1
        return msgspec.json.decode(values[0]) if agreed else None

    def commit(self) -> None:
        self.unrecognised.store_counts()
        self.db.commit()
        self._generation = None

    def checkpoint(self) -> None:
        """Commit, and stage the cursors. All that the index holds must have been sent."""
        self.unrecognised.publish()
        self.commit()
        if cursor := self.cursor():
            for stream in self._whole:
                self.run.checkpoint(stream, cursor)

    def cursor(self) -> Json | None:
        """The cursor of a stream that has been sent all that the index holds."""
        query = "SELECT number, token FROM kit_generations ORDER BY number DESC LIMIT 1"
        latest = self.db.execute(query).fetchone()
        return {"generation": latest[0], "index_token": latest[1]} if latest else None


def resend_unrecognised(run: Run) -> None:
    """The whole of a run that asks for `unrecognised` alone: it reads no input."""
    path = run.work_dir / _FILE
    if path.exists():
        with closing(sqlite3.connect(path)) as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
        if version:
            with open_index(run, version=version % 1000) as index:
                index.checkpoint()


@contextmanager
def open_index(
    run: Run,
    schema: str = "",
    version: int = 1,
    *,
    migrate: Callable[[Index], None] | None = None,
    page_bytes: int = 16384,  # Rows of a kilobyte waste less of large pages, and packs of small.
) -> Iterator[Index]:
    """Open the index. `schema` creates the connector's own tables, in format `version`.

    `migrate` brings an index of an earlier format to that one, without committing.
    """
    path = run.work_dir / _FILE
    wanted = _KIT_FORMAT * 1000 + version
    remedy = "Delete it, bring back any old exports, and run `pdpp sync --full`."
    try:
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA page_size = {page_bytes}")
            db.execute("PRAGMA cache_size = -32000")
            found = db.execute("PRAGMA user_version").fetchone()[0]
            if not found:
                db.executescript(
                    f"BEGIN; {_SCHEMA} {schema}; PRAGMA user_version = {wanted}; COMMIT;"
                )
            elif found > wanted or (found < wanted and not migrate):
                # It may hold the only memory of exports that are gone, so it is not reset unasked.
                step = "Upgrade the connector." if found > wanted else remedy
                raise Failure(
                    "index_format",
                    f"{path} has format {found}, and this connector reads {wanted}. {step}",
                )
            # An index may be older than these tables.
            db.executescript(f"BEGIN; {UNRECOGNISED_SCHEMA} {PACKS_SCHEMA} COMMIT;")
            if migrate and 0 < found < wanted:
                run.progress("Bringing the working folder to this release's format")
                db.execute("BEGIN")
                migrate(Index(run, db))
                db.execute(f"PRAGMA user_version = {wanted}")
                db.commit()
                db.execute("VACUUM")
            yield Index(run, db)
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise Failure("index_damaged", f"{path} is damaged. {remedy}") from error
        if code in (
            sqlite3.SQLITE_BUSY,
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR,
            sqlite3.SQLITE_READONLY,
        ):
            raise Failure(
                "index_unwritable",
                f"{path} cannot be written ({error}). Check its disk, then sync again.",
                "retry_by_runtime",
            ) from error
        raise
