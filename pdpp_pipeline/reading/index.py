"""The search index: an SQLite FTS5 file for each stream. It can always be made again."""

import shutil
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.reading.index_input import deleted_keys, indexed_fields, texts_since
from pdpp_pipeline.reading.scope import StoredStream, streams_of
from pdpp_pipeline.reading.snapshot import Snapshot
from pdpp_pipeline.reading.tokens import digest
from pdpp_pipeline.reading.words import fold
from pdpp_pipeline.store.lake.tables import folder_of

INDEX_VERSION = 1
_ROWS_WORTH_A_WORD = 20_000
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE state (stamp TEXT, recipe TEXT, sequence INTEGER);
    CREATE TABLE records (id INTEGER PRIMARY KEY, key TEXT NOT NULL, text TEXT NOT NULL);
    CREATE VIRTUAL TABLE words USING fts5(folded, content = '', tokenize = 'ascii');
    INSERT INTO words (words, rank) VALUES ('hashsize', 16000000);
    INSERT INTO state VALUES ('', '', 0);
    PRAGMA user_version = {INDEX_VERSION};
    COMMIT;
"""
Inform = Callable[[str], None]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Upkeep:
    indexed: int = 0
    removed: int = 0


def index_folder(home: Home, connection: str) -> Path:
    return home.writable / "search" / connection


def remove_index(home: Home, connection: str) -> None:
    """All of it, since FTS5 keeps a removed row's words on the disk. A search makes it again."""
    with index_lock(home, connection), suppress(FileNotFoundError):
        shutil.rmtree(index_folder(home, connection))


def indexes_of(connection: Connection) -> list["StreamIndex"]:
    return [StreamIndex(stream) for stream in streams_of(connection) if indexed_fields(stream)]


def update_indexes(connection: Connection, inform: Inform) -> dict[str, Upkeep]:
    """By stream. The files of streams that are no longer searched go."""
    indexes = indexes_of(connection)
    with index_lock(connection.home, connection.name):
        for path in index_folder(connection.home, connection.name).glob("*.sqlite"):
            if path not in [index.path for index in indexes]:
                _delete(path)
    return {index.stream.name: index.update(inform) for index in indexes}


