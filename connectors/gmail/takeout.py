"""Read the mailboxes in the owner's files into the store."""

import re
import time

import msgspec

from ..kit import Entry, Index, InputError, Source, encode, iso_from_epoch, read_sources
from . import mbox
from .labels import Filing, language_of
from .mime import Headers, Unreadable
from .store import Store

# These hold the owner's own files, which may be locked archives or other people's mailboxes.
_OTHER_PRODUCTS = re.compile(r"(^|/)Takeout/(Drive|Google.(Drive|Photos|Fotos)|YouTube[^/]*)/")
_EXPORT_TIME = re.compile(r"takeout-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z")
_SECONDS_PER_PROGRESS = 5


def read_takeout(index: Index, store: Store, path: str) -> None:
    read_sources(
        index,
        path,
        lambda source: _Reader(index, store, source).read(),
        expected="a Takeout of Gmail: its zip or tgz files, its unpacked folder or an mbox",
        skip=lambda name: bool(_OTHER_PRODUCTS.search(name)),
    )


class _Reader:
    """How new a source is, and in which language, shows at its end. Its filings wait till then."""

    def __init__(self, index: Index, store: Store, source: Source) -> None:
        self._index, self._db, self._run = index, index.db, index.run
        self._store, self._source = store, source
        self._mailboxes: list[str] = []
        self._label_names: set[str] = set()
        self._newest = ""
        self._modified = 0.0
        self._count = 0

    def read(self) -> bool:
        _ = self._index.generation  # It must begin before the savepoint, to outlive a rollback.
        self._db.execute("SAVEPOINT source")
        for entry in self._source.entries():
            try:
                self._read_entry(entry)
            except InputError as error:
                self._source.problem(error)
        if self._failed_checksum():
            self._db.execute("ROLLBACK TO source")
        else:
            self._file_messages()
        self._db.execute("RELEASE source")
        return bool(self._mailboxes)

    def _read_entry(self, entry: Entry) -> None:
        headers = mbox.first_headers(entry)
        if headers is None:
            if entry.base_name.lower().endswith(".mbox") and entry.head.strip():
                problem = "it does not start with a `From ` line, so it is no whole mbox. "
                raise InputError("invalid_mbox", entry.name, problem + "Download it again.")
        elif "/" in entry.name and _is_group(entry, headers):
            self._run.left_out("messages", "google_groups_mailbox")
        else:
            self._read_mailbox(entry)

    def _read_mailbox(self, entry: Entry) -> None:
        self._mailboxes.append(entry.name)
        self._modified = max(self._modified, entry.modified)
        if named := _EXPORT_TIME.search(entry.name):
            self._newest = max(self._newest, "{}-{}-{}T{}:{}:{}.000Z".format(*named.groups()))
        reported, count = time.monotonic(), 0
        for chunk in mbox.chunks(entry):
            count = chunk.number
            try:
                self._add(mbox.read_message(chunk))
            except Unreadable as fault:
                self._gap(entry, chunk, fault)
            if time.monotonic() - reported > _SECONDS_PER_PROGRESS:
                reported = time.monotonic()
                self._run.progress(f"Reading {entry.name}", stream="messages", count=count)
        self._run.progress(f"Read {entry.name}", stream="messages", count=count, total=count)

    def _add(self, message: mbox.Message) -> None:
        self._store.add_content(message.id, message.received_at, message.raw)
        self._label_names.update(message.labels)
        self._newest = max(self._newest, message.received_at)
        filing = encode([message.thread_id, message.received_at, message.labels])
        self._db.execute("INSERT INTO waiting VALUES (?, ?)", (message.id, filing))
        self._count += 1

    def _gap(self, entry: Entry, chunk: mbox.Chunk, fault: Unreadable) -> None:
        locator = f"{entry.name}, message {chunk.number} at byte {chunk.offset}"
        self._run.skip(
            "messages",
            "malformed_message",
            f"{locator} {fault}. Replace the export with a new one, or accept the gap.",
            ground=self._source.name,
            locator=locator,
            key=chunk.gmail_id,
        )

    def _failed_checksum(self) -> bool:
        """What precedes a cut is sound. What fails a checksum is not."""
        return any(
            problem.code == "damaged_archive" and f"{name}/".startswith(f"{problem.place}/")
            for problem in self._source.problems
            for name in self._mailboxes
        )

    def _file_messages(self) -> None:
        language = language_of(self._label_names)
        stamp = f"{self._newest} {iso_from_epoch(self._modified) or ''}"
        for key, waiting in self._db.execute("SELECT id, filing FROM waiting"):
            thread_id, received_at, labels = msgspec.json.decode(waiting)
            self._store.file_from_takeout(
                key, Filing(thread_id, received_at, labels, language), stamp
            )
        (distinct,) = self._db.execute("SELECT count(DISTINCT id) FROM waiting").fetchone()
        self._run.left_out("messages", "repeated_message", self._count - distinct)
        self._db.execute("DELETE FROM waiting")


def _is_group(entry: Entry, headers: Headers) -> bool:
    """A Takeout of Google Groups. Mail that came through a group has Gmail's labels."""
    if headers.all("x-gmail-labels") or not headers.first("x-gm-thrid"):
        return False
    return "@googlegroups.com/" in entry.name or bool(headers.first("x-google-groups"))
