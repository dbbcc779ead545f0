"""Bring the store's picture of All Mail up to date: which messages it has, and their filing."""

import time
from collections.abc import Iterator

from ..kit import Failure, Index, encode, iso_from_epoch
from .imap_session import Folder, Listed, Opened, Session

GROUND = "imap"
_UIDS_PER_LISTING = 500
_UIDS_PER_RANGE = 5000
_ATTEMPTS = 3
_FOLDER_SIZE_LIMITS = (1000, 2000, 5000, 10000)  # The choices in Gmail's settings.
_FILE = """
INSERT INTO mail (id, uid, size, imap_filing) VALUES (?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET
    uid = excluded.uid, size = excluded.size, imap_filing = excluded.imap_filing, removed = 0,
    unsettled = unsettled OR removed OR imap_filing IS NOT excluded.imap_filing
"""
_REMOVE = """
UPDATE mail SET removed = 1, unsettled = 1 WHERE imap_filing NOTNULL AND uid ISNULL AND NOT removed
"""


class Listing:
    def __init__(self, index: Index, session: Session, account: str) -> None:
        self._index, self._db, self._run = index, index.db, index.run
        self._session, self._account = session, account.lower()

    def update(self) -> None:
        folders = self._session.folders()
        opened, uids = self._open(_all_mail(folders))
        query = "SELECT account, uidvalidity, modseq FROM mailbox"
        account, uidvalidity, modseq = self._db.execute(query).fetchone() or (None, None, None)
        if account not in (None, self._account):
            self._require_same_mailbox(sorted(uids))
        if (account, uidvalidity) != (self._account, opened.uidvalidity):
            self._db.execute("UPDATE mail SET uid = NULL")

        known = self._known_uids()
        self._db.executemany(
            "UPDATE mail SET uid = NULL WHERE uid = ?", [(uid,) for uid in known - uids]
        )
        self._refresh(sorted(known & uids), int(modseq or 0), opened.modseq)
        # Whatever is listed from here on is newer than this modseq, even in a later run.
        self._save(opened, folders)
        self._list_new(sorted(uids - self._known_uids()))

        if self._is_complete(opened, uids):
            self._db.execute(_REMOVE)
        self._index.commit()

    def _open(self, all_mail: Folder) -> tuple[Opened, set[int]]:
        """Mail may come or go between the two commands."""
        for _ in range(_ATTEMPTS):
            opened = self._session.examine(all_mail)
            uids = self._session.uids()
            if opened.uidnext:
                uids = {uid for uid in uids if uid < opened.uidnext}
            if len(uids) == opened.exists:
                break
        return opened, uids

    def _known_uids(self) -> set[int]:
        return {uid for (uid,) in self._db.execute("SELECT uid FROM mail WHERE uid NOTNULL")}

    def _require_same_mailbox(self, uids: list[int]) -> None:
        """One account has several addresses. Another account would look like deleted mail."""
        query = "SELECT 1 FROM mail WHERE imap_filing NOTNULL"
        if not self._db.execute(query).fetchone():
            return
        for batch in _batches(uids, _UIDS_PER_LISTING):
            for listed in self._session.listing(",".join(map(str, batch))):
                if self._db.execute(f"{query} AND id = ?", (listed.id,)).fetchone():
                    return
        raise Failure(
            "other_account",
            "The address has changed, and its mailbox has none of this connection's messages. "
            "Set the earlier address again, and add a connection for the other account.",
            "refresh_credentials",
        )

    def _refresh(self, uids: list[int], before: int, now: int | None) -> None:
        """Label and flag changes. Without a modseq to trust, and on --full, all is listed."""
        trusted = 0 < before <= (now or 0) and any(self._index.landed.values())
        if trusted and before == now:
            return
        for batch in _batches(uids, _UIDS_PER_RANGE):
            self._file(
                self._session.listing(f"{batch[0]}:{batch[-1]}", before if trusted else None)
            )
            self._run.progress("Looking for changed labels")

    def _save(self, opened: Opened, folders: list[Folder]) -> None:
        self._db.execute("DELETE FROM mailbox")
        self._db.execute(
            "INSERT INTO mailbox VALUES (?, ?, ?, ?)",
            (self._account, opened.uidvalidity, opened.modseq, iso_from_epoch(time.time())),
        )
        self._db.execute("DELETE FROM folders")
        self._db.executemany(
            "INSERT OR REPLACE INTO folders VALUES (?, ?)",
            [(folder.name, folder.role) for folder in folders],
        )

    def _list_new(self, uids: list[int]) -> None:
        count = 0
        for batch in _batches(uids, _UIDS_PER_LISTING):
            self._file(self._session.listing(",".join(map(str, batch))))
            self._index.commit()
            count += len(batch)
            self._run.progress("Listing All Mail", stream="messages", count=count, total=len(uids))

    def _file(self, listing: list[Listed]) -> None:
        for one in listing:
            # A UID that now names another message was renumbered without notice.
            self._db.execute("UPDATE mail SET uid = NULL WHERE uid = ? AND id != ?", one[:2])
            self._db.execute(_FILE, (one.id, one.uid, one.size, encode(one.filing)))

    def _is_complete(self, opened: Opened, uids: set[int]) -> bool:
        """Only then does absence mean removal. Otherwise a gap says why not."""
        listed = len(uids & self._known_uids())
        if listed != opened.exists:
            self._run.skip(
                "messages",
                "listing_incomplete",
                f"All Mail has {opened.exists:,} messages, but the server described {listed:,}. "
                "Nothing is removed until they agree. Sync again.",
                ground=GROUND,
                hint="retry_by_runtime",
            )
        elif listed in _FOLDER_SIZE_LIMITS:
            self._run.skip(
                "messages",
                "folder_size_limit",
                f"All Mail shows exactly {listed:,} messages, so older ones may be hidden, and "
                "nothing is removed. In Gmail's IMAP settings, choose not to limit folder sizes.",
                ground=GROUND,
            )
        else:
            return True
        return False


def _all_mail(folders: list[Folder]) -> Folder:
    for folder in folders:
        if folder.role == "all_mail":
            return folder
    raise Failure(
        "all_mail_hidden",
        "All Mail is hidden from IMAP, and no other folder has every message. In Gmail's "
        'Settings > Labels, tick "Show in IMAP" for All Mail, then sync again.',
    )


def _batches(uids: list[int], size: int) -> Iterator[list[int]]:
    return (uids[start : start + size] for start in range(0, len(uids), size))
