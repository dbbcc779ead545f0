"""All exports and live readings so far, merged so that their order does not matter."""

from ..kit import Index, Json, Rows, Source, Total
from .attachments import Attachments
from .exports import Export
from .messages import Messages
from .personal import INSTRUCTIONS_ID, Memories
from .versions import Version

LIVE = "~"  # In a rank, it sorts after any time.
_UNDATED = "   "  # It sorts before any export's stamp.
_SIGHT = """
INSERT INTO sightings (stream, id, account, stamp) VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET
    account = CASE WHEN excluded.stamp > stamp THEN coalesce(excluded.account, account)
              ELSE coalesce(account, excluded.account) END,
    stamp = max(stamp, excluded.stamp), settled = 0
"""
_SNAPSHOT = """
INSERT INTO snapshots VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET stamp = max(stamp, excluded.stamp)
"""
_CHANGED = """
SELECT stream, id, absent, now_absent FROM (
    SELECT seen.rowid AS position, seen.*,
           ? AND coalesce(snapshots.stamp > seen.stamp, 0) AS now_absent
    FROM sightings AS seen LEFT JOIN snapshots USING (stream, account))
WHERE NOT settled OR absent != now_absent ORDER BY position
"""
_SUPERSEDED = """
SELECT name FROM sources AS bad WHERE NOT intact AND EXISTS (
    SELECT 1 FROM sources AS good WHERE good.intact AND good.newest >= bad.newest
    AND (bad.account IS NULL OR bad.account = good.account))
"""


