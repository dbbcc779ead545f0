"""The keys that a tap has sent, so that ACTIVATE_VERSION can become deletes."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from pdpp_pipeline.errors import PdppError

_VERSION = 1
_SCHEMA = f"""
PRAGMA secure_delete = ON;
PRAGMA user_version = {_VERSION};
CREATE TABLE IF NOT EXISTS known (
    stream TEXT, key TEXT, version INTEGER, sent_in TEXT, deleted_in TEXT, PRIMARY KEY (stream, key)
) WITHOUT ROWID;
CREATE TEMP TABLE repeats (digest TEXT, stream TEXT, count INTEGER, PRIMARY KEY (digest, stream));
"""


class KnownKeys:
    """A stream goes by its name and its key's fields, since a new key makes new identities."""

    def __init__(self, path: Path, run_token: str) -> None:
        self._db, self._run = sqlite3.connect(path), run_token
        if self._db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise PdppError(f"{path} was written by a newer release. Upgrade pdpp-pipeline.")
        self._db.executescript(_SCHEMA)

    def confirm(self, stream: str, run_token: str) -> None:
        """That run's cursor came back, so its deletes have landed and need no repeating."""
        self._db.execute(
            "DELETE FROM known WHERE stream = ? AND deleted_in = ?", (stream, run_token)
        )

    def note(self, stream: str, key: list[object], version: int | None, deleted: bool) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO known VALUES (?, ?, ?, ?, ?)",
            (stream, json.dumps(key), version, self._run, self._run if deleted else None),
        )

    def repeat_number(self, stream: str, digest: str) -> int:
        """How often this run has now seen the record."""
        query = (
            "INSERT INTO repeats VALUES (?, ?, 1)"
            " ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        )
        return int(self._db.execute(query, (digest, stream)).fetchall()[0][0])

    def activate(self, stream: str, version: int) -> Iterator[list[object]]:
        """The keys of earlier versions. A record of this run that named none has this one."""
        values = {"stream": stream, "version": version, "run": self._run}
        older = "stream = :stream AND (version IS NULL OR version < :version)"
        self._db.execute(
            "UPDATE known SET version = :version"
            " WHERE stream = :stream AND version IS NULL AND sent_in = :run",
            values,
        )
        self._db.execute(f"UPDATE known SET deleted_in = :run WHERE {older}", values)
        self.commit()
        for (key,) in self._db.execute(f"SELECT key FROM known WHERE {older}", values):
            yield json.loads(key)

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()
