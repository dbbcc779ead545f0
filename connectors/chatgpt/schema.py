"""The connector's own tables in the index, and the way there from the first release's."""

import msgspec

from ..kit import Index
from ..kit.packs import packed_row

VERSION = 2
PAGE_BYTES = 1024
_SINCE_1 = """
-- Each conversation and share, with the stamp of the newest export or live list that held it.
CREATE TABLE sightings (
    stream TEXT, id TEXT, account TEXT, stamp TEXT NOT NULL,
    absent INTEGER NOT NULL DEFAULT 0, settled INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (stream, id));
-- The newest of those, for each account, that held all of a stream.
CREATE TABLE snapshots (
    stream TEXT, account TEXT, stamp TEXT NOT NULL, PRIMARY KEY (stream, account));
-- Each source as last read, and the latest change in what could be read of it.
CREATE TABLE sources (
    name TEXT PRIMARY KEY, account TEXT, newest TEXT NOT NULL, intact INTEGER NOT NULL);
"""
_SINCE_2 = """
-- The rank of each chat's newest version. It outlives the chat's row, which the owner may forget.
CREATE TABLE chats (id TEXT PRIMARY KEY, rank TEXT NOT NULL) WITHOUT ROWID;
-- Each chat that was read live: a hash of what the list said of it then, and its faults as JSON.
CREATE TABLE read_live (
    id TEXT PRIMARY KEY, listed_as TEXT NOT NULL, faults BLOB NOT NULL) WITHOUT ROWID
"""
SCHEMA = _SINCE_1 + _SINCE_2


def migrate(index: Index) -> None:
    """Format 1 has a row for each message. They keep their generations, so none is sent again."""
    db = index.db
    for statement in _SINCE_2.split(";"):  # `executescript` would commit.
        db.execute(statement)
    ranks = {
        msgspec.json.decode(key): rank
        for key, rank in db.execute("SELECT key, rank FROM kit_rows WHERE stream = 'conversations'")
    }
    query = "SELECT family, max(rank) FROM kit_rows WHERE stream = 'messages' GROUP BY family"
    for chat, newest in (dict(db.execute(query)) | ranks).items():
        stored = db.execute(
            "SELECT key, data, rank, generation, deleted FROM kit_rows"
            " WHERE stream = 'messages' AND family = ? ORDER BY rowid",
            (chat,),
        ).fetchall()
        rows = []
        for key, data, rank, generation, _ in stored:
            own_rank = rank if rank < newest else ""
            rows.append(packed_row(msgspec.json.decode(key), msgspec.json.decode(data), own_rank))
            rows[-1].generation = generation
        index.packs.store("messages", chat, rows, deleted=any(row[-1] for row in stored))
        db.execute("INSERT INTO chats VALUES (?, ?)", (chat, newest))
    db.execute("UPDATE kit_rows SET rank = '' WHERE stream = 'conversations'")
    for table in ("kit_rows", "kit_totals"):
        db.execute(f"DELETE FROM {table} WHERE stream = 'messages'")
