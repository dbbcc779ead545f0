"""When a connector may be started. Every login at a bank or a shop risks a lockout."""

from datetime import datetime, timedelta

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.declared import signs_in_with_password
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.runs.schedule import shortest_interval
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.runs import runs_since
from pdpp_pipeline.store.ledger.status import status_of

# A tick that is due after exactly the shortest interval must not lose to the last run's jitter.
_INTERVAL_SLACK = 0.85


def refresh_policy(connection: Connection) -> dict[str, object]:
    policy = connection.manifest.capabilities.get("refresh_policy")
    return policy if isinstance(policy, dict) else {}


def policy_seconds(connection: Connection, key: str) -> float | None:
    value = refresh_policy(connection).get(key)
    return value if isinstance(value, int | float) and value > 0 else None


def login_refusal(connection: Connection, ledger: Ledger, now: datetime) -> str | None:
    if not signs_in_with_password(connection.manifest) or reads_files(connection):
        return None
    settings = connection.settings
    limits = {
        "an hour": (timedelta(hours=1), settings.logins_per_hour),
        "a day": (timedelta(days=1), settings.logins_per_day),
    }
    for words, (window, most) in reversed(limits.items()):
        starts = [
            run.result.started_at
            for run in runs_since(ledger, now - window)
            if run.result.started_at and run.result.kind not in ("import", "webhook")
        ]
        if len(starts) >= most:
            return (
                f"{connection.name} signs in with a password, so it tries at most {most} times"
                f" {words}, to avoid a lockout. The next try may come at"
                f" {starts[-most] + window:%Y-%m-%d %H:%M} UTC. To try now anyway, add"
                " --ignore-login-limit."
            )
    return None


def unattended_refusal(connection: Connection, ledger: Ledger, now: datetime) -> str | None:
    """Why a schedule or a retry may not start the connector now."""
    name, status = connection.name, status_of(ledger)
    if status.needs_owner:
        return (
            f"{name} is paused until you act: {status.needs_owner} Then run `pdpp resume {name}`."
        )
    if _is_unsafe_unattended(connection):
        return f"The manifest of {name} says that it is not safe to run unattended."
    if status.retry_at and now < status.retry_at:
        return f"{name} backs off after a failure, until {status.retry_at:%Y-%m-%d %H:%M} UTC."
    shortest = policy_seconds(connection, "minimum_interval_seconds")
    if shortest and status.last_started_at:
        waited = (now - status.last_started_at).total_seconds()
        if waited < shortest * _INTERVAL_SLACK:
            return f"The manifest of {name} asks for {shortest:g} seconds between runs."
    return login_refusal(connection, ledger, now)


def schedule_warning(connection: Connection) -> str | None:
    """Where the manifest will overrule the schedule."""
    interval = shortest_interval(connection)
    shortest = policy_seconds(connection, "minimum_interval_seconds")
    if interval and _is_unsafe_unattended(connection):
        return "the manifest says that it is not safe to run unattended, so every tick is skipped."
    if interval and shortest and interval.total_seconds() < shortest:
        return (
            f"the manifest asks for {shortest:g} seconds between runs, so some ticks are skipped."
        )
    return None


def _is_unsafe_unattended(connection: Connection) -> bool:
    return refresh_policy(connection).get("background_safe") is False and not reads_files(
        connection
    )
