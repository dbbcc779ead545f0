"""Merges every input into one set of rows, in whatever order they are read."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from ..kit import Index, Json, Rows, Shape, encode
from ..kit.shapes import Unknown, plain_name
from . import records, shapes
from .kinds import KINDS, Kinds
from .uploads import Uploads
from .values import id_of, iso, microseconds, number, texts, timestamp

SCHEMA = """
CREATE TABLE slack_messages (
    channel TEXT, ts TEXT, reply_to TEXT, reply_count INTEGER, latest_reply TEXT,
    PRIMARY KEY (channel, ts)) WITHOUT ROWID;
CREATE TABLE slack_folders (name TEXT, channel TEXT, PRIMARY KEY (name, channel)) WITHOUT ROWID;
CREATE TABLE slack_read (place TEXT PRIMARY KEY, mark TEXT NOT NULL) WITHOUT ROWID
"""
_STUBS = """
WITH messages AS (SELECT CAST(data AS TEXT) AS row FROM kit_rows WHERE stream = 'messages')
SELECT json_extract(row, '$.id') FROM messages
WHERE json_extract(row, '$.ts') = json_extract(row, '$.thread_ts')
  AND json_extract(row, '$.text', '$.user_id', '$.bot_id', '$.subtype', '$.reply_count')
      = '["",null,null,null,null]'
