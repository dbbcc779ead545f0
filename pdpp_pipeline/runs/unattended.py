"""What is due while nobody watches, and what the owner needs to hear of."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Protocol

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.inputs import input_paths, input_state, reads_files
from pdpp_pipeline.runs.policy import policy_seconds, unattended_refusal
from pdpp_pipeline.runs.webhooks import webhook_of
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.status import ConnectionStatus, status_of
from pdpp_pipeline.store.results import RunResult

WEBHOOK = "webhook"
_QUIET_TIME = timedelta(seconds=10)
_LONGEST_WAIT_FOR_A_DOWNLOAD = timedelta(minutes=30)  # After that its leftover is abandoned.
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(minutes=2), timedelta(days=1)
_PAUSE_AFTER_CANCELLING = timedelta(hours=1)
_TRIES_AT_ONCE = 3  # After a shutdown. Should the input itself kill the run, there must be an end.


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
    """The trigger of a run that is due. `memory` is kept by the caller from look to look.

    Only the ledger says what is done, so a run that was lost on its way is asked for again.
    """
    with open_ledger(connection.home, connection.name) as ledger:
        status, refusal = status_of(ledger), unattended_refusal(connection, ledger, now)
    memory.pop("next_try", None)
    if _has_deliveries_to_try(connection, memory, now):
        return WEBHOOK
    if _has_files_to_try(connection, status, memory, now):
        return "new_files"
    is_unattended = connection.settings.schedule is not None or watches_files(connection)
    is_due = is_unattended and status.retry_at is not None and refusal is None
    if is_due and _takes_a_try(memory, "retry_tries", status.last_run_id, now):
        return "retry"
    return None


def why_nothing_is_due(memory: dict[str, Any]) -> str:
    if "next_try" not in memory:
        return "Nothing is due."
    moment = datetime.fromisoformat(memory["next_try"])
    return f"The last run did not finish. The next try comes at {moment:%Y-%m-%d %H:%M} UTC."


def _has_files_to_try(
    connection: Connection, status: ConnectionStatus, memory: dict[str, Any], now: datetime
) -> bool:
    """New files are the owner's own act, so a pause does not hold back their first try."""
    files = input_state(connection) if watches_files(connection) else None
    if files is None:
        return False
    if memory.get("files") != files.fingerprint:
        memory |= {"files": files.fingerprint, "files_since": now.isoformat()}
    quiet_for = now - datetime.fromisoformat(memory["files_since"])
    has_arrived = quiet_for >= (_LONGEST_WAIT_FOR_A_DOWNLOAD if files.is_arriving else _QUIET_TIME)
    if not has_arrived or files.fingerprint == status.input_seen:
        return False
    tries, pause = memory.get("file_tries", {}), None
    if tries.get("of") != files.fingerprint:
        # A folder of logs changes all day, and must not be synced at every pause.
        rest = timedelta(seconds=policy_seconds(connection, "minimum_interval_seconds") or 0)
        if tries and now < datetime.fromisoformat(tries["at"]) + rest:
            return False
    elif status.last_run_id != tries["after"]:  # The last try reached the ledger.
        if status.stopped_by == "owner":
            pause = _PAUSE_AFTER_CANCELLING
        elif status.stopped_by == "shutdown" and tries["count"] < _TRIES_AT_ONCE:
            pause = timedelta()
        elif status.needs_owner or status.retry_at:
            return False
    if not _takes_a_try(memory, "file_tries", files.fingerprint, now, pause):
        return False
    memory["file_tries"]["after"] = status.last_run_id
    return True


def _takes_a_try(
    memory: dict[str, Any],
    key: str,
    subject: str | None,
    now: datetime,
    pause: timedelta | None = None,
) -> bool:
    """The first try at a subject comes at once. Unless one is given, the pause then doubles."""
    count = memory[key]["count"] if key in memory and memory[key]["of"] == subject else 0
    if count:
        if pause is None:
            pause = min(_FIRST_PAUSE * 2 ** min(count - 1, 16), _LONGEST_PAUSE)
        if now < (due := datetime.fromisoformat(memory[key]["at"]) + pause):
            memory["next_try"] = due.isoformat()
            return False
    memory[key] = {"of": subject, "count": count + 1, "at": now.isoformat()}
    return True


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
