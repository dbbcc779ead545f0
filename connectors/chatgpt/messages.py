"""Each chat's messages, as one pack in the index.

A message that only an older version of the chat has is kept, beside the current branch. It has that
version's rank. The messages of the newest version have none, so that its rank can rise without
a new pack.
"""

from ..kit import Index, Json
from ..kit.packs import PackedRow, packed_row

_STREAM = "messages"
_SET_CHAT = "INSERT OR REPLACE INTO chats VALUES (?, ?)"


class Messages:
    def __init__(self, index: Index) -> None:
        self._db, self._packs = index.db, index.packs

    def rank_of(self, chat: str) -> str | None:
        """That of its newest version."""
        found = self._db.execute("SELECT rank FROM chats WHERE id = ?", (chat,)).fetchone()
        return str(found[0]) if found else None

    def add(
        self, chat: str, messages: list[Json] | None, rank: str, stored_rank: str | None
    ) -> None:
        """With None, the newest version is only given that rank."""
        if messages is not None:
            rows = [packed_row([chat, message["id"]], message) for message in messages]
            if stored_rank is not None:
                rows = _merged(self._packs.get(_STREAM, chat), stored_rank, rows, rank)
            self._packs.put(_STREAM, chat, rows)
        self._db.execute(_SET_CHAT, (chat, max(rank, stored_rank or "")))

    def set_deleted(self, chat: str, deleted: bool) -> None:
        self._packs.set_deleted(_STREAM, chat, deleted)


def _merged(
    stored: list[PackedRow], stored_rank: str, new: list[PackedRow], rank: str
) -> list[PackedRow]:
    best: dict[str, tuple[str, PackedRow]] = {}
    for rows, of_version in (stored, stored_rank), (new, rank):
        for row in rows:
            key, of_row = row.key[1], row.rank or of_version
            if key not in best or of_row >= best[key][0]:
                best[key] = of_row, row
    return [
        packed_row(row.key, row.data)
        if of_row == max(rank, stored_rank)
        else packed_row(row.key, row.data | {"on_current_branch": False}, of_row)
        for of_row, row in best.values()
    ]
