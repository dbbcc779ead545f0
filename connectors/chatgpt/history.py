"""All exports seen so far, merged so that the order in which they came does not matter."""

from ..kit import Index, Rows, Source, Total
from .exports import Export, Version, last_change
from .personal import INSTRUCTIONS_ID, Memories

SCHEMA = """
-- Each conversation and share, with the stamp of the newest export that held it.
CREATE TABLE sightings (
    stream TEXT, id TEXT, account TEXT, stamp TEXT NOT NULL,
    absent INTEGER NOT NULL DEFAULT 0, settled INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (stream, id));
-- The newest export of each account that held all of a stream.
CREATE TABLE snapshots (
    stream TEXT, account TEXT, stamp TEXT NOT NULL, PRIMARY KEY (stream, account));
-- Each source as last read, and the latest change in what could be read of it.
CREATE TABLE sources (
    name TEXT PRIMARY KEY, account TEXT, newest TEXT NOT NULL, intact INTEGER NOT NULL);
"""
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
SELECT stream, id, now_absent FROM (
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
        self._memories = Memories(rows)

    def add(self, export: Export) -> None:
        for version in export.versions():
            self._add_version(version, export)
        if export.settings is not None:
            self._rows.replace("settings", "settings", export.settings, rank=export.stamp)
        for share in export.shares:
            self._rows.put("shared_conversations", share, rank=export.stamp)
            self._sight("shared_conversations", share["id"], export)
        if export.account and export.all_conversations:
            self._db.execute(_SNAPSHOT, ("conversations", export.account, export.stamp))
        if export.account and export.all_shares:
            self._db.execute(_SNAPSHOT, ("shared_conversations", export.account, export.stamp))

    def _add_version(self, version: Version, export: Export) -> None:
        key = version.record["id"]
        # The checksum settles a full tie, the same way whichever version came first.
        rank = f"{last_change(version.record)} {export.stamp} {version.checksum:08x}"
        known = self._rows.get("conversations", {"id": key})
        if known and known.rank.endswith(rank[-8:]):
            # The same version, from a file with an earlier time: a release may read more from it.
            rank = max(rank, known.rank)
        self._rows.put("conversations", version.record, rank=rank)
        for message in version.messages:
            self._rows.put("messages", message, rank=rank, family=key)
        self._sight("conversations", key, export)
        if stated := version.extras.instructions:
            began = version.record["create_time"]
            row = {"id": INSTRUCTIONS_ID, **stated, "enabled": None, "updated_at": began}
            self._rows.put("custom_instructions", row, rank=f"{began or ''} {rank}")
        for content, saved_at in version.extras.memories:
            self._memories.add(content, saved_at)
        self._report_unknown(version)

    def _report_unknown(self, version: Version) -> None:
        """The unit is the chat, since a file that is overwritten may lack chats that it had."""
        key, place = version.record["id"], f"item {version.item}"
        reading = self._unrecognised.reading(f"chat {key} in {version.file}", version.file)
        for part in version.extras.unknown:
            row = ("conversations", {"id": key})
            if part.message is not None:
                row = ("messages", {"conversation_id": key, "id": part.message})
            (reading.keep if part.is_lost_message else reading.note)(
                part.path, part.value, place, row
            )

    def _sight(self, stream: str, key: str, export: Export) -> None:
        self._db.execute(_SIGHT, (stream, key, export.account, export.stamp))

    def resolve(self, *, delete_absent: bool) -> None:
        """Decide what is live among all that was touched, and state the totals."""
        self._memories.put_rows()
        changed = self._db.execute(_CHANGED, (delete_absent,)).fetchall()
        for stream, key, absent in changed:
            row = self._rows.get(stream, {"id": key})
            assert row
            if absent:
                self._rows.delete(stream, row.data)
            elif row.deleted:
                self._rows.put(stream, row.data, rank=row.rank)
            if stream == "conversations":
                self._resolve_messages(key, row.rank, absent)
            self._db.execute(
                "UPDATE sightings SET absent = ?, settled = 1 WHERE stream = ? AND id = ?",
                (absent, stream, key),
            )
        for stream in dict.fromkeys(stream for stream, _, _ in changed):
            query = "SELECT count(*) FROM sightings WHERE stream = ? AND NOT absent"
            (count,) = self._db.execute(query, (stream,)).fetchone()
            # "At least", because the lake outlives this index.
            self._rows.total(Total(stream, count, relation="at_least", label="ids in the exports"))

    def _resolve_messages(self, conversation: str, rank: str, absent: bool) -> None:
        count = 0
        for row in self._rows.family("messages", conversation):
            if absent:
                self._rows.delete("messages", row.data)
                continue
            count += 1
            # A message that only an older export has is kept, beside the current branch.
            left_behind = row.rank < rank and row.data["on_current_branch"]
            if left_behind:
                row.data["on_current_branch"] = False
            if left_behind or row.deleted:
                self._rows.put("messages", row.data, rank=row.rank, family=conversation)
        where = {"conversation_id": conversation}
        self._rows.total(Total("messages", count, where=where, label="messages in a conversation"))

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
