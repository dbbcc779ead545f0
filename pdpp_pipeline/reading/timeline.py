"""A span of the timeline, in the owner's time zone, with what it lacks."""

import calendar
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import sql_text
from pdpp_pipeline.home.settings.adding import local_timezone
from pdpp_pipeline.joins.gaps import OpenGap
from pdpp_pipeline.joins.people.corrections import find_person
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.pages import checked_limit

_PERIOD = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?")
_EPOCH = datetime.fromtimestamp(0, UTC)
Span = tuple[datetime | None, datetime | None]  # The end is exclusive.


@dataclass(frozen=True, kw_only=True)
class Event:
    occurred_at: datetime  # In the owner's zone.
    all_day: bool  # The source gives only the date.
    connection: str
    stream: str
    key: str
    kind: str
    person_id: str | None
    person: str | None
    thread: str | None
    title: str | None
    snippet: str | None


@dataclass(frozen=True, kw_only=True)
class Timeline:
    data: list[Event]  # The oldest first.
    has_more: bool  # Earlier events are left out.
    gaps: list[OpenGap]
    problems: list[str]


def owners_zone(joined: Joined, name: str | None = None) -> ZoneInfo:
    """The zone of most connections, since each was added in the owner's."""
    zones = [connection.settings.timezone for connection in joined.connections.values()]
    name = name or max(zones, key=zones.count, default=None) or local_timezone()
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"{name!r} is no time zone. Use a name like Europe/Berlin.") from None


def span_of(first: str | date | None, last: str | date | None, zone: ZoneInfo) -> Span:
    """From the start of one year, month or day to the end of another."""
    since = None if first is None else datetime.combine(_days(first, zone)[0], time(), zone)
    until = None if last is None else datetime.combine(_days(last, zone)[1], time(), zone)
    if since and until and since >= until:
        raise UsageError(f"{first} is after {last}. Give the earlier one first.")
    return since, until


def _days(period: str | date, zone: ZoneInfo) -> tuple[date, date]:
    """Its first day, and the day after its last."""
    today = datetime.now(zone).date()
    text = str({"today": today, "yesterday": today - timedelta(1)}.get(str(period), period))
    try:
        if not (match := _PERIOD.fullmatch(text)) or int(match[1]) < 2:
            raise ValueError
        year, month, day = (int(part) if part else None for part in match.groups())
        first = date(year or 0, 1 if month is None else month, 1 if day is None else day)
        last = date(first.year, month or 12, day or calendar.monthrange(first.year, month or 12)[1])
        return first, last + timedelta(1)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is no day, month or year. Write it like 2025-03-14, 2025-03 or 2025."
        ) from None


def read_timeline(
    joined: Joined,
    span: Span,
    zone: ZoneInfo,
    person: str | None = None,
    kinds: Iterable[str] = (),
    limit: int = 200,
) -> Timeline:
    """The latest `limit` events of the span. With `person`, those they wrote or were sent."""
    limit, kinds = checked_limit(limit), list(kinds)
    tables = ["timeline", "people", *(["participants", "identities"] if person else [])]
    with joined.open(*tables) as database:
        bounds = zip((">=", "<"), span, strict=True)
        conditions = [f"occurred_at {op} '{at}'::TIMESTAMPTZ" for op, at in bounds if at]
        conditions += [f"kind IN ({', '.join(map(sql_text, kinds))})"] * bool(kinds)
        latest = f"ORDER BY occurred_at DESC, connection, stream, key LIMIT {limit + 1}"
        rows = f"FROM timeline WHERE {' AND '.join(conditions) or 'true'} {latest}"
        if person:
            # The few events are chosen first, so that no other event's text is read.
            conditions.append(f"person_id = {sql_text(find_person(database, person).id)}")
            database.execute(f"""
                CREATE TABLE theirs AS SELECT DISTINCT occurred_at, connection, stream, key
                FROM participants WHERE {" AND ".join(conditions)} {latest}""")
            rows = "FROM timeline SEMI JOIN theirs USING (occurred_at, connection, stream, key)"
        found = database.sql(f"""
            SELECT epoch_us(occurred_at), all_day, connection, stream, key, kind, person_id,
                people.name, thread, title, snippet
            FROM ({rows}) LEFT JOIN people ON id = person_id {latest}""").fetchall()
    names = list(Event.__dataclass_fields__)[1:]
    events = [
        Event(
            occurred_at=(_EPOCH + timedelta(microseconds=at)).astimezone(zone),
            **dict(zip(names, rest, strict=True)),
        )
        for at, *rest in reversed(found[:limit])
    ]
    gaps = joined.gaps(["participants" if person else "timeline"], *span)
    return Timeline(data=events, has_more=len(found) > limit, gaps=gaps, problems=joined.problems)