class StreamIndex:
    def __init__(self, stream: StoredStream) -> None:
        self.stream = stream
        self._home, self._name = stream.connection.home, stream.connection.name
        self.path = index_folder(self._home, self._name) / f"{folder_of(stream.name)}.sqlite"

    def stamp(self) -> str:
        """Changes with every commit to the table. It opens no file."""
        commit = self.stream.last_commit()
        return commit and digest(commit, indexed_fields(self.stream), unicodedata.unidata_version)

    def is_current(self) -> bool:
        """It neither waits nor writes."""
        try:
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", 0, uri=True)) as db:
                return _version(db) == INDEX_VERSION and _state(db)[0] == self.stamp()
        except sqlite3.Error:
            return not self.stamp()

    def update(self, inform: Inform) -> Upkeep:
        return self._with_current(inform, lambda _, upkeep: upkeep) or Upkeep()

    def read(self, inform: Inform, use: Callable[[sqlite3.Connection], _T]) -> _T | None:
        """Calls `use` under the lock, once the index is up to date."""
        return self._with_current(inform, lambda db, _: use(db))

    def _with_current(
        self, inform: Inform, use: Callable[[sqlite3.Connection, Upkeep], _T]
    ) -> _T | None:
        """None when nothing has landed."""
        with index_lock(self._home, self._name):
            if not self.stamp():
                _delete(self.path)
                self.stream.open()  # A table that has lost its log must not pass for an empty one.
                return None
            try:
                with suppress(_Unusable), self._opened() as db:
                    return use(db, self._catch_up(db, inform))
                _delete(self.path)
                with self._opened() as db:
                    return use(db, self._catch_up(db, inform))
            except (sqlite3.Error, _Unusable) as error:
                raise PdppError(
                    f"The search index {self.path} cannot be kept up: {error}. Check the disk's"
                    f" free space, and the table with `pdpp audit {self._name}`."
                ) from None

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db:
                db.execute("PRAGMA cache_size = -48000")
                if not _version(db):
                    db.executescript(_SCHEMA)
                if _version(db) != INDEX_VERSION:
                    raise _Unusable("it is from another release")
                yield db
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise _Unusable(error) from None
            raise

    def _catch_up(self, db: sqlite3.Connection, inform: Inform) -> Upkeep:
        stamp, (old_stamp, old_recipe, since) = self.stamp(), _state(db)
        if stamp == old_stamp:
            return Upkeep()
        stream, snapshot = self.stream, Snapshot(self.stream)
        recipe = digest(
            *(snapshot.layout.encode(), indexed_fields(stream), unicodedata.unidata_version),
            *(stream.first_run(), stream.times_forgotten()),
        )
        until, rows = snapshot.live.last_landed, snapshot.live.rows
        if old_recipe and (recipe != old_recipe or since > until):
            raise _Unusable("the table was made anew")
        if not old_recipe and rows >= _ROWS_WORTH_A_WORD:
            inform(f"Indexing the {rows:,} records of {stream} for search. This is done once.")
        indexed = removed = 0
        with db, nullcontext() if old_recipe else _in_bulk(db):
            if old_recipe:
                removed = _remove(db, deleted_keys(snapshot, since, until))
            for batch in texts_since(snapshot, since):
                if old_recipe:
                    _remove(db, (key for key, _ in batch))
                _add(db, batch)
                indexed += len(batch)
            if db.execute("SELECT count(*) FROM records").fetchone() != (rows,):
                raise _Unusable("it has other rows than the table")
            db.execute(
                "UPDATE state SET (stamp, recipe, sequence) = (?, ?, ?)", (stamp, recipe, until)
            )
        return Upkeep(indexed, removed)


class _Unusable(Exception):
    """The file must be made again."""


def index_lock(home: Home, connection: str) -> BaseFileLock:
    """Never a sync's own lock: indexing delays no run."""
    return FileLock(home.live / f"{connection}.search.lock", is_singleton=True)


def _delete(path: Path) -> None:
    """With its journal, and the files that were made from it."""
    for each in path.parent.glob(f"{path.stem}.*"):
        each.unlink()


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _state(db: sqlite3.Connection) -> tuple[str, str, int]:
    stamp, recipe, sequence = db.execute("SELECT stamp, recipe, sequence FROM state").fetchone()
    return stamp, recipe, sequence


@contextmanager
def _in_bulk(db: sqlite3.Connection) -> Iterator[None]:
    """Words and keys are put in order once, at the end, and not again and again as they come."""
    configure = "INSERT INTO words (words, rank) VALUES (?, ?)"
    db.executemany(configure, [("automerge", 0), ("crisismerge", 1000)])
    yield
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
    db.executemany(configure, [("automerge", 4), ("crisismerge", 16)])  # FTS5's defaults.
    db.execute("CREATE UNIQUE INDEX IF NOT EXISTS by_key ON records (key)")


def _add(db: sqlite3.Connection, batch: list[tuple[str, str]]) -> None:
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM records").fetchone()
    rows = [(number, key, text) for number, (key, text) in enumerate(batch, last + 1)]
    db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
    db.executemany(
        "INSERT INTO words (rowid, folded) VALUES (?, ?)",
        ((number, fold(text)) for number, _, text in rows if text),
    )


def _remove(db: sqlite3.Connection, keys: Iterable[str]) -> int:
    count = 0
    for key in keys:
        for number, text in db.execute("SELECT id, text FROM records WHERE key = ?", (key,)):
            count += 1
            db.execute("DELETE FROM records WHERE id = ?", (number,))
            if text:  # An index without content must be told the words that it is to drop.
                db.execute(
                    "INSERT INTO words (words, rowid, folded) VALUES ('delete', ?, ?)",
                    (number, fold(text)),
                )
    return count
