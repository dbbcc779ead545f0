"""Every message that either route has shown, merged so that the order of arrival does not matter.

A message's content never changes, so it is extracted once, from whichever route has it first. Its
filing does change, and is kept for each route. `derive_rows` makes the rows from the two.
"""

import zlib
from collections import Counter
from collections.abc import Iterator

import msgspec

from ..kit import Index, Json, Rows, Total, encode
from ..kit.shapes import plain_name
from .labels import IMAP, OUTSIDE_ALL_MAIL, UNKNOWN, Filing, label_record, system_role
from .records import Content, read_content, thread_record
from .snapshots import Snapshots

SCHEMA = """
CREATE TABLE mail (
    id TEXT PRIMARY KEY,
    -- The content: which version extracted it, from which bytes, and what is still to be stored.
    version TEXT, copy TEXT, parts BLOB, lacks_blobs INTEGER NOT NULL DEFAULT 0, kept BLOB,
    takeout_filing BLOB, takeout_stamp TEXT,
    -- With a filing and no uid it is being looked for, and `removed` once that has failed.
    imap_filing BLOB, uid INTEGER UNIQUE, size INTEGER, removed INTEGER NOT NULL DEFAULT 0,
    -- `unsettled`: changed since its rows were last derived.
    live_filing BLOB, unsettled INTEGER NOT NULL DEFAULT 1);
CREATE INDEX mail_unsettled ON mail (id) WHERE unsettled;
CREATE TABLE envelopes (id TEXT PRIMARY KEY, fields BLOB NOT NULL);
-- The filings of the source that is being read.
CREATE TABLE waiting (id TEXT NOT NULL, filing BLOB NOT NULL);
-- All Mail as it was last opened. One row at most.
CREATE TABLE mailbox (
    account TEXT NOT NULL, uidvalidity INTEGER NOT NULL, modseq TEXT, opened_at TEXT NOT NULL);
CREATE TABLE folders (name TEXT PRIMARY KEY, role TEXT);
CREATE TABLE downloads (at REAL NOT NULL, bytes INTEGER NOT NULL);
"""
_CONTENT = """
INSERT INTO mail (id, version, copy, parts, lacks_blobs) VALUES (?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET version = excluded.version, copy = excluded.copy,
    parts = excluded.parts, lacks_blobs = excluded.lacks_blobs, unsettled = 1
"""
# The filing itself breaks a tie, the same way whichever came first.
_FROM_TAKEOUT = """
UPDATE mail SET takeout_stamp = :stamp, takeout_filing = :filing, unsettled = 1
WHERE id = :id AND (takeout_stamp IS NULL OR (takeout_stamp, takeout_filing) < (:stamp, :filing))
"""
_FORGET_IMAP = """
UPDATE mail SET imap_filing = NULL, uid = NULL, removed = 0, unsettled = 1
WHERE id = :id AND :stamp > (SELECT opened_at FROM mailbox)
"""
_CHANGED = """
SELECT id, fields, parts, takeout_filing, imap_filing, removed, live_filing
FROM mail LEFT JOIN envelopes USING (id) WHERE unsettled AND id > ? ORDER BY id LIMIT 5000
"""
_COUNTS = """
SELECT count(*), coalesce(sum(json_array_length(CAST(parts AS TEXT))), 0)
FROM mail WHERE live_filing IS NOT NULL
"""
_decode_filing = msgspec.json.Decoder(Filing).decode


