"""What a run asks for: as little as is safe."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.messages import Scope, Start, StreamScope, TimeRange
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.runs.inputs import input_state, reads_files
from pdpp_pipeline.runs.policy import login_refusal
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.year_list import consecutive
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import Ledger, open_ledger
from pdpp_pipeline.store.ledger.gaps import StoredGap, open_gaps
from pdpp_pipeline.store.ledger.runs import last_sequence
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.ledger.years import (
    EARLIER,
    GRACE_PERIOD,
    Year,
    is_frozen,
    period_of,
    stored_years,
)
from pdpp_pipeline.store.traces.store import RunNotes, new_run_id


@dataclass(frozen=True)
class RunPlan:
    start: Start
    notes: RunNotes
    detail_gaps: list[StoredGap]  # Those that the connector is asked to try again.
    began_ns: int  # When the planning began, and ended.
    ended_ns: int


def plan_run(connection: Connection, request: RunRequest, now: datetime) -> RunPlan | None:
    """None when there is nothing to collect. The caller holds the lock."""
    name, began_ns = connection.name, time.time_ns()
    with open_ledger(connection.home, name) as ledger:
        sequence = last_sequence(ledger) + 1
        start = plan_start(connection, ledger, request, new_run_id(name, sequence, now), now)
        if start is None:
            return None
        signs_in = not (request.ignore_login_limit or request.cassette or request.deliveries)
        if signs_in and (refusal := login_refusal(connection, ledger, now)):
            raise UsageError(refusal)
        more_ranges = len(backfill_ranges(ledger, request)) > 1
        gaps, ended_ns = open_gaps(ledger), time.time_ns()
    start.webhook_deliveries = list(request.deliveries) or msgspec.UNSET
    notes = _notes(connection, request, start, sequence, now, gaps)
    notes.more_ranges = more_ranges
    asked = {scope.name for scope in start.scope.streams}
    details = [
        stored
        for stored in gaps
        if stored.gap.kind == "detail"
        and stored.gap.stream in asked
        and stored.id not in notes.accepted_gaps
    ]
    return RunPlan(start, notes, details, began_ns, ended_ns)


def wanted_streams(connection: Connection) -> list[str]:
    forgotten = Forgotten.of(connection.home, connection.name).streams
    return [name for name in connection.streams if name not in forgotten]


def plan_start(
    connection: Connection, ledger: Ledger, request: RunRequest, run_id: str, now: datetime
) -> Start | None:
    """None when there is nothing to collect. A backfill asks for the first of its ranges."""
    declared = connection.manifest.streams
    names = [
        n for n in wanted_streams(connection) if request.streams is None or n in request.streams
    ]
    freezes = connection.settings.freeze_years and not reads_files(connection)
    freezes &= any(declared[name].consent_time_field for name in names) and not request.deliveries
    period = _configured_period(connection)
    if request.years is not None:
        if not (ranges := backfill_ranges(ledger, request)):
            return None
        period = period_of(ranges[0][0], ranges[0][-1])
        names = names if request.with_untimed else _timed_with_their_checkpoints(connection, names)
    elif freezes and not (request.full or _has_new_export(connection, ledger)):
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


def _notes(
    connection: Connection,
    request: RunRequest,
    start: Start,
    sequence: int,
    now: datetime,
    gaps: list[StoredGap],
) -> RunNotes:
    settings, files = connection.settings, input_state(connection)
    return RunNotes(
        run_id=start.run_id,
        connection=connection.name,
        sequence=sequence,
        kind=request.kind,
        started_at=now,
        limits=settings.limits,
        trigger="cassette" if request.cassette else request.trigger,
        dagster_run_id=request.dagster_run_id,
        freezes_years=settings.freeze_years,
        reads_files=reads_files(connection),
        all_streams=request.streams is None
        or {
            name
            for name in wanted_streams(connection)
            if not request.years or connection.manifest.streams[name].consent_time_field
        }.issubset(request.streams),
        accepted_gaps=[
            stored.id
            for stored in gaps
            if settings.acceptance("no_open_gaps", stored.gap.stream, id=stored.id)
        ],
        retried_gaps=list(request.retried_gaps),
        input_seen=files.fingerprint if files else None,
        since=settings.since.isoformat() if settings.since else None,
    )


def _has_new_export(connection: Connection, ledger: Ledger) -> bool:
    """A live connection may read exports too, whose rows of frozen years must land."""
    files = input_state(connection)
    return files is not None and files.fingerprint != status_of(ledger).input_seen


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
    since = min([*starts, datetime(now.year, 1, 1, tzinfo=UTC) - GRACE_PERIOD])
    return TimeRange(since=format_instant(max(since, earliest) if earliest else since))


def backfill_ranges(ledger: Ledger, request: RunRequest) -> list[range]:
    """The years to collect: not the frozen ones, nor those that an unfinished backfill has done."""
    if request.years is None:
        return []
    first, last = request.years
    known, done = stored_years(ledger), status_of(ledger).backfilled
    wanted = [
        year
        for year in range(first, last + 1)
        if year not in request.except_years
        and (request.refetch_frozen or not is_frozen(known, year))
    ]
    # With none left to go on with, this is a new backfill.
    return consecutive([year for year in wanted if year not in done] or wanted)


def _timed_with_their_checkpoints(connection: Connection, names: list[str]) -> list[str]:
    """A stream with no time has no years, but one that timed streams hang from must come along."""
    declared = connection.manifest.streams
    needed = {name for name in names if declared[name].consent_time_field}
    for _ in names:
        needed |= {parent for name in needed for parent in declared[name].parents}
    return [name for name in names if name in needed]
