"""What the bank's site has given: its downloads, and what its pages said of each account.

Both are documents, which are merged with those of the owner's own files.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..archives import walk
from ..browser import PageError
from ..browser.kept import FOLDER as KEPT_PAGES
from ..errors import Failure, InputError
from ..index import Index
from ..wire import Json
from .documents import SITE, Document, Label, pack
from .files import BankFile
from .listing import ListedAccount
from .periods import DAY, OVERLAP, Period, local_today

Read = Callable[[BankFile], list[Document] | None]

_FOLDER, _VERSION = "downloads", 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS book_fetched (
    name TEXT PRIMARY KEY, version INTEGER NOT NULL, entry BLOB NOT NULL)
"""


class Fetched(msgspec.Struct):
    name: str  # Below the folder of downloads.
    day: date
    label: Label  # Of the account that was asked for.
    asked: Period | None = None
    documents: list[Document] = []
    rejected: int = 0
    read_with: str | None = None  # The connector's version, while the file is kept.
    number: int = 0  # Rises with each one that is stored.

    @property
    def folder(self) -> str:
        return self.name.partition("/")[0]


class FetchedStore:
    def __init__(self, index: Index, read: Read) -> None:
        self._index, self._db, self._run, self._read = index, index.db, index.run, read
        self._db.execute(_SCHEMA)
        self.today = local_today()
        self.entries: dict[str, Fetched] = {}
        for name, version, entry in self._db.execute("SELECT * FROM book_fetched"):
            if version > _VERSION:
                message = "A newer release has written this connection's index. Upgrade."
                raise Failure("index_format", message)
            self.entries[name] = msgspec.msgpack.decode(entry, type=Fetched)
        self.latest = max((entry.number for entry in self.entries.values()), default=0)

    def note(
        self,
        account: ListedAccount,
        what: str,
        facts: Json | None = None,
        window: Period | None = None,
    ) -> None:
        """Store what a page said. It replaces the account's earlier note of that name."""
        today = self.today
        document = Document(
            form=SITE, window=window, packed=pack([]), as_of=today, facts=facts or {}
        )
        self.add(Fetched(f"{account.folder}/{what}", today, account.label, documents=[document]))

    def read(self, entry: Fetched, content: bytes) -> Fetched:
        """`entry` with the documents of this download. One that cannot be read is set aside."""
        path = self.set_aside(entry.name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        try:
            return self._extracted(entry, path)
        except InputError as error:
            problem = error.message.removeprefix(f"{error.place}: ").partition(". ")[0]
            message = f"The download cannot be used: {problem}. It is kept as {path}."
            raise PageError(error.code, message, "retry_on_connector_upgrade") from None

    def set_aside(self, name: str) -> Path:
        """Where a download lies until it is stored. `pdpp forget` and `pdpp prune` look there."""
        return self._run.work_dir / KEPT_PAGES / name.replace("/", "-")

    def add_download(self, entry: Fetched) -> None:
        file = self.set_aside(entry.name)
        for older in list(self.entries.values()):
            if _repeats(entry, older):
                self._shrink(older)
        if entry.asked and entry.name in self.entries:
            entry.name = entry.name.replace(".", f" ({self.latest}).", 1)
        self._path(entry).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self._path(entry))
        self.add(entry)

    def add(self, entry: Fetched) -> None:
        entry.number = self.latest = self.latest + 1
        self._store(entry)
        self._index.commit()  # It has cost a login, and the run may be killed.

    def remove(self, entry: Fetched) -> None:
        del self.entries[entry.name]
        self._db.execute("DELETE FROM book_fetched WHERE name = ?", (entry.name,))

    def read_again(self) -> None:
        """After an upgrade. What a file gave before stands if it can no longer be read."""
        for entry in list(self.entries.values()):
            if entry.read_with not in (None, self._run.manifest["version"]):
                self._run.progress(f"Reading {_FOLDER}/{entry.name}")
                try:
                    self._store(self._extracted(entry, self._path(entry)))
                except InputError:
                    self._store(replace(entry, read_with=None))

    def answered(self, account: ListedAccount, after: int) -> list[Period]:
        """The days that were over when the site gave them, in entries after that number."""
        return [
            Period(document.window.first, min(document.window.last, entry.day - DAY))
            for entry in self.entries.values()
            if entry.folder == account.folder and entry.number > after
            for document in entry.documents
            if document.form == SITE and document.window
        ]

    def documents(self) -> list[Document]:
        stated, documents = self._stated_labels(), []
        for entry in self.entries.values():
            for number, document in enumerate(entry.documents):
                label = document.label
                if entry.label.last_four:
                    own = stated.get(entry.folder, entry.label)
                    label = replace(entry.label, kind=own.kind, mark=own.mark)
                place = f"{_FOLDER}/{entry.name}"
                documents.append(
                    replace(document, label=label, place=place, number=number, fetched=entry.number)
                )
        return documents

    def label_of(self, account: ListedAccount) -> Label:
        return self._stated_labels().get(account.folder, account.label)

    def _stated_labels(self) -> dict[str, Label]:
        """By folder. A QFX tells an account's kind and mark better than the list of accounts."""
        documents = ((e.folder, d) for e in self.entries.values() for d in e.documents)
        return {folder: document.label for folder, document in documents if document.label.mark}

    def _extracted(self, entry: Fetched, path: Path) -> Fetched:
        name = f"{_FOLDER}/{entry.name}"
        with closing(walk(path, name)) as files, ExitStack() as cleanup:
            file = BankFile(self._run, None, next(files), cleanup)
            if not (documents := self._read(file)):
                raise InputError("failed_download", name, "it is not of the kind asked for")
            documents[0].unread += file.unread
            for document in documents:
                document.digest = file.digest
                _date(document, entry)
        version = self._run.manifest["version"]
        return replace(entry, documents=documents, rejected=file.rejected, read_with=version)

    def _shrink(self, entry: Fetched) -> None:
        """Of a download that a later one repeats, only a balance and the last days still count."""
        self._path(entry).unlink(missing_ok=True)
        (document,) = entry.documents
        if document.closing is None or not document.window:
            self.remove(entry)
            return
        recent = Period(
            max(document.window.first, document.window.last - OVERLAP), document.window.last
        )
        lines = [line for line in document.lines() if recent.holds(line.day)]
        document = replace(document, window=recent, packed=pack(lines), unread=[])
        self._store(replace(entry, documents=[document], read_with=None))

    def _store(self, entry: Fetched) -> None:
        self.entries[entry.name] = entry
        row = (entry.name, _VERSION, msgspec.msgpack.encode(entry))
        self._db.execute("INSERT OR REPLACE INTO book_fetched VALUES (?, ?, ?)", row)

    def _path(self, entry: Fetched) -> Path:
        return self._run.work_dir / _FOLDER / entry.name


def _date(document: Document, entry: Fetched) -> None:
    """A CSV does not state its days, so they are those asked for, unless its rows belie that."""
    asked, window = entry.asked, document.window
    if asked and document.closing is None:
        document.as_of = entry.day
    if asked and not (window and window.stated):
        near = asked.widened(OVERLAP)
        if not window or (near.holds(window.first) and near.holds(window.last)):
            document.window = asked


def _repeats(newer: Fetched, older: Fetched) -> bool:
    if not (older.read_with and older.asked and older.folder == newer.folder):
        return False
    match newer.documents, older.documents:
        case [new], [old] if new.form == old.form and new.window and old.window:
            holds = new.window.holds(old.window.first) and new.window.holds(old.window.last)
            return holds and _rows(old) <= _rows(new)
    return False


def _rows(document: Document) -> Counter[tuple[date, int, str]]:
    return Counter((line.day, line.cents, line.key) for line in document.lines())