class Store:
    def __init__(self, index: Index, rows: Rows, *, follows_imap: bool) -> None:
        self._db, self._run, self._rows = index.db, index.run, rows
        self._follows_imap, self._unrecognised = follows_imap, index.unrecognised
        self.snapshots = Snapshots(index, rows)
        self.version: str = self._run.manifest["version"]
        self.stores_blobs = bool(
            self._run.options["store_attachments"] and self._run.wants("attachments")
        )

    def lacks_content(self, key: str, raw: bytes) -> bool:
        """Whether the message is still to be extracted. Of copies that differ, the longest wins."""
        query = "SELECT copy, lacks_blobs FROM mail WHERE id = ? AND version = ?"
        known = self._db.execute(query, (key, self.version)).fetchone()
        # Blobs are taken from any copy, as the one that won may be gone for good.
        return not known or _copy_mark(raw) > known[0] or bool(known[1] and self.stores_blobs)

    def add_content(self, key: str, received_at: str, raw: bytes, file: str, place: str) -> None:
        if self.lacks_content(key, raw):
            content = read_content(key, received_at, raw, with_files=self.stores_blobs)
            self.put_content(key, raw, content, file, place)

    def put_content(self, key: str, raw: bytes, content: Content, file: str, place: str) -> None:
        for reason in content.left_out:
            self._run.left_out("message_bodies", reason)
        reading = self._unrecognised.reading(f"message {key}", file)
        for part in content.unrecognised:
            where, row = f"{place}, part {part.path}", ("messages", content.message)
            reading.keep(f"MIME part {plain_name(part.media_type)}", part.text, where, row)
        attachments = []
        for record, data in content.attachments:
            if data is not None and self._run.streams["attachments"].admits_key(record["id"]):
                record |= self._upload(record, data)
            attachments.append(record)
        self._rows.put("message_bodies", content.body, family=key)
        self._rows.replace("attachments", key, attachments)
        parts = encode([record["id"] for record in attachments])
        lacks_blobs = any(record["blob_ref"] is None for record in attachments)
        self._db.execute(_CONTENT, (key, self.version, _copy_mark(raw), parts, lacks_blobs))
        insert = "INSERT OR REPLACE INTO envelopes VALUES (?, ?)"
        self._db.execute(insert, (key, encode(content.message)))

    def _upload(self, record: Json, content: bytes) -> Json:
        blob = self._run.blobs.upload(
            content, stream="attachments", record_key=record["id"], mime_type=record["content_type"]
        )
        return {"blob_ref": blob, "content_sha256": blob["sha256"], "hydration_status": "hydrated"}

    def file_from_takeout(self, key: str, filing: Filing, stamp: str) -> None:
        """`stamp` sorts by the age of the export, and starts with a time."""
        values = {"id": key, "stamp": stamp, "filing": encode(filing)}
        if self._db.execute(_FROM_TAKEOUT, values).rowcount and not self._follows_imap:
            self._db.execute(_FORGET_IMAP, values)

    def derive_rows(self) -> None:
        """Derive the rows of all that was touched, and report the totals."""
        threads: dict[str, None] = {}
        last, count = "", 0
        while batch := self._db.execute(_CHANGED, (last,)).fetchall():
            if count:
                self._run.progress("Merging messages", stream="messages", count=count)
            for key, fields, parts, takeout, imap, removed, before in batch:
                live = _filing_in_force(takeout, imap, removed) if fields else None
                if fields:
                    filing = _decode_filing(live) if live else None
                    self._derive_message(key, fields, msgspec.json.decode(parts), filing)
                threads |= {_decode_filing(one).thread_id: None for one in (before, live) if one}
                update = "UPDATE mail SET live_filing = ?, unsettled = 0 WHERE id = ?"
                self._db.execute(update, (live, key))
            last, count = batch[-1][0], count + len(batch)
        for thread in threads:
            self._derive_thread(thread)
        if count or self._follows_imap:
            self._rows.replace("labels", "", self._labels())
            self._report_totals()

    def _derive_message(
        self, key: str, fields: bytes, parts: list[str], filing: Filing | None
    ) -> None:
        details = [("message_bodies", key), *(("attachments", part) for part in parts)]
        if filing is None:
            for stream, row_key in [("messages", key), *details]:
                self._rows.delete(stream, {"id": row_key})
            return
        record = msgspec.json.decode(fields) | filing.fields()
        self._rows.put("messages", record, family=filing.thread_id)
        for stream, row_key in details:
            row = self._rows.get(stream, {"id": row_key})
            assert row
            if row.deleted or row.data["message_received_at"] != filing.received_at:
                stamped = row.data | {"message_received_at": filing.received_at}
                self._rows.put(stream, stamped, family=key)

    def _derive_thread(self, key: str) -> None:
        if live := [row.data for row in self._rows.family("messages", key) if not row.deleted]:
            self._rows.put("threads", thread_record(key, live))
        else:
            self._rows.delete("threads", {"id": key})

    def _labels(self) -> Iterator[Json]:
        by_role: Counter[str] = Counter()
        by_name: Counter[str] = Counter()
        roles: dict[str, str | None] = {}
        for (stored,) in self._db.execute("SELECT live_filing FROM mail WHERE live_filing NOTNULL"):
            filing = _decode_filing(stored)
            by_name.update(filing.labels)
            by_role.update(filing.roles())
            if filing.naming == IMAP:
                by_role["all_mail"] += 1
                continue
            for name in filing.labels:
                roles[name] = roles.get(name) or system_role(name, filing.naming)
        roles |= dict(self._db.execute("SELECT name, role FROM folders"))
        for name, role in sorted(roles.items()):
            count = by_role[role] if role else by_name[name]
            # IMAP lists these folders, but they are not read: their size is unknown, not 0.
            yield label_record(name, role, count or (None if role in OUTSIDE_ALL_MAIL else 0))

    def _report_totals(self) -> None:
        messages, attachments = self._db.execute(_COUNTS).fetchone()
        label = "distinct ids in the exports and in All Mail, less those reported as gaps"
        for total in (
            Total("messages", messages, label=label),
            Total("message_bodies", messages, label="one for each message"),
            Total("threads", messages, "sum", "message_count", label="messages in all threads"),
            Total("attachments", attachments, label="attached parts of the messages"),
        ):
            self._rows.total(total)


def _copy_mark(raw: bytes) -> str:
    return f"{len(raw):010} {zlib.crc32(raw):08x}"


def _filing_in_force(takeout: bytes | None, imap: bytes | None, removed: bool) -> bytes | None:
    if not removed:
        return imap or takeout
    # Leaving All Mail says nothing of a message that a Takeout has in Spam or Trash.
    if takeout:
        filing = _decode_filing(takeout)
        if filing.naming == UNKNOWN or filing.roles() & OUTSIDE_ALL_MAIL:
            return takeout
    return None
