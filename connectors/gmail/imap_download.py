"""Fetch the listed messages whose content the store lacks: newest first, one slice a run."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ..kit import Failure, Index, encode, parse_instant
from .imap_listing import GROUND
from .imap_session import Session
from .mime import Unreadable
from .settings import ImapSettings
from .store import Store

_BATCH_MESSAGES = 200
_BATCH_BYTES = 20 << 20
_DAY_SECONDS = 86_400
_WANTED = """
WITH listed AS (
    SELECT *, json_extract(CAST(imap_filing AS TEXT), '$.received_at') AS received_at,
              json_extract(CAST(imap_filing AS TEXT), '$.thread_id') AS thread_id
    FROM mail WHERE uid NOTNULL)
SELECT uid, id, size, kept, received_at, began
FROM listed
JOIN (SELECT thread_id, min(received_at) AS began FROM listed GROUP BY 1) USING (thread_id)
WHERE version IS NOT ? OR (lacks_blobs AND ?) ORDER BY uid DESC
"""


class _Wanted(NamedTuple):
    uid: int
    id: str
    size: int
    kept: bytes | None
    received_at: str


class Download:
    def __init__(
        self, index: Index, store: Store, session: Session, settings: ImapSettings
    ) -> None:
        self._index, self._db, self._run = index, index.db, index.run
        self._store, self._session, self._settings = store, session, settings
        self._done = 0

    def run(self) -> None:
        wanted = [one for one in self._wanted() if not self._extract_kept(one)]
        taken, why = self._slice(wanted)
        try:
            for batch in _batches(taken):
                self._download(batch)
                self._run.progress(
                    "Downloading mail", stream="messages", count=self._done, total=len(wanted)
                )
        except Failure as failure:
            # A slice that got somewhere is a success, so that its cursors are stored.
            interrupted = failure.code == "imap_connection_failed" and self._done
            if not interrupted and failure.code != "rate_limited":
                raise
            why = failure.message
        if self._done < len(wanted):
            self._run.skip(
                "messages",
                "historical_backfill_pending",
                f"{len(wanted) - self._done:,} message(s) are still to be downloaded. {why}",
                ground=GROUND,
                hint="retry_by_runtime",
            )

    def _wanted(self) -> Iterator[_Wanted]:
        found = self._db.execute(_WANTED, (self._store.version, self._store.stores_blobs))
        for uid, key, size, kept, received_at, thread_began in found.fetchall():
            by_receipt = ("messages", "message_bodies", "attachments")
            if self._in_range("threads", thread_began) or any(
                self._in_range(stream, received_at) for stream in by_receipt
            ):
                yield _Wanted(uid, key, size, kept, received_at)

    def _in_range(self, stream: str, when: str) -> bool:
        scope, moment = self._run.streams[stream], parse_instant(when)
        assert moment
        too_early = scope.since and moment < scope.since
        too_late = scope.until and moment >= scope.until
        return scope.wanted and not too_early and not too_late

    def _slice(self, wanted: list[_Wanted]) -> tuple[list[_Wanted], str]:
        """This run's share, and why it is not all."""
        self._db.execute("DELETE FROM downloads WHERE at < ?", (time.time() - _DAY_SECONDS,))
        (spent,) = self._db.execute("SELECT total(bytes) FROM downloads").fetchone()
        taken = wanted[: self._settings.slice_messages]
        for position, one in enumerate(taken):
            if spent >= self._settings.daily_megabytes * 1_000_000:
                why = "`imap_daily_megabytes` is used up. Sync again tomorrow, or add a Takeout."
                return taken[:position], why
            spent += one.size
        return taken, "Sync again for the next slice."

    def _download(self, batch: list[_Wanted]) -> None:
        contents = self._session.contents([one.uid for one in batch])
        spent = sum(map(len, contents.values()))
        self._db.execute("INSERT INTO downloads VALUES (?, ?)", (time.time(), spent))
        for one in batch:
            if one.uid in contents:
                raw = contents.pop(one.uid)
                self._keep(one, raw)
                self._extract(one, raw)
            else:
                self._gap(one, "message_unavailable", "was not sent by the server. Sync again")
        self._index.commit()
        self._done += len(batch)

    def _keep(self, one: _Wanted, raw: bytes) -> None:
        if self._run.options["keep_sources"]:
            blob = self._run.blobs.upload(
                raw,
                stream=next(iter(self._index.landed)),
                record_key=f"source:{one.id}",
                mime_type="message/rfc822",
            )
            self._db.execute("UPDATE mail SET kept = ? WHERE id = ?", (encode(blob), one.id))

    def _extract_kept(self, one: _Wanted) -> bool:
        if one.kept is None:
            return False
        copy = self._run.work_dir / "kept.eml"
        try:
            self._run.blobs.download(msgspec.json.decode(one.kept), copy)
            raw = copy.read_bytes()
        except Failure:
            return False  # The server still has it.
        finally:
            copy.unlink(missing_ok=True)
        self._extract(one, raw)
        self._run.progress("Reading a kept message")
        return True

    def _extract(self, one: _Wanted, raw: bytes) -> None:
        try:
            self._store.add_content(one.id, one.received_at, raw, "All Mail", f"UID {one.uid}")
        except Unreadable as fault:
            self._gap(one, "malformed_message", f"{fault}. Accept the gap")

    def _gap(self, one: _Wanted, reason: str, problem: str) -> None:
        locator = f"All Mail, UID {one.uid}"
        self._run.skip(
            "messages",
            reason,
            f"{locator} {problem}.",
            ground=GROUND,
            locator=locator,
            key=one.id,
            hint="retry_by_runtime" if reason == "message_unavailable" else "not_retriable",
        )


def _batches(wanted: list[_Wanted]) -> Iterator[list[_Wanted]]:
    batch: list[_Wanted] = []
    size = 0
    for one in wanted:
        if batch and (len(batch) == _BATCH_MESSAGES or size + one.size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(one)
        size += one.size
    if batch:
        yield batch
