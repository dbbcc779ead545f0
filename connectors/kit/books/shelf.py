"""Every document read so far, kept in the index so that its file may go."""

from collections.abc import Iterable

import msgspec

from ..index import Index
from .documents import Document, Label

SCHEMA = """
CREATE TABLE book_files (
    digest TEXT, place TEXT, source TEXT NOT NULL, label BLOB NOT NULL,
    latest INTEGER NOT NULL,  -- Whether its source held it when that was last read.
    moved INTEGER NOT NULL DEFAULT 0,  -- Whether it has since been seen in another place only.
    PRIMARY KEY (digest, place));
CREATE TABLE book_documents (
    digest TEXT, place TEXT, documents BLOB NOT NULL, PRIMARY KEY (digest, place));
CREATE TABLE book_faults (source TEXT PRIMARY KEY);
CREATE TABLE book_result (signature TEXT NOT NULL, result BLOB NOT NULL);
"""
_ADD_FILE = """
INSERT INTO book_files (digest, place, source, label, latest) VALUES (?, ?, ?, ?, 1)
ON CONFLICT DO UPDATE SET latest = 1, label = CASE WHEN ? THEN label ELSE excluded.label END
"""


class StoredFile(msgspec.Struct):
    digest: str
    place: str
    label: Label  # What its surroundings say about its account.
    present: bool


class DocumentStore:
    def __init__(self, index: Index) -> None:
        self._db = index.db

    def begin(self, source: str) -> None:
        self._db.execute("UPDATE book_files SET latest = 0 WHERE source = ?", (source,))

    def add(
        self, source: str, file: StoredFile, documents: list[Document], *, keep_label: bool
    ) -> None:
        """The same bytes, read by a better extractor, replace what was made of them before."""
        label = msgspec.msgpack.encode(file.label)
        self._db.execute(_ADD_FILE, (file.digest, file.place, source, label, keep_label))
        self._db.execute(
            "INSERT OR REPLACE INTO book_documents VALUES (?, ?, ?)",
            (file.digest, file.place, msgspec.msgpack.encode(documents)),
        )
        self._db.execute("DELETE FROM book_result")

    def files(self, on_disk: set[str]) -> list[StoredFile]:
        """A file that was moved counts in its new place only, which may be another account's."""
        query = "SELECT digest, place, label, source, latest, moved FROM book_files ORDER BY 1, 2"
        stored = self._db.execute(query).fetchall()
        present = {row[:2] for row in stored if row[3] in on_disk and row[4]}
        somewhere = {digest for digest, _ in present}
        files = []
        for digest, place, label, _, _, was_moved in stored:
            here = (digest, place) in present
            moved = not here if digest in somewhere else was_moved
            if moved != was_moved:
                update = "UPDATE book_files SET moved = ? WHERE digest = ? AND place = ?"
                self._db.execute(update, (moved, digest, place))
            if not moved:
                label = msgspec.msgpack.decode(label, type=Label)
                files.append(StoredFile(digest, place, label, here))
        return files

    def documents(self, file: StoredFile) -> list[Document]:
        query = "SELECT documents FROM book_documents WHERE digest = ? AND place = ?"
        (stored,) = self._db.execute(query, (file.digest, file.place)).fetchone()
        documents = msgspec.msgpack.decode(stored, type=list[Document])
        for number, document in enumerate(documents):
            document.digest, document.place, document.number = file.digest, file.place, number
            document.present = file.present
            if not document.label.last_four:
                kind = _finer(document.label, file.label).kind
                document.label = msgspec.structs.replace(file.label, kind=kind)
        return documents

    def note_fault(self, source: str, faulty: bool) -> None:
        """Remember the sources that could not be read at all."""
        insert = "INSERT OR IGNORE INTO book_faults VALUES (?)"
        self._db.execute(
            insert if faulty else "DELETE FROM book_faults WHERE source = ?", (source,)
        )

    def withdrawn(self, on_disk: set[str]) -> Iterable[str]:
        """Sources whose gaps say nothing any more: unreadable and removed, or moved."""
        query = """SELECT source FROM book_faults
            UNION SELECT source FROM book_files GROUP BY source HAVING min(moved)"""
        return [source for (source,) in self._db.execute(query) if source not in on_disk]

    def result(self, signature: str) -> bytes | None:
        """What was stored for these files and options, unless a file has been read since."""
        query = "SELECT result FROM book_result WHERE signature = ?"
        found = self._db.execute(query, (signature,)).fetchone()
        return bytes(found[0]) if found else None

    def store_result(self, signature: str, result: bytes) -> None:
        self._db.execute("DELETE FROM book_result")
        self._db.execute("INSERT INTO book_result VALUES (?, ?)", (signature, result))


def _finer(content: Label, surroundings: Label) -> Label:
    """A file's content outranks a name, but may not tell checking from savings."""
    vague = content.kind == "deposit" and surroundings.kind not in (None, "credit_card")
    return surroundings if vague or content.kind is None else content
