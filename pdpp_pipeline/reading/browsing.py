"""Questions put to the timeline's index: pages of events, and how many each period has."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.joins.conversations import MESSAGE
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.event_index import EVERYONE, open_index
from pdpp_pipeline.reading.threads import mrkdwn
from pdpp_pipeline.reading.timeline import Event, Span, owners_zone

Counts = dict[str, dict[str, int]]  # By period, then by connection.
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_LAST = 2**63 - 1
_CURSOR = re.compile(r"(-?\d{1,18})_(\d{1,19})")
_TEXTS = tuple(Event.__dataclass_fields__)[2:]  # All but the time and `all_day`.
_AROUND_A_THREAD = timedelta(days=31)  # For its rows that are no events, such as tool steps.


@dataclass(frozen=True)
class EventPage:
    events: list[Event]
    next_cursor: str | None


@dataclass(frozen=True)
class Browser:
    index: sqlite3.Connection
    zone: ZoneInfo
    in_mrkdwn: set[str]  # The connections whose texts have that markup.

    def events(
        self,
        span: Span,
        limit: int,
        *,
        person: str | None = None,
        connection: str | None = None,
        newest_first: bool = False,
        cursor: str | None = None,
    ) -> EventPage:
        """With `person`, those that they wrote or were sent."""
        since, until = ((bound - _EPOCH) // _MICROSECOND if bound else None for bound in span)
        low = (-_LAST if since is None else since, -1)
        high = (_LAST if until is None else until, -1)
        if cursor:
            place = _place(cursor)
            low, high = (low, min(high, place)) if newest_first else (max(low, place), high)
        direction = "DESC" if newest_first else "ASC"
        places = f"""
            SELECT at, id FROM {"involved" if person else "events"}
            WHERE {"person_id = ?6" if person else "?6 IS NULL"}
                AND (at, id) > (?1, ?2) AND (at, id) < (?3, ?4) AND coalesce(connection = ?5, true)
            ORDER BY at {direction}, id {direction} LIMIT {limit + 1}"""
        query = f"""
            SELECT at, id, all_day, {", ".join(_TEXTS)} FROM ({places})
            JOIN events USING (at, id) ORDER BY at {direction}, id {direction}"""
        rows = self.index.execute(query, [*low, *high, connection, person]).fetchall()
        events = list(map(self._event, rows[:limit]))
        return EventPage(events, "{}_{}".format(*rows[limit - 1]) if len(rows) > limit else None)

    def counts(
        self, unit: Literal["day", "month"], within: str = "", person: str | None = None
    ) -> Counts:
        """`within` is a year or a month. A person's are by month only."""
        query = """SELECT period, connection, events FROM counts
            WHERE person_id = ?1 AND unit = ?2 AND period BETWEEN ?3 AND ?3 || '~' ORDER BY 1"""
        found: Counts = defaultdict(dict)
        for period, name, events in self.index.execute(query, [person or EVERYONE, unit, within]):
            found[period][name] = events
        return dict(found)

    def years_of_thread(self, connection: str, stream: str, key: str) -> range | None:
        """Those in which the thread of this event can have rows. None if it is no event."""
        if (event := self.event(connection, stream, key)) is None:
            return None
        query = "SELECT min(at), max(at) FROM events WHERE thread = ? AND connection = ?"
        bounds = self.index.execute(query, [event.thread, connection]).fetchone()
        since, until = (event.occurred_at if at is None else self._moment(at) for at in bounds)
        return range((since - _AROUND_A_THREAD).year, (until + _AROUND_A_THREAD).year + 1)

    def event(self, connection: str, stream: str, key: str) -> Event | None:
        where = "key = ? AND +connection = ? AND stream = ?"
        return self._first(where, [key, connection, stream])

    def first_of_thread(self, connection: str, thread: str) -> Event | None:
        return self._first("thread = ? AND connection = ? ORDER BY at", [thread, connection])

    def readable(self, connection: str, snippet: str) -> str:
        """With names in place of ids."""
        if connection not in self.in_mrkdwn:
            return snippet
        query = "SELECT '@' || id, name FROM accounts WHERE id = ?"
        found = (self.index.execute(query, [each[1:]]) for each in mrkdwn.mentions_in(snippet))
        return mrkdwn.to_line(snippet, dict(chain.from_iterable(found)))

    def _first(self, where: str, values: list[str]) -> Event | None:
        query = f"SELECT at, id, all_day, {', '.join(_TEXTS)} FROM events WHERE {where} LIMIT 1"
        row = self.index.execute(query, values).fetchone()
        return self._event(row) if row else None

    def _event(self, row: tuple[Any, ...]) -> Event:
        at, _, all_day, *rest = row
        texts = dict(zip(_TEXTS, rest, strict=True))
        texts["snippet"] = self.readable(texts["connection"], texts["snippet"] or "")
        return Event(occurred_at=self._moment(at), all_day=bool(all_day), **texts)

    def _moment(self, microseconds: int) -> datetime:
        return (_EPOCH + microseconds * _MICROSECOND).astimezone(self.zone)


@contextmanager
def browsing(joined: Joined) -> Iterator[Browser]:
    zone = owners_zone(joined)
    in_mrkdwn = {
        source.stream.connection.name
        for source in joined.sources
        if source.meaning == MESSAGE and source.declared.get("format") == {"value": "mrkdwn"}
    }
    with open_index(joined, zone) as index:
        yield Browser(index, zone, in_mrkdwn)


def _place(cursor: str) -> tuple[int, int]:
    if not (match := _CURSOR.fullmatch(cursor)) or int(match[2]) > _LAST:
        raise UsageError("The address names no place in the list. Start again from its top.")
    return int(match[1]), int(match[2])
