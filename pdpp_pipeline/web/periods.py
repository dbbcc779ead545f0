"""Years, months and days, written 2025, 2025-03 and 2025-03-14."""

import calendar
from datetime import date, timedelta

from pdpp_pipeline.joins.gaps import OpenGap
from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.reading.timeline import Span

YEAR, MONTH, DAY = 4, 7, 10  # Their lengths.


def first_day(period: str) -> date:
    return date.fromisoformat(f"{period}-01-01"[:DAY])


def spanning(span: Span) -> str:
    """The usual spelling of what `span_of` made of one period."""
    since, until = span
    assert since and until
    days = (until.date() - since.date()).days
    return str(since.date())[: DAY if days == 1 else MONTH if days <= 31 else YEAR]


def title_of(period: str, short: bool = False) -> str:
    day = first_day(period)
    month = f"{day:%b} {day.year}" if short else f"{day:%B} {day.year}"
    titles = {YEAR: period, MONTH: month, DAY: f"{'' if short else f'{day:%A} '}{day.day} {month}"}
    return titles[len(period)]


def shifted(period: str, steps: int) -> str:
    day = first_day(period)
    if len(period) == DAY:
        return str(day + timedelta(steps))
    months = day.year * 12 + day.month - 1 + steps * (12 if len(period) == YEAR else 1)
    return f"{months // 12:04}-{months % 12 + 1:02}"[: len(period)]


def between(first: str, last: str) -> list[str]:
    periods = [first]
    while periods[-1] < last:
        periods.append(shifted(periods[-1], 1))
    return periods


def parts_of(period: str) -> list[str]:
    """A year's months, or a month's days."""
    day = first_day(period)
    count = 12 if len(period) == YEAR else calendar.monthrange(day.year, day.month)[1]
    return [f"{period}-{number:02}" for number in range(1, count + 1)]


def days_of(gap: OpenGap) -> tuple[str, str] | None:
    """Its first and last day, as its sentence gives them. None if it could be at any time."""
    since, until = TimeRange(gap.since, gap.until).bounds
    if not (since or until):
        return None
    last = (until - timedelta(microseconds=1)).date() if until else date.max
    return str(since.date() if since else date.min), str(last)


def touches(gap: OpenGap, period: str) -> bool:
    days, length = days_of(gap), len(period)
    return days is not None and days[0][:length] <= period <= days[1][:length]
