"""A connection's status after its last run: whether it may try again, and who must act."""

from datetime import datetime, timedelta
from typing import Literal

import msgspec

from pdpp_pipeline.protocol.gaps import holes
from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.store.ledger.coverage import extended, stated_periods
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.schema import facts
from pdpp_pipeline.store.ledger.years import period_of

CANCELLED_BY_OWNER = "The owner cancelled the run."
_NEEDS_THE_OWNER = ("refresh_credentials", "manual_action_required")
_FIRST_PAUSES = {"retry_by_runtime": timedelta(minutes=5), "upstream_unblock": timedelta(hours=1)}
_LONGEST_PAUSE = timedelta(days=1)
_MOST_RETRIES = 5


class ConnectionStatus(msgspec.Struct, omit_defaults=True):
    last_run_id: str | None = None
    last_started_at: datetime | None = None
    last_synced_at: datetime | None = None  # Of a sync that did not fail; never of a backfill.
    failures: int = 0  # In a row.
    needs_owner: str | None = None  # While set, nothing starts the connector by itself.
    retry_at: datetime | None = None
    told: list[str] = []  # The problems that the owner has been told of.
    input_seen: str | None = None  # The owner's files, as of the last sync that finished them.
    stopped_by: Literal["owner", "shutdown"] | None = None  # What cut the last run short.
    backfilled: dict[int, str] = {}  # The years that an unfinished backfill has done, by run.
    covered: dict[str, list[TimeRange]] | None = None  # None in a ledger from before it was kept.

    def covered_periods(self, stream: str) -> list[TimeRange]:
        if self.covered is not None:
            return self.covered.get(stream, [])
        synced = self.last_synced_at
        return [TimeRange(until=format_instant(synced))] if synced else []


def status_of(ledger: Ledger) -> ConnectionStatus:
    return ledger.document(facts, ConnectionStatus, name="standing") or ConnectionStatus()


def store_status(ledger: Ledger, status: ConnectionStatus) -> None:
    ledger.put(facts, [{"name": "standing", "document": status}])


def update_status(ledger: Ledger, run: JudgedRun) -> None:
    if run.notes.kind in ("import", "webhook"):
        return
    status, fault = status_of(ledger), run.verdict.fault
    status.last_run_id, status.last_started_at = run.id, run.notes.started_at
    status.stopped_by = _stopped_by(run)
    timed = [name for name, stream in run.manifest.streams.items() if stream.consent_time_field]
    status.covered = {name: status.covered_periods(name) for name in timed}
    for scope in run.start.scope.streams:
        if scope.name in timed:
            before = status.covered[scope.name]
            status.covered[scope.name] = extended(before, run, scope, status.last_synced_at)
    if run.notes.kind == "backfill":
        is_unfinished = fault or run.notes.more_ranges
        status.backfilled = status.backfilled | _finished_years(run) if is_unfinished else {}
    elif run.notes.all_streams:
        # A connector that reports a bad file has still been through them all.
        if fault is None or (fault.kind == "connector" and run.verdict.status == "failed"):
            status.input_seen = run.notes.input_seen
        status.last_synced_at = status.last_synced_at if fault else run.time
    if run.verdict.status != "cancelled":
        status.failures = status.failures + 1 if fault else 0
        status.needs_owner = _what_the_owner_must_do(run)
        status.retry_at = None
    pause = _FIRST_PAUSES.get(fault.recovery_hint) if fault else None
    if pause and not status.needs_owner and status.failures <= _MOST_RETRIES:
        status.retry_at = run.time + min(pause * 2 ** max(status.failures - 1, 0), _LONGEST_PAUSE)
    store_status(ledger, status)


def _stopped_by(run: JudgedRun) -> Literal["owner", "shutdown"] | None:
    fault = run.verdict.fault
    if fault is None or fault.kind != "stopped" or fault.code not in ("cancelled", "lost"):
        return None
    return "owner" if fault.message == CANCELLED_BY_OWNER else "shutdown"


def _what_the_owner_must_do(run: JudgedRun) -> str | None:
    fault, ending = run.verdict.fault, run.notes.ending
    if ending and ending.unanswered:
        return ending.unanswered
    if fault and fault.recovery_hint in _NEEDS_THE_OWNER:
        return fault.message
    if any(gap.recovery_hint == "refresh_credentials" for gap in run.verdict.gaps):
        return "The source refused the credentials for part of the data."
    return None


def _finished_years(run: JudgedRun) -> dict[int, str]:
    """Of a failed run only the connector's own word counts: its records' order proves nothing."""
    scopes = [scope for scope in run.start.scope.streams if scope.time_range]
    since, until = (scopes[0].time_range or TimeRange()).bounds if scopes else (None, None)
    return {
        year: run.id
        for year in (range(since.year, until.year) if since and until else ())
        if run.verdict.fault is None
        or not any(holes(period_of(year, year), stated_periods(run, s.name)) for s in scopes)
    }
