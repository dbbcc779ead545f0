"""A connection's years, as the owner is shown them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import msgspec

from pdpp_pipeline.home.names import TRACE
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import open_gaps
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.ledger.years import (
    EARLIER,
    Year,
    is_past_grace_period,
    period_of,
    stored_years,
    year_start,
)

Status = Literal["open", "frozen"]
_FIRST_LIKELY_YEAR = 1970  # Empty years are not listed back to a stray date in the year 1.


class YearEntry(msgspec.Struct, omit_defaults=True):
    year: int
    status: Status
    rows: int
    streams: dict[str, int]
    evidence: list[str]  # The runs in a row that covered it and agreed.
    why: str
    earlier_years: Status | None = None


class YearList(msgspec.Struct):
    years: list[YearEntry]
    rows_with_no_time: int


class StreamYear(msgspec.Struct):
    year: int
    status: Status | Literal["missing"]  # Missing: it has no rows, and is not known to be empty.
    rows: int
    why: str
    evidence: str | None = None  # The runs that froze it.


def list_years(connection: Connection, now: datetime) -> YearList:
    tables = Tables(connection.home.lake / connection.name)
    rows: dict[int, Counter[str]] = {}
    for name in connection.manifest.streams:
        for file in tables.live(name).files:
            rows.setdefault(file.year or 0, Counter())[name] += file.rows
    with open_ledger(connection.home, connection.name) as ledger:
        known = stored_years(ledger)
    held = {year for year in (*rows, *known) if year}
    first = min([now.year, *(year for year in held if year >= _FIRST_LIKELY_YEAR)])
    entries = []
    for year in sorted({*held, *range(first, now.year + 1)}):
        entry, streams = known.get(year, Year(year)), rows.get(year, Counter())
        why = _why(entry, connection.settings.freeze_years, now, year)
        entries.append(
            YearEntry(year, _status(entry), streams.total(), dict(streams), entry.witnesses, why)
        )
    if EARLIER in known:
        entries[0].earlier_years = _status(known[EARLIER])
    return YearList(entries, rows.get(0, Counter()).total())


class StreamYears:
    """Each stream's years, from the ledger at one moment."""

    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection, self._now, self._reads_files = connection, now, reads_files(connection)
        with open_ledger(connection.home, connection.name) as ledger:
            self._known, self._gaps = stored_years(ledger), open_gaps(ledger)
            self._status, self._facts = status_of(ledger), stream_facts(ledger)
        held = [y for f in self._facts.values() for y, a in f.by_year.items() if y and a.received]
        self._first_held = min(held, default=now.year)

    def describe(self, stream: str, year: int, rows: int) -> StreamYear:
        entry = next((e for e in self._known.values() if e.spans(year)), Year(year))
        if not rows and (doubt := self._doubt(stream, year, entry.is_frozen)):
            return StreamYear(year, "missing", 0, doubt)
        empty = "the files have no rows for it" if self._reads_files else "it is empty"
        why, outlook = [] if rows else [empty], _why(entry, True, self._now, year)
        if entry.is_frozen:
            return StreamYear(year, "frozen", rows, "; ".join([*why, "two runs agreed"]), outlook)
        why += [outlook] if self._connection.settings.freeze_years else []
        return StreamYear(year, "open", rows, "; ".join(why))

    def _doubt(self, stream: str, year: int, is_frozen: bool) -> str | None:
        """Why a year with no rows is not known to be empty."""
        settings, period = self._connection.settings, period_of(year, year)
        related = {None, stream, *self._connection.manifest.streams[stream].parents}
        for stored in self._gaps:
            gap = stored.gap
            is_accepted = settings.acceptance("no_open_gaps", gap.stream, id=stored.id)
            if gap.time_range is None:
                is_touched = gap.stream in related and not is_accepted
            else:  # All streams come from the same files.
                is_related = gap.stream in related or self._reads_files
                is_touched = is_related and gap.time_range.overlaps(period)
            if is_touched:
                kind, place = "accepted" if is_accepted else "open", gap.stream or TRACE
                return f"an {kind} gap ({gap.reason}): see the check no_open_gaps of {place}"
        if is_frozen:
            return None
        if stream in self._facts and self._facts[stream].lost:
            return "records were rejected, and some may be of this year"
        if self._reads_files and year < self._first_held:
            return "no file goes back that far"
        since = year_start(year)
        if settings.since and settings.since.year == year:
            since = f"{settings.since.isoformat()}T00:00:00Z"
        needed = TimeRange(since, since if year == self._now.year else period.until)
        if any(covered.contains(needed) for covered in self._status.covered_periods(stream)):
            return None
        return "no run has collected all of it"


def consecutive(years: Iterable[int]) -> list[range]:
    spans: list[range] = []
    for year in sorted(set(years)):
        first = spans.pop().start if spans and spans[-1].stop == year else year
        spans.append(range(first, year + 1))
    return spans


def describe_years(years: Iterable[int]) -> str:
    """Such as "2015 to 2018, 2021"."""
    spans = consecutive(years)
    return ", ".join(f"{s[0]} to {s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)


def _status(entry: Year) -> Status:
    return "frozen" if entry.is_frozen else "open"


def _why(entry: Year, freezes: bool, now: datetime, year: int) -> str:
    if entry.is_frozen:
        return f"{' and '.join(entry.witnesses)} agreed"
    if not freezes:
        return "freeze_years is off"
    if not is_past_grace_period(year, now):
        return "it ended under 60 days ago" if year < now.year else "it has not ended"
    changed = f"it changed in {entry.change.run_id}; " if entry.change else ""
    needed = "one more clean run" if entry.witnesses else "two clean runs in a row"
    return f"{changed}it needs {needed}"