"""
_LOWER_MESSAGE = "UPDATE kit_rows SET rank = '' WHERE stream = 'messages' AND key = ?"
_LOWER_CHILDREN = """
UPDATE kit_rows SET rank = '' WHERE stream IN ('reactions', 'message_attachments') AND family = ?
"""
SWITCHED_OFF = "channel_type_off"
_MESSAGES_PER_PROGRESS = 50_000


class Origin(NamedTuple):
    """Where an object is in the input."""

    file: str
    place: str
    report: Callable[["Origin", str, str, str, object], None]

    def malformed(self, stream: str, kind: str, problem: str, value: object) -> None:
        """Open a gap, and keep the value as unrecognised."""
        self.report(self, stream, kind, problem, value)


class Seen(NamedTuple):
    """When Slack was seen to be in this state, and what breaks a tie."""

    at: int
    tie: str

    @property
    def rank(self) -> str:
        return f"{self.at:012} {self.tie}"


class Store:
    def __init__(self, index: Index) -> None:
        self.run, self.db, self.rows = index.run, index.db, Rows(index)
        self.uploads = Uploads(index, self.rows)
        self.touched: set[str] = set()  # The conversations to prove again.
        self._wanted = frozenset(self.run.options["channel_types"])
        self.wants_all = self._wanted >= KINDS.keys()
        self._unrecognised = index.unrecognised
        self._afresh = not any(index.landed.values())
        recipe = encode([self.run.manifest["version"], sorted(self._wanted)])
        self._recipe = hashlib.sha256(recipe).hexdigest()[:8]
        self._count = 0
        self._lower_old_stubs()

    def _lower_old_stubs(self) -> None:
        """Once for each index: version 1.0.0 ranked a stub like a message, above the real one."""
        if self.db.execute(
            "INSERT OR IGNORE INTO slack_read VALUES ('', 'stubs lowered')"
        ).rowcount:
            for (key,) in self.db.execute(_STUBS).fetchall():
                self.db.execute(_LOWER_MESSAGE, (encode(key),))
                self.db.execute(_LOWER_CHILDREN, (key,))

    def wants(self, kinds: Kinds) -> bool:
        return kinds <= self._wanted

    def mark_of(self, place: str) -> str | None:
        """How far a file's rows are in the index. It says nothing of what was sent."""
        found = self.db.execute("SELECT mark FROM slack_read WHERE place = ?", (place,)).fetchone()
        recipe, _, mark = (found[0] if found else "").partition(" ")
        return mark if recipe == self._recipe and not self._afresh else None

    def set_mark(self, place: str, mark: str) -> None:
        insert = "INSERT OR REPLACE INTO slack_read VALUES (?, ?)"
        self.db.execute(insert, (place, f"{self._recipe} {mark}"))

    def check(self, shape: Shape, value: object, at: Origin, stream: str, record: Json) -> None:
        self._report(shape.unknown(value), at, stream, record)

    def _report(self, unknown: list[Unknown], at: Origin, stream: str, record: Json) -> None:
        """These replace the unrecognised parts of the record's earlier version."""
        reading = self._unrecognised.reading(f"{stream} {record['id']}", at.file)
        for path, value in unknown:
            reading.note(path, value, at.place, (stream, record))

    def user(self, user: Json, seen: Seen, at: Origin) -> None:
        record = records.user_record(user)
        if self.rows.put("users", record, rank=f"{record['updated'] or 0:012} {seen.rank}"):
            self.check(shapes.USER, user, at, "users", record)

    def channel(self, channel: Json, kinds: Kinds, seen: Seen, at: Origin | None) -> None:
        """One with no origin has only an id and a name, and never replaces a full description."""
        record = records.channel_record(channel, min(kinds) if len(kinds) == 1 else None)
        channel_id = record["id"]
        if self.rows.put("channels", record, rank=f"{bool(at):d} {seen.rank}") and at:
            self.check(shapes.CHANNEL, channel, at, "channels", record)
        if name := record["name"]:
            self.db.execute("INSERT OR IGNORE INTO slack_folders VALUES (?, ?)", (name, channel_id))
        for user_id in texts(channel.get("members")) or ():
            self.member(channel_id, user_id, seen)
        if (members := number(channel.get("num_members"))) and (time := iso(seen.at)):
            day = time[:10]
            sample = {"channel_id": channel_id, "observed_on": day, "num_members": members}
            self.rows.put("channel_stats", {"id": f"{channel_id}:{day}", **sample}, rank=seen.rank)

    def member(self, channel_id: str, user_id: str, seen: Seen) -> None:
        record = {"channel_id": channel_id, "user_id": user_id, "fetched_at": iso(seen.at)}
        key = f"{channel_id}:{user_id}"
        self.rows.put("channel_memberships", {"id": key, **record}, rank=seen.rank)

    def message(
        self, channel_id: str, message: object, seen: Seen, at: Origin, *, parent: bool = False
    ) -> None:
        if not isinstance(message, dict) or not (ts := timestamp(message.get("ts"))):
            at.malformed("messages", "message", "is no message with a valid `ts`", message)
            return
        record = records.message_record(channel_id, ts, message)
        record["is_thread_parent"] |= parent
        key = record["id"]
        # A deletion and an edit date themselves, which is surer than the date of an export.
        rank = f"{record['is_tombstone']:d} {microseconds(record['edited_ts']):016} {seen.rank}"
        if records.is_stub(message):
            self.run.left_out("messages", "stub_of_a_thread_not_found")
            rank = ""
        if self.rows.put("messages", record, rank=rank):
            known = self._note(record)
            for stream, children in (
                ("reactions", records.reaction_records(record, message)),
                ("message_attachments", records.attachment_records(record, message)),
            ):
                if known or children:
                    self.rows.replace(stream, key, children, rank=rank)
            unknown = shapes.MESSAGE.unknown(message)
            if (subtype := record["subtype"]) and subtype not in shapes.SUBTYPES:
                unknown.append(Unknown(f"[subtype={plain_name(subtype)}]", True))
            if known or unknown:
                self._report(unknown, at, "messages", record)
        for file in (*records.files_of(message), *records.forwarded_files(message)):
            self.file(file, seen, at, shared_in=(channel_id, key))
        self._count += 1
        if self._count % _MESSAGES_PER_PROGRESS == 0:
            self.run.progress("Reading messages", stream="messages", count=self._count)

    def _note(self, record: Json) -> bool:
        """Keep what the proofs need, and tell whether the message was known."""
        reply_to = record["thread_ts"] if record["is_reply"] else None
        thread = (reply_to, record["reply_count"], record["latest_reply"])
        row = (record["channel_id"], record["ts"], *thread)
        into = "INTO slack_messages VALUES (?, ?, ?, ?, ?)"
        if self.db.execute(f"INSERT OR IGNORE {into}", row).rowcount:
            return False
        self.db.execute(f"REPLACE {into}", row)
        return True

    def file(
        self, file: object, seen: Seen, at: Origin, shared_in: tuple[str, str] | None = None
    ) -> None:
        if not isinstance(file, dict) or not id_of(file):
            at.malformed("files", "file", "has a file without an id", file)
            return
        stream = "canvases" if file.get("mode") == "quip" else "files"
        if stream == "canvases":
            self.canvas(file, seen, shared_in)
        else:
            # The free plan hides old files, which says nothing against what was seen of them.
            shown = file.get("mode") != "hidden_by_limit"
            record = records.file_record(file)
            stored = self.rows.get("files", record)
            record["blob_ref"] = stored.data.get("blob_ref") if stored else None
            self.rows.put("files", record, rank=f"{shown:d} {seen.rank}")
        if not shared_in:  # Else it is checked with its message.
            self.check(shapes.FILE, file, at, stream, file)

    def canvas(self, file: Json, seen: Seen, shared_in: tuple[str, str] | None = None) -> None:
        """The newest description, with the first message that shares it, from any input."""
        record, rank = records.canvas_record(file), seen.rank
        shares = [shared_in] if shared_in else []
        if stored := self.rows.get("canvases", record):
            if stored.data["message_id"]:
                shares.append((stored.data["channel_id"], stored.data["message_id"]))
            if stored.rank > rank:
                record, rank = stored.data, stored.rank
        first = min(shares, key=lambda share: (share[1].rpartition(":")[2], share), default=None)
        record["channel_id"], record["message_id"] = first or (None, None)
        self.rows.put("canvases", record, rank=rank)

    def drop_superseded(self) -> None:
        """Delete messages keyed by a folder's name, once they are known under its real id."""
        twins = self.db.execute(
            "SELECT DISTINCT f.name, m.ts FROM slack_folders f"
            " CROSS JOIN slack_messages m ON m.channel = f.name"
            " CROSS JOIN slack_messages twin ON twin.channel = f.channel AND twin.ts = m.ts"
            " WHERE f.name != f.channel"
        ).fetchall()
        for folder, ts in twins:
            key = f"{folder}:{ts}"
            self.rows.delete("messages", {"id": key})
            for stream in ("reactions", "message_attachments"):
                for row in self.rows.family(stream, key):
                    self.rows.delete(stream, row.data)
            self.db.execute("DELETE FROM slack_messages WHERE channel = ? AND ts = ?", (folder, ts))
            self.touched.add(folder)
