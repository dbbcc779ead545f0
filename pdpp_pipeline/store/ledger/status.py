"""A connection's status after its last run: whether it may try again, and who must act."""

from datetime import datetime, timedelta

import msgspec

from pdpp_pipeline.protocol.gaps import holes
from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.schema import facts
from pdpp_pipeline.store.ledger.years import period_of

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
    input_seen: str | None = None  # The owner's files, as the last sync found them.
    backfilled: dict[int, str] = {}  # The years that an unfinished backfill has done, by run.


def status_of(ledger: Ledger) -> ConnectionStatus:
    return ledger.document(facts, ConnectionStatus, name="standing") or ConnectionStatus()


def store_status(ledger: Ledger, status: ConnectionStatus) -> None:
    ledger.put(facts, [{"name": "standing", "document": status}])


def update_status(ledger: Ledger, run: JudgedRun) -> None:
    if run.notes.kind in ("import", "webhook"):
        return
    status, fault = status_of(ledger), run.verdict.fault
    status.last_run_id, status.last_started_at = run.id, run.notes.started_at
    if run.notes.kind == "backfill":
        status.backfilled = status.backfilled | _finished_years(run) if fault else {}
    elif run.notes.all_streams:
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
    """Only the connector's own word counts: the order of its records proves nothing."""
    stated = [covered for _, covered in run.verdict.report.covered if covered.time_range]
    scopes = [scope for scope in run.start.scope.streams if scope.time_range]
    lost_lines = any(fault.code != "cut_off" for fault in run.verdict.report.faults)
    if not scopes or not stated or lost_lines:
        return {}
    since, until = (scopes[0].time_range or TimeRange()).bounds
    return {
        year: run.id
        for year in (range(since.year, until.year) if since and until else ())
        if not any(
            holes(
                period_of(year, year),
                [c.time_range for c in stated if c.time_range and c.stream in (None, s.name)],
            )
            for s in scopes
        )
    }
