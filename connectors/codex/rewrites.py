"""Read a rollout again without losing the rows of lines that a rewrite dropped.

Keys count lines, so the rows are made anew. `codex migrate-rollouts` drops rolled-back turns; their
rows are stored beside the new ones, with `:dropped` after a key that a line could take.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter

from ..kit import Json, encode
from ..kit.log_rows import LogRows
from ..kit.logs import Log
from .calls import separated_log

# An old row is still there if a new one agrees in one of these ways: whole, restamped, or edited.
_MATCHES = {
    "messages": (("role", "content", "timestamp"), ("role", "content"), ("role", "timestamp")),
    "function_calls": (
        ("call_id", "name", "arguments", "timestamp"),
        ("call_id", "name", "arguments"),
        ("call_id", "timestamp"),
    ),
}
_DROPPED = ":dropped"


@contextmanager
def keeping_dropped_rows(rows: LogRows, log: Log, session: str) -> Iterator[None]:
    """Wraps the reading of a rollout."""
    dropped_log = f"{log.id} dropped"
    before: dict[str, list[Json]] = {}
    if log.restarted:
        rows.remove("function_calls", session, separated_log(log.id))
        for stream in _MATCHES:
            if log.rewritten:
                before[stream] = rows.given(stream, session, log.id)
                before[stream] += rows.given(stream, session, dropped_log)
                rows.remove(stream, session, dropped_log)
            rows.remove(stream, session, log.id)
    yield
    for stream, old in before.items():
        new = rows.given(stream, session, log.id)
        taken = {row["id"] for row in new}
        kept = []
        for row in _unmatched(old, new, _MATCHES[stream])[::-1]:  # Earlier drops keep their keys.
            key = row["id"]
            while key in taken or (key.startswith(f"{log.id}:") and not key.endswith(_DROPPED)):
                key += _DROPPED
            taken.add(key)
            kept.append((encode(key), encode(row | {"id": key})))
        rows.add(stream, session, dropped_log, kept[::-1])


def _unmatched(old: list[Json], new: list[Json], ways: tuple[tuple[str, ...], ...]) -> list[Json]:
    for fields in ways:
        values = itemgetter(*fields)
        needs_time = "timestamp" in fields
        old, new = _without(old, new, values, needs_time), _without(new, old, values, needs_time)
    return old


def _without(
    rows: list[Json], others: list[Json], values: Callable[[Json], object], needs_time: bool
) -> list[Json]:
    """The rows that are left when each of `others` takes one with the same values."""
    available = Counter(values(row) for row in others if row["timestamp"] or not needs_time)
    left = []
    for row in rows:
        available[values(row)] -= 1
        if available[values(row)] < 0:
            left.append(row)
    return left
