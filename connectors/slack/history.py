"""How far slackdump fetched the history of each channel, by the runs and pages of its archive."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from ..kit import parse_instant

Query = Callable[[str], Iterable[Any]]

# Chunks of type 0 are pages of history. One of type 5 describes a channel that is about to be read.
_FETCHES = """
SELECT CHANNEL_ID, SESSION_ID, MODE = 'resume', FINISHED, SESSION.CREATED_AT,
       max(TYPE_ID = 0), max(TYPE_ID = 0 AND FINAL), max(CHUNK.ID)
FROM CHUNK JOIN SESSION ON SESSION.ID = SESSION_ID
WHERE TYPE_ID IN (0, 5) AND CHANNEL_ID != '' GROUP BY SESSION_ID, CHANNEL_ID ORDER BY SESSION_ID
"""
_NOT_FETCHED_AGAIN = """
WITH pages AS (
    SELECT ID, CHANNEL_ID, SESSION_ID,
           SESSION_ID = max(SESSION_ID) OVER (PARTITION BY CHANNEL_ID) AS is_latest
    FROM CHUNK WHERE TYPE_ID = 0),
latest AS (
    SELECT pages.CHANNEL_ID, min(pages.ID) AS first_page, min(TS) AS oldest
    FROM pages LEFT JOIN MESSAGE ON CHUNK_ID = pages.ID WHERE is_latest GROUP BY 1),
messages AS (SELECT CHANNEL_ID, TS, max(CHUNK_ID) AS chunk FROM MESSAGE GROUP BY 1, 2)
SELECT CHANNEL_ID, count(*) FROM messages JOIN latest USING (CHANNEL_ID)
WHERE chunk < first_page AND (oldest IS NULL OR TS < oldest) GROUP BY 1
"""


@dataclass
class History:
    begun: bool = False  # Whether any page was fetched.
    has_hole: bool = False  # Pages come newest first, and a resume starts from the newest.
    whole_at: datetime | None = None  # When it was last fetched from end to end.
    resumed: bool = False  # Whether a resume came after that.


def histories(query: Query) -> dict[str, History]:
    chunks = list(query("SELECT ID, SESSION_ID FROM CHUNK ORDER BY ID"))
    # `slackdump tools dedupe` deletes pages whose rows all come again, a FINAL one too. That
    # shows as a hole in the ids. For each run, this is the chunk before its last hole.
    last_hole = {
        session: chunk
        for (chunk, session), (following, _) in pairwise(chunks)
        if following > chunk + 1
    }
    found: dict[str, History] = {}
    for channel_id, session, resume, finished, at, paged, final, last in query(_FETCHES):
        history = found.setdefault(channel_id, History())
        ended = final or (finished and last <= last_hole.get(session, 0))
        if not paged and not ended:
            continue
        history.resumed = bool(resume and history.begun)
        history.begun = True
        if not ended:
            history.has_hole = True
        elif not history.resumed:
            history.has_hole, history.whole_at = False, parse_instant(at)
    return found


def not_fetched_again(query: Query, channels: dict[str, History]) -> dict[str, int]:
    """For each channel, how many of its messages are older than its last resume looked."""
    resumed = {channel_id for channel_id, history in channels.items() if history.resumed}
    counts = query(_NOT_FETCHED_AGAIN) if resumed else ()
    return {channel_id: count for channel_id, count in counts if channel_id in resumed}
