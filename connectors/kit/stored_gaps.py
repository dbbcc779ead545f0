"""Gaps in input that is read only once. They are stored, so that a lost run cannot lose them."""

from .index import Index

SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_gaps (
    ground TEXT, locator TEXT, reason TEXT, stream TEXT, message TEXT NOT NULL,
    generation INTEGER NOT NULL, PRIMARY KEY (ground, locator, reason));
CREATE TABLE IF NOT EXISTS kit_covered (ground TEXT PRIMARY KEY, generation INTEGER NOT NULL);
"""


class StoredGaps:
    def __init__(self, index: Index) -> None:
        self._index, self._db, self._run = index, index.db, index.run

    def open(
        self, stream: str | None, reason: str, message: str, ground: str, locator: str
    ) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO kit_gaps VALUES (?, ?, ?, ?, ?, ?)",
            (ground, locator, reason, stream, message, self._index.generation),
        )

    def close(self, ground: str) -> None:
        """`ground` is about to be read from its start. Open again what is still wrong with it."""
        if self._db.execute("DELETE FROM kit_gaps WHERE ground = ?", (ground,)).rowcount:
            self._db.execute(
                "INSERT OR REPLACE INTO kit_covered VALUES (?, ?)", (ground, self._index.generation)
            )

    def send(self) -> None:
        landed = (min(self._index.landed.values()),)
        query = "SELECT ground, locator, reason, stream, message FROM kit_gaps WHERE generation > ?"
        for ground, locator, reason, stream, message in self._db.execute(
            f"{query} ORDER BY rowid", landed
        ):
            self._run.skip(stream, reason, message, ground=ground, locator=locator)
        query = "SELECT ground FROM kit_covered WHERE generation > ? ORDER BY ground"
        for (ground,) in self._db.execute(query, landed):
            self._run.covered(ground)
