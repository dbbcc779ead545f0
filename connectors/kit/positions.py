"""How far an API has been read into the index, and whose account that was.

The index holds the rows, so a position is committed with them and needs no run to land.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from .errors import Failure
from .http import Api
from .index import Index
from .wire import Json, encode

_SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_positions (
    account_id TEXT PRIMARY KEY, version TEXT NOT NULL, positions BLOB NOT NULL)
"""


@contextmanager
def open_positions(index: Index, api: Api, *, valid_for: str = "") -> Iterator[Json]:
    """A dict to change in place, each entry after the rows that it vouches for are put.

    It is stored however the block ends, for the next commit. It starts empty on `--full`, and
    when the manifest's version or `valid_for` has changed.
    """
    run, version = index.run, f"{index.run.manifest['version']} {valid_for}"
    index.db.execute(_SCHEMA)
    stored = index.db.execute("SELECT account_id, version, positions FROM kit_positions").fetchone()
    if stored and stored[0] != api.account_id:
        raise Failure(
            "account_changed",
            f"The token belongs to another {run.manifest['display_name']} account than this "
            "connection's data. Give the first account's token, or `pdpp add` a new connection.",
            "refresh_credentials",
        )
    afresh = any(run.streams[name].whole and not landed for name, landed in index.landed.items())
    own = msgspec.json.decode(stored[2]) if stored and stored[1] == version and not afresh else {}
    positions = api.starting_point(own)
    # Changes replayed from another point may leave holes, so the next sync reads everything.
    trusted = not positions or positions == own
    try:
        yield positions
    finally:
        index.db.execute(
            "INSERT OR REPLACE INTO kit_positions VALUES (?, ?, ?)",
            (api.account_id, version, encode(positions if trusted else {})),
        )
