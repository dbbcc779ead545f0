"""Small files that are read whole, such as skills. A new version replaces the old."""

from pathlib import Path

import msgspec

from .log_folder import Found, LogFolder
from .rows import Rows
from .wire import Json, encode

SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_documents (
    stream TEXT, id TEXT, origin TEXT, file TEXT NOT NULL, home TEXT, modified REAL NOT NULL,
    records BLOB NOT NULL, PRIMARY KEY (stream, id, origin));
"""


class Documents:
    """Of several copies of a document, the most recently written stands."""

    def __init__(self, folder: LogFolder, rows: Rows) -> None:
        self._folder, self._rows, self._db = folder, rows, folder.index.db
        self._changed: set[tuple[str, str]] = set()

    def put(
        self,
        stream: str,
        document: str,
        found: Found,
        records: list[Json],
        *,
        inner: str | None,
        keep: bool = True,
    ) -> None:
        """`inner` is its path in the home. With None, or in an archive, it is never dropped.

        Without `keep`, the option `keep_sources` does not store the file.
        """
        home = None
        if inner and not found.is_packed:
            home = str(Path(*Path(found.file).parts[: -len(inner.split("/"))]))
        self._db.execute(
            "INSERT OR REPLACE INTO kit_documents VALUES (?, ?, ?, ?, ?, ?, ?)",
            (stream, document, found.origin, found.file, home, found.modified, encode(records)),
        )
        self._changed.add((stream, document))
        if keep:
            self._folder.keep(found.origin, found, found.path.stat().st_size)

    def drop_vanished(self) -> None:
        """Delete the documents that have left a home which is still there.

        Copies that this run did not see go too, or an old backup would bring them back.
        """
        present, root = self._folder.present, self._folder.root
        query = "SELECT stream, id, file, home FROM kit_documents WHERE home IS NOT NULL"
        for stream, document, file, home in self._db.execute(query).fetchall():
            if file in present or not (Path(file).is_relative_to(root) and _is_gone(file, home)):
                continue
            self._changed.add((stream, document))
            where = "FROM kit_documents WHERE stream = ? AND id = ?"
            copies = self._db.execute(f"SELECT origin, file {where}", (stream, document)).fetchall()
            for origin, its_file in copies:
                if its_file not in present:
                    self._db.execute(f"DELETE {where} AND origin = ?", (stream, document, origin))
                    self._folder.drop_kept(origin)
                    self._folder.read_again(its_file)

    def put_rows(self) -> None:
        query = (
            "SELECT records FROM kit_documents WHERE stream = ? AND id = ?"
            " ORDER BY modified DESC, records DESC LIMIT 1"
        )
        for stream, document in sorted(self._changed):
            newest = self._db.execute(query, (stream, document)).fetchone()
            self._rows.replace(stream, document, msgspec.json.decode(newest[0]) if newest else [])


def _is_gone(file: str, home: str) -> bool:
    """A folder that cannot be read, or a home that was moved, says nothing about the file."""
    try:
        Path(file).stat()
    except (FileNotFoundError, NotADirectoryError):
        return Path(home).is_dir()
    except OSError:
        pass
    return False