class History:
    def __init__(self, index: Index, rows: Rows) -> None:
        self._db, self._rows = index.db, rows
        self._unrecognised = index.unrecognised
        self._messages = Messages(index)
        self._memories = Memories(rows)
        self.attachments = Attachments(rows)
        self.has_new_exports = False

    def has(self, conversation: str) -> bool:
        return self._messages.rank_of(conversation) is not None

    def add_ahead(self, version: Version) -> None:
        """Store and send a chat that is new, before its export's age is known."""
        # An id with a lone surrogate is mended on its way through the spool.
        if version.record["id"].isascii() and not self.has(version.record["id"]):
            self._put(version, f"{version.last_change} {_UNDATED}")
            version.messages = None
            self._rows.send_ahead()

    def add(self, exports: list[Export]) -> None:
        self.has_new_exports |= bool(exports)
        # Those that went ahead get their true ranks before another version meets them.
        for ahead in (True, False):
            for export in exports:
                for version in export.versions(ahead):
                    self._add_exported(version, export)
        for export in exports:
            if export.settings is not None:
                self._rows.replace("settings", "settings", export.settings, rank=export.stamp)
            for share in export.shares:
                self._rows.put("shared_conversations", share, rank=export.stamp)
                self.sight("shared_conversations", share["id"], export.account, export.stamp)
            if export.account and export.all_conversations:
                self.note_snapshot("conversations", export.account, export.stamp)
            if export.account and export.all_shares:
                self.note_snapshot("shared_conversations", export.account, export.stamp)

    def _add_exported(self, version: Version, export: Export) -> None:
        rank = self._put(version, f"{version.last_change} {export.stamp}")
        self._add_extras(version)
        self.sight("conversations", version.record["id"], export.account, export.stamp)
        if stated := version.extras.instructions:
            began = version.record["create_time"]
            row = {"id": INSTRUCTIONS_ID, **stated, "enabled": None, "updated_at": began}
            self._rows.put("custom_instructions", row, rank=f"{began or ''} {rank}")
        for content, saved_at in version.extras.memories:
            self._memories.add(content, saved_at)

    def add_live(self, version: Version, account: str, now: str) -> None:
        """It wins over an export of the same second, which may spell the fraction otherwise."""
        self._put(version, f"{version.last_change.partition('.')[0]}{LIVE} {now}")
        self._add_extras(version)
        self.sight("conversations", version.record["id"], account, now)

    def _put(self, version: Version, age: str) -> str:
        # The checksum settles a full tie, the same way whichever version came first.
        key, rank = version.record["id"], f"{age} {version.checksum:08x}"
        stored_rank = self._messages.rank_of(key)
        if stored_rank and stored_rank.endswith(rank[-8:]):
            # The same version, from a file with an earlier time: a release may read more from it.
            rank = max(rank, stored_rank)
        if version.messages is not None and rank >= (stored_rank or ""):
            self._rows.put("conversations", version.record)
        self._messages.add(key, version.messages, rank, stored_rank)
        return rank

    def _add_extras(self, version: Version) -> None:
        """The unit is the chat, since a file that is overwritten may lack chats that it had."""
        key = version.record["id"]
        for mention in version.extras.files:
            self.attachments.add_mention(key, mention)
        reading = self._unrecognised.reading(f"chat {key} in {version.file}", version.file)
        for part in version.extras.unknown:
            row: tuple[str, Json] = ("conversations", {"id": key})
            if part.message is not None:
                row = ("messages", {"conversation_id": key, "id": part.message})
            (reading.keep if part.is_lost_message else reading.note)(
                part.path, part.value, version.place, row
            )

    def sight(self, stream: str, key: str, account: str | None, stamp: str) -> None:
        self._db.execute(_SIGHT, (stream, key, account, stamp))

    def note_snapshot(self, stream: str, account: str, stamp: str) -> None:
        """All of the stream was sighted with this stamp."""
        self._db.execute(_SNAPSHOT, (stream, account, stamp))

    def accounts(self) -> list[str]:
        query = "SELECT DISTINCT account FROM sightings WHERE account IS NOT NULL"
        return [account for (account,) in self._db.execute(query)]

    def resolve(self, *, delete_absent: bool) -> None:
        """Decide what is deleted among all that was touched, and state the totals."""
        self._memories.put_rows()
        changed = self._db.execute(_CHANGED, (delete_absent,)).fetchall()
        for stream, key, was_absent, absent in changed:
            if absent or was_absent:
                self._set_deleted(stream, key, bool(absent))
        self._db.executemany(
            "UPDATE sightings SET absent = ?, settled = 1 WHERE stream = ? AND id = ?",
            [(absent, stream, key) for stream, key, _, absent in changed],
        )
        for stream in dict.fromkeys(stream for stream, *_ in changed):
            query = "SELECT count(*) FROM sightings WHERE stream = ? AND NOT absent"
            (count,) = self._db.execute(query, (stream,)).fetchone()
            # "At least", because the lake outlives this index.
            self._rows.total(Total(stream, count, relation="at_least", label="ids seen so far"))
        if changed:
            query = "SELECT id FROM sightings WHERE stream = 'conversations' AND absent"
            self.attachments.delete_with({key for (key,) in self._db.execute(query)})

    def _set_deleted(self, stream: str, key: str, deleted: bool) -> None:
        row = self._rows.get(stream, {"id": key})  # None if the owner forgot it.
        if row and deleted:
            self._rows.delete(stream, row.data)
        elif row:
            self._rows.put(stream, row.data, rank=row.rank)
        if stream == "conversations":
            self._messages.set_deleted(key, deleted)

    def note_source(self, source: Source, exports: list[Export]) -> None:
        has_gap = any(problem.code != "wrong_input" for problem in source.problems)
        latest = max(exports, key=lambda export: export.stamp, default=None)
        if has_gap or latest:
            account, newest = (latest.account, latest.newest) if latest else (None, "")
            self._db.execute(
                "INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)",
                (source.name, account, newest, not has_gap),
            )

    def superseded_faults(self, on_disk: set[str]) -> list[str]:
        """Faulty sources that were taken away, and that an intact export, no older, makes up for.

        Every export is a full snapshot, and a second download rarely has the first one's name.
        """
        return [name for (name,) in self._db.execute(_SUPERSEDED) if name not in on_disk]
