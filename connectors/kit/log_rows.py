"""Rows from logs. A fork copies its parent's lines, so several logs can hold one key.

A row's `family` is its session, and its `rank` the log that it came from. For a key that several
hold, every copy is stored, and `settle` picks one by a rule that no order of reading
can change.
"""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from .index import Index
from .rows import Rows
from .wire import Json, encode

SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_copies (
    stream TEXT NOT NULL, key BLOB NOT NULL, session TEXT NOT NULL, log TEXT NOT NULL,
    data BLOB NOT NULL, UNIQUE (stream, key, session, log));
CREATE INDEX IF NOT EXISTS kit_copies_by_session ON kit_copies (session);
CREATE TABLE IF NOT EXISTS kit_session_facts (
    session TEXT, log TEXT, facts BLOB NOT NULL, PRIMARY KEY (session, log)) WITHOUT ROWID;
"""
_SET = """
INSERT INTO kit_rows VALUES (?, ?, ?, ?, 0, ?, ?)
ON CONFLICT (stream, key) DO UPDATE SET
    generation = CASE WHEN deleted OR data != excluded.data
                 THEN excluded.generation ELSE generation END,
    family = excluded.family, rank = excluded.rank, deleted = 0, data = excluded.data
WHERE deleted OR data != excluded.data OR rank != excluded.rank
"""
_COPY = "INSERT OR REPLACE INTO kit_copies VALUES (?, ?, ?, ?, ?)"

Encoded = tuple[bytes, bytes]  # A key and its record, as JSON.


class Shared(NamedTuple):
    """A key that several logs hold."""

    stream: str
    key: bytes
    holders: list[tuple[str, str]]  # Each session and log, the one that stands first.


class LogRows(Rows):
    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.touched: set[str] = set()  # The sessions whose own rows must be made again.

    def add(self, stream: str, session: str, log: str, rows: list[Encoded]) -> None:
        """Within one log and session, the last record of a key stands."""
        if not rows:
            return
        self.touched.add(session)
        generation = self._index.generation
        inserted = self._db.executemany(
            "INSERT OR IGNORE INTO kit_rows VALUES (?, ?, ?, ?, 0, ?, ?)",
            # sqlite3 binds a bytearray directly, but looks for an adapter for each `bytes`.
            [(stream, bytearray(k), session, log, generation, bytearray(data)) for k, data in rows],
        ).rowcount
        if inserted < len(rows):
            for key, data in rows:
                self._add_again(stream, key, session, log, data)

    def _add_again(self, stream: str, key: bytes, session: str, log: str, data: bytes) -> None:
        query = "SELECT family, rank, data, deleted FROM kit_rows WHERE stream = ? AND key = ?"
        *current, deleted = self._db.execute(query, (stream, key)).fetchone()
        if deleted or current[:2] == [session, log]:
            if deleted or current[2] != data:
                self._db.execute(_SET, (stream, key, session, log, self._index.generation, data))
                self._db.execute(
                    "UPDATE kit_copies SET data = ?"
                    " WHERE stream = ? AND key = ? AND session = ? AND log = ?",
                    (data, stream, key, session, log),
                )
        else:
            self._db.executemany(
                _COPY, [(stream, key, *current), (stream, key, session, log, data)]
            )

    def copy(self, stream: str, session: str, log: str, key: bytes) -> Json | None:
        """The record that this log gave for the key, whether or not it is the one that stands."""
        found = self._db.execute(
            "SELECT data FROM kit_rows WHERE stream = ?1 AND key = ?2 AND family = ?3 AND rank = ?4"
            " UNION ALL SELECT data FROM kit_copies"
            " WHERE stream = ?1 AND key = ?2 AND session = ?3 AND log = ?4",
            (stream, key, session, log),
        ).fetchone()
        return msgspec.json.decode(found[0], type=Json) if found else None

    def remove(self, stream: str, session: str, log: str, key: bytes | None = None) -> None:
        """Take back what a log gave, or one key of it. Another log's copy then stands in."""
        self.touched.add(session)
        mine = {"stream": stream, "session": session, "log": log, "key": key}
        where = "WHERE stream = :stream" + ("" if key is None else " AND key = :key")
        self._db.execute(
            f"DELETE FROM kit_copies {where} AND session = :session AND log = :log", mine
        )
        query = f"SELECT key FROM kit_rows {where} AND family = :session AND rank = :log"
        for (gone,) in self._db.execute(query, mine).fetchall():
            query = "SELECT session, log, data FROM kit_copies WHERE stream = ? AND key = ?"
            if other := self._db.execute(query, (stream, gone)).fetchone():
                self._stand(stream, gone, *other)
            else:
                self._db.execute(
                    "UPDATE kit_rows SET deleted = 1, family = '', generation = ?"
                    " WHERE stream = ? AND key = ?",
                    (self._index.generation, stream, gone),
                )

    def given(self, stream: str, session: str, log: str) -> list[Json]:
        """All the records that this log gave, whether or not they stand."""
        found = self._db.execute(
            "SELECT key, data FROM kit_rows WHERE stream = ?1 AND family = ?2 AND rank = ?3"
            " UNION ALL SELECT key, data FROM kit_copies"
            " WHERE stream = ?1 AND session = ?2 AND log = ?3",
            (stream, session, log),
        )
        return [msgspec.json.decode(data) for data in dict(found).values()]

    def settle(self, precedence: Callable[[str, str], Any]) -> list[Shared]:
        """Give each shared key to the copy with the least `precedence(session, log)`."""
        contested = self._db.execute(
            "SELECT stream, key, session, log, rowid FROM kit_copies WHERE (stream, key) IN ("
            " SELECT stream, key FROM kit_copies"
            " WHERE session IN (SELECT value FROM json_each(?))) ORDER BY stream, key",
            (encode(list(self.touched)).decode(),),
        )
        shared = []
        for (stream, key), group in groupby(contested, itemgetter(0, 1)):
            copies = sorted((copy[2:] for copy in group), key=lambda copy: precedence(*copy[:2]))
            shared.append(Shared(stream, key, [copy[:2] for copy in copies]))
            session, log, rowid = copies[0]
            query = "SELECT family, rank FROM kit_rows WHERE stream = ? AND key = ?"
            current = self._db.execute(query, (stream, key)).fetchone()
            if current != (session, log):
                self.touched.add(current[0])
                query = "SELECT data FROM kit_copies WHERE rowid = ?"
                self._stand(
                    stream, key, session, log, *self._db.execute(query, (rowid,)).fetchone()
                )
        return shared

    def _stand(self, stream: str, key: bytes, session: str, log: str, data: bytes) -> None:
        self.touched.add(session)
        self._db.execute(_SET, (stream, key, session, log, self._index.generation, data))

    def count(self, stream: str, session: str) -> int:
        query = "SELECT count(*) FROM kit_rows WHERE stream = ? AND family = ?"
        return int(self._db.execute(query, (stream, session)).fetchone()[0])

    def note(self, session: str, log: str, facts: object) -> None:
        """Store what one log says about a session."""
        self.touched.add(session)
        self._db.execute(
            "INSERT OR REPLACE INTO kit_session_facts VALUES (?, ?, ?)",
            (session, log, encode(facts)),
        )

    def facts(self, session: str) -> dict[str, Any]:
        """What was noted about the session, by log."""
        query = "SELECT log, facts FROM kit_session_facts WHERE session = ? ORDER BY log"
        return {
            log: msgspec.json.decode(facts) for log, facts in self._db.execute(query, (session,))
        }

    def sessions(self) -> set[str]:
        return {row[0] for row in self._db.execute("SELECT session FROM kit_session_facts")}
