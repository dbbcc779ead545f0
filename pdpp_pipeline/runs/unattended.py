"""What is due while nobody watches, and what the owner needs to hear of."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Protocol

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.inputs import input_paths, input_state, reads_files
from pdpp_pipeline.runs.policy import policy_seconds, unattended_refusal
from pdpp_pipeline.runs.webhooks import webhook_of
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.results import RunResult

WEBHOOK = "webhook"
_QUIET_TIME = timedelta(seconds=10)
_LONGEST_WAIT_FOR_A_DOWNLOAD = timedelta(minutes=30)  # After that its leftover is abandoned.


class Finding(Protocol):
    stream: str
    check: str
    message: str
    next_step: str | None

    @property
    def is_error(self) -> bool: ...


def watches_files(connection: Connection) -> bool:
    return connection.settings.watch and reads_files(connection) and bool(input_paths(connection))


def needs_sensor(connection: Connection) -> bool:
    is_scheduled = connection.settings.schedule is not None
    return is_scheduled or watches_files(connection) or webhook_of(connection) is not None


def refusal_of_tick(connection: Connection, now: datetime) -> str | None:
    with open_ledger(connection.home, connection.name) as ledger:
        return unattended_refusal(connection, ledger, now)


def due_run(connection: Connection, memory: dict[str, Any], now: datetime) -> str | None:
    """The trigger of a run that is due. `memory` is kept by the caller from look to look."""
    with open_ledger(connection.home, connection.name) as ledger:
        status, refusal = status_of(ledger), unattended_refusal(connection, ledger, now)
    if _has_deliveries_to_try(connection, memory, now):
        return WEBHOOK
    files = input_state(connection) if watches_files(connection) else None
    if files is not None:
        if memory.get("files") != files.fingerprint:
            memory |= {"files": files.fingerprint, "files_since": now.isoformat()}
        quiet_for = now - datetime.fromisoformat(memory["files_since"])
        has_arrived = quiet_for >= (
            _LONGEST_WAIT_FOR_A_DOWNLOAD if files.is_arriving else _QUIET_TIME
        )
        # New files are the owner's own act, so a pause does not hold them back.
        is_new = files.fingerprint not in (status.input_seen, memory.get("files_tried"))
        # A folder of logs changes all day, and must not be synced at every pause.
        rest = policy_seconds(connection, "minimum_interval_seconds") or 0
        is_rested = now.timestamp() >= memory.get("files_tried_at", 0) + rest
        if has_arrived and is_new and is_rested:
            memory |= {"files_tried": files.fingerprint, "files_tried_at": now.timestamp()}
            return "new_files"
    is_unattended = connection.settings.schedule is not None or watches_files(connection)
    is_due = is_unattended and status.retry_at is not None and refusal is None
    if is_due and memory.get("retried") != status.last_run_id:
        memory["retried"] = status.last_run_id
        return "retry"
    return None


def _has_deliveries_to_try(connection: Connection, memory: dict[str, Any], now: datetime) -> bool:
    """Those of a run that failed wait for a new delivery, or for an hour."""
    waiting = connection.home.backend.inbox(connection.name).waiting()
    if not waiting:
        return False
    mark = f"{len(waiting)} {waiting[-1]} {now:%Y-%m-%d %H}"
    is_new, memory["deliveries"] = mark != memory.get("deliveries"), mark
    return bool(is_new)


def problems_to_report(result: RunResult, findings: Iterable[Finding]) -> dict[str, str]:
    """By a key that stays the same while the problem does."""
    problems = {
        f"{f.stream} {f.check}": f"{f.stream}: {f.message} {f.next_step}"
        for f in findings
        if f.is_error
    }
    if result.status == "failed" and result.error:
        problems[f"run {result.error.code} {result.error.recovery_hint}"] = result.cause
    return problems
