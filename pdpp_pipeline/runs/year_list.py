"""A connection's years, as the owner is shown them."""

from collections import Counter
from datetime import datetime
from typing import Literal

import msgspec

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.years import EARLIER, Year, is_past_grace_period, stored_years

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
        why = _why(entry, connection.settings.freeze_years, now)
        entries.append(
            YearEntry(year, _status(entry), streams.total(), dict(streams), entry.witnesses, why)
        )
    if EARLIER in known:
        entries[0].earlier_years = _status(known[EARLIER])
    return YearList(entries, rows.get(0, Counter()).total())


def _status(entry: Year) -> Status:
    return "frozen" if entry.is_frozen else "open"


def _why(entry: Year, freezes: bool, now: datetime) -> str:
    if entry.is_frozen:
        return f"{' and '.join(entry.witnesses)} agreed"
    if not freezes:
        return "freeze_years is off"
    if not is_past_grace_period(entry.year, now):
        return "it ended under 60 days ago" if entry.year < now.year else "it has not ended"
    changed = f"it changed in {entry.change.run_id}; " if entry.change else ""
    needed = "one more clean run" if entry.witnesses else "two clean runs in a row"
    return f"{changed}it needs {needed}"
