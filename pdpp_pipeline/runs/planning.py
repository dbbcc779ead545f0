"""What a run asks for: as little as is safe."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.messages import Scope, Start, StreamScope, TimeRange
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.status import standing_of
from pdpp_pipeline.store.ledger.years import (
    EARLIER,
    SETTLING_TIME,
    Year,
    is_frozen,
    period_of,
    stored_years,
)


def wanted_streams(connection: Connection) -> list[str]:
    forgotten = Forgotten.of(connection.home, connection.name).streams
    return [name for name in connection.streams if name not in forgotten]


def plan_start(
    connection: Connection, ledger: Ledger, request: RunRequest, run_id: str, now: datetime
) -> Start | None:
    """None when there is nothing to collect."""
    declared = connection.manifest.streams
    names = [
        n for n in wanted_streams(connection) if request.streams is None or n in request.streams
    ]
    freezes = connection.settings.freeze_years and not reads_files(connection)
    freezes &= any(declared[name].consent_time_field for name in names) and not request.deliveries
    period = _configured_period(connection)
    if request.years is not None:
        years = _years_to_backfill(ledger, request)
        if not years:
            return None
        period = period_of(min(years), max(years))
        names = _timed_with_their_checkpoints(connection, names)
    elif freezes and not request.full:
        period = _open_period(stored_years(ledger), period, now)
    if not names:
        return None
    state = None
    if not (request.full or request.years or freezes):
        # Real connectors may keep one stream's cursor under another's name, so all are sent.
        values = {stream: cursor.value for stream, cursor in stored_cursors(ledger).items()}
        state = {stream: value for stream, value in values.items() if value is not None} or None
    scopes = [
        StreamScope(name, time_range=period if declared[name].consent_time_field else None)
        for name in names
    ]
    return Start(run_id, Scope(scopes), "incremental" if state else "full_refresh", state)


def _configured_period(connection: Connection) -> TimeRange | None:
    since = connection.settings.since
    return TimeRange(since=f"{since.isoformat()}T00:00:00Z") if since else None


def _open_period(
    known: Mapping[int, Year], configured: TimeRange | None, now: datetime
) -> TimeRange | None:
    """From the first year that is not frozen, and at least from 60 days before this one."""
    earliest = configured.bounds[0] if configured else None
    earlier = known.get(EARLIER)
    if earlier is None or earlier.until_year is None or not earlier.is_frozen:
        return configured
    first = earlier.until_year
    starts = [
        datetime(y, 1, 1, tzinfo=UTC) for y in range(first, now.year) if not is_frozen(known, y)
    ]
    since = min([*starts, datetime(now.year, 1, 1, tzinfo=UTC) - SETTLING_TIME])
    return TimeRange(since=format_instant(max(since, earliest) if earliest else since))


def _years_to_backfill(ledger: Ledger, request: RunRequest) -> list[int]:
    assert request.years is not None
    first, last = request.years
    known, done = stored_years(ledger), standing_of(ledger).backfilled
    return [
        year
        for year in range(first, last + 1)
        if year not in done and (request.refetch_frozen or not is_frozen(known, year))
    ]


def _timed_with_their_checkpoints(connection: Connection, names: list[str]) -> list[str]:
    """A stream with no time has no years, but one that timed streams hang from must come along."""
    declared = connection.manifest.streams
    needed = {name for name in names if declared[name].consent_time_field}
    for _ in names:
        needed |= {parent for name in needed for parent in declared[name].parents}
    return [name for name in names if name in needed]
