"""Pages of records, and of changes since a token."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pdpp_pipeline.errors import BusyError, UsageError
from pdpp_pipeline.reading.filters import condition_of
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.snapshot import DELETES, Snapshot
from pdpp_pipeline.reading.tokens import Bookmark, Expired, decode, digest
from pdpp_pipeline.runs.pending import run_marker
from pdpp_pipeline.store.inventory import forget_marker
from pdpp_pipeline.store.traces.store import sequence_of

_MOST_ROWS = 2**31


@dataclass(frozen=True, kw_only=True)
class Page:
    data: list[dict[str, Any]]
    next_cursor: str | None


@dataclass(frozen=True, kw_only=True)
class Change:
    op: Literal["upsert", "delete"]
    key: str
    record: dict[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class Changes:
    data: list[Change]
    next_token: str
    has_more: bool


def read_records(
    stream: StoredStream, filters: Iterable[str], limit: int, cursor: str | None
) -> Page:
    filters, snapshot = sorted(filters), Snapshot(stream)
    condition = condition_of(snapshot.layout, filters)
    request = digest("records", str(stream), list(map(ascii, filters)))
    history, order = _history(snapshot), digest(snapshot.layout.time_field)
    until, after = snapshot.live.last_landed, None
    if cursor is not None:
        mark = decode(cursor, "cursor", request)
        if (mark.history, mark.order) != (history, order) or mark.until > until:
            raise Expired(
                f"The cursor has expired: {stream} was made anew, or its key or time field changed."
                " Start again without it."
            )
        until, after = mark.until, mark.after
    rows, has_more = snapshot.page(0, until, after, checked_limit(limit), condition)
    cursor = Bookmark(request, history, 0, until, rows[-1][0], order).encode() if has_more else None
    return Page(data=[row for _, row in rows], next_cursor=cursor)


def read_changes(stream: StoredStream, token: str | None, limit: int) -> Changes:
    """The net change of each key. Without a token, since the beginning."""
    home, name = stream.connection.home, stream.connection.name
    forgotten = stream.times_forgotten()
    if forget_marker(home, name).exists():
        raise BusyError(f"A `pdpp forget` on {name} is unfinished. Let it end, or run it again.")
    last_delete = _last_committed_delete(stream)
    snapshot = Snapshot(stream)
    request, order = digest("changes", str(stream)), digest(snapshot.layout.time_field)
    history = digest(_history(snapshot), forgotten)
    since, until, after = 0, max(snapshot.live.last_landed, last_delete), None
    mark = None if token is None else decode(token, "token", request)
    if mark and mark.until:  # One from before the first run has seen nothing that could change.
        if mark.history != history or mark.until > until or (mark.after and mark.order != order):
            raise Expired(
                f"The token has expired: records of {stream} were forgotten, which leaves no"
                " tombstone, or it was made anew, or its key changed. Drop your copy, and start"
                " again without a token."
            )
        since, until = (mark.since, mark.until) if mark.after else (mark.until, until)
        after = mark.after
    limit = checked_limit(limit)
    rows, has_more = (
        snapshot.page(since, until, after, limit, with_deletes=True)
        if since < until
        else ([], False)
    )
    data = [
        Change(op="delete", key=row["_key"], record=None)
        if year == DELETES
        else Change(op="upsert", key=row["_key"], record=row)
        for (year, _, _), row in rows
    ]
    following = (
        Bookmark(request, history, since, until, rows[-1][0], order)
        if has_more
        else Bookmark(request, history, until, until)
    )
    return Changes(data=data, next_token=following.encode(), has_more=has_more)


def checked_limit(limit: int) -> int:
    if limit < 1:
        raise UsageError(f"The limit is {limit}. Ask for at least 1.")
    return min(limit, _MOST_ROWS)


def _history(snapshot: Snapshot) -> str:
    layout = snapshot.layout
    return digest(snapshot.stream.first_run(), layout.primary_key, layout.append_only)


def _last_committed_delete(stream: StoredStream) -> int:
    """A run may leave only tombstones. One that is still landing may have rows to come."""
    sequence = stream.tables.side(stream.name, "tombstones").last_landed
    with suppress(FileNotFoundError):
        landing = run_marker(stream.connection.home, stream.connection.name).read_text()
        return min(sequence, sequence_of(landing) - 1)
    return sequence
