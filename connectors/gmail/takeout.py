"""Read the mailboxes, contacts and settings in the owner's files into the store."""

import re
import time
from collections.abc import Iterable

import msgspec

from ..kit import Entry, Index, InputError, Json, Source, encode, iso_from_epoch, read_sources
from ..kit.text import decode_utf8
from . import mbox
from .contacts import is_vcard, read_contacts
from .labels import Filing, language_of
from .mime import Headers, Unreadable
from .second_process import Extractor, Outcome
from .store import Store
from .user_settings import category_of, read_settings

# These hold the owner's own files, which may be locked archives or other people's mailboxes.
OTHER_PRODUCTS = re.compile(r"(^|/)Takeout/(Drive|Google.(Drive|Photos|Fotos)|YouTube[^/]*)/")
OUR_FOLDERS = (
    r"(E-?|G)?Mail|Correo|Courrier|Posta|Poczta|Почта|メール"
    r"|Conta[ct]+(s|os|en|i)|Kontakt(e|er|y)|Контакты|連絡先"
)
_OUR_PRODUCTS = re.compile(rf"(?i)(^|/)(User Settings|Takeout/({OUR_FOLDERS}))/")
_ANY_PRODUCT = re.compile(r"(^|/)Takeout/[^/]+/")
_TAKEOUT_INDEX = re.compile(r"(^|/)(archive_browser|Takeout/[^/]+)\.html$")
_CONTACT_PHOTO = re.compile(r"(?i)/[CK]onta[^/]+/[^/]+/[^/]+\.(jpe?g|png|gif|webp)$")
_EXPORT_TIME = re.compile(r"takeout-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z")
_SECONDS_PER_PROGRESS = 5
_KEPT_BYTES = 1 << 20  # Of a message that cannot be read. Its text comes before its files.


def read_takeout(index: Index, store: Store, path: str | None) -> None:
    read_sources(
        index,
        path,
        lambda source: _Reader(index, store, source).read(),
        expected="a Takeout of Gmail: its zip or tgz files, its unpacked folder or an mbox",
        skip=lambda name: bool(OTHER_PRODUCTS.search(name)),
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
        self._has_lists = False
        self._strays: list[str] = []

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
        recognised = bool(self._mailboxes) or self._has_lists
        # Another program's archive is named once, and not by each of its members.
        on_disk = [file.name for file in self._source.files if self._strays]
        for name in self._strays if recognised else on_disk:
            self._source.unrecognised.name_file(name, self._source.name)
        return recognised

    def _read_entry(self, entry: Entry) -> None:
        self._source.unrecognised.file = entry.name
        headers = mbox.first_headers(entry)
        if headers is None:
            self._read_other(entry)
        elif "/" in entry.name and is_group(entry, headers):
            self._run.left_out("messages", "google_groups_mailbox")
        else:
            self._read_mailbox(entry)

    def _read_other(self, entry: Entry) -> None:
        name, ours = entry.name, _OUR_PRODUCTS.search(entry.name)
        if entry.base_name.lower().endswith(".mbox"):
            if entry.head.strip():  # Else it is that of a label with no mail.
                problem = "it does not start with a `From ` line, so it is no whole mbox. "
                raise InputError("invalid_mbox", name, problem + "Download it again.")
        elif is_vcard(entry):
            contacts = read_contacts(self._run, self._source, entry)
            self._put_list("contacts", entry.base_name, entry, contacts)
        elif category := category_of(entry):
            settings = read_settings(self._source, entry, category, _export_time(name))
            self._put_list("settings", category, entry, settings)
        elif _CONTACT_PHOTO.search(name):
            self._run.left_out("contacts", "photo")
        elif ours:
            self._source.unrecognised.keep_file(entry)
        elif _ANY_PRODUCT.search(name):
            self._run.left_out("messages", "file_of_another_google_product")
        elif not _TAKEOUT_INDEX.search(name):
            self._strays.append(name)

    def _put_list(self, stream: str, name: str, entry: Entry, records: Iterable[Json]) -> None:
        stamp = _export_time(entry.name) or iso_from_epoch(entry.modified) or ""
        self._store.snapshots.put(stream, name, stamp, records)
        self._has_lists = True

    def _read_mailbox(self, entry: Entry) -> None:
        self._mailboxes.append(entry.name)
        self._modified = max(self._modified, entry.modified)
        self._newest = max(self._newest, _export_time(entry.name) or "")
        reported, count = time.monotonic(), 0
        with Extractor(with_files=self._store.stores_blobs) as extractor:
            try:
                for chunk in mbox.chunks(entry):
                    count = chunk.number
                    self._read_chunk(entry, chunk, extractor)
                    if time.monotonic() - reported > _SECONDS_PER_PROGRESS:
                        reported = time.monotonic()
                        self._run.progress(f"Reading {entry.name}", stream="messages", count=count)
            except InputError:
                extractor.finish()  # What precedes a cut is sound.
                raise
            extractor.finish()
        self._run.progress(f"Read {entry.name}", stream="messages", count=count, total=count)

    def _read_chunk(self, entry: Entry, chunk: mbox.Chunk, extractor: Extractor) -> None:
        try:
            message = mbox.read_message(chunk)
        except Unreadable as fault:
            self._gap(entry, chunk, fault)
            return

        def store(content: Outcome) -> None:
            # Another copy of it may have been stored while it waited.
            if self._store.lacks_content(message.id, message.raw):
                if isinstance(content, Unreadable):
                    self._gap(entry, chunk, content)
                    return
                place = f"message {chunk.number}"
                self._store.put_content(message.id, message.raw, content, entry.name, place)
            self._add(message)

        if self._store.lacks_content(message.id, message.raw):
            extractor.add(message, store)
        else:
            self._add(message)

    def _add(self, message: mbox.Message) -> None:
        self._label_names.update(message.labels)
        self._newest = max(self._newest, message.received_at)
        filing = encode([message.thread_id, message.received_at, message.labels])
        self._db.execute("INSERT INTO waiting VALUES (?, ?)", (message.id, filing))
        self._count += 1

    def _gap(self, entry: Entry, chunk: mbox.Chunk, fault: Unreadable) -> None:
        place = f"message {chunk.number} at byte {chunk.offset}"
        locator = f"{entry.name}, {place}"
        start = chunk.separator + (chunk.content or b"")[:_KEPT_BYTES]
        row = ("messages", {"id": chunk.gmail_id} if chunk.gmail_id else {})
        self._source.unrecognised.keep("malformed message", decode_utf8(start), place, row)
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


def _export_time(name: str) -> str | None:
    named = _EXPORT_TIME.search(name)
    return "{}-{}-{}T{}:{}:{}.000Z".format(*named.groups()) if named else None


def is_group(entry: Entry, headers: Headers) -> bool:
    """A Takeout of Google Groups. Mail that came through a group has Gmail's labels."""
    if headers.all("x-gmail-labels") or not headers.first("x-gm-thrid"):
        return False
    return "@googlegroups.com/" in entry.name or bool(headers.first("x-google-groups"))
