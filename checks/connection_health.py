"""A connection's state and health, as `pdpp status`, the HTML report and the pages all show it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pdpp_pipeline.checks.audit import audited
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.checks.health import StreamHealth, stream_health
from pdpp_pipeline.errors import PdppError, UsageError, explain
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.runs.policy import login_refusal, schedule_warning
from pdpp_pipeline.runs.process.control import waiting_assistance, waiting_prompt
from pdpp_pipeline.runs.schedule import ticks
from pdpp_pipeline.runs.year_list import StreamYears
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.ledger.status import ConnectionStatus, status_of
from pdpp_pipeline.store.results import RunResult

Audit = Callable[[Connection], list[Finding]]
_FIRST_LIKELY_YEAR = 1970  # Empty years are not listed back to a stray date in the year 1.
_HALTED = ("broken", "waiting", "paused", "failed")


class Notice(NamedTuple):
    kind: str  # broken, paused, failed, waiting, or note
    text: str


class YearRow(NamedTuple):
    year: int | None  # None for the rows with no time.
    status: str  # open, frozen or missing, and empty for the rows with no time.
    why: str
    rows: int
    account: dict[str, Any]  # Empty for a year that no run has touched.


@dataclass
class ConnectionHealth:
    name: str
    state: str
    connection: Connection | None = None
    notices: list[Notice] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    last_run: RunResult | None = None
    status: ConnectionStatus = field(default_factory=ConnectionStatus)
    next_run_at: datetime | None = None
    prompt: dict[str, Any] | None = None
    webhooks: dict[str, int] = field(default_factory=dict)

    @cached_property
    def streams(self) -> dict[str, StreamHealth]:
        """Worst first."""
        return {s.name.partition(".")[2]: s for s in stream_health(self.findings)}

    @property
    def is_halted(self) -> bool:
        return self.state in _HALTED

    @property
    def needs_attention(self) -> bool:
        return self.is_halted or self.errors > 0

    @property
    def rank(self) -> int:
        """Worst first."""
        return -1 if self.is_halted else min((f.rank for f in self.findings), default=0)

    @property
    def rows(self) -> int:
        return sum(stream.rows or 0 for stream in self.streams.values())

    @property
    def errors(self) -> int:
        return sum(finding.is_error for finding in self.findings)

    @property
    def warnings(self) -> int:
        failing = sum(not finding.passed for finding in self.findings)
        return 0 if self.connection and not self.last_run else failing - self.errors

    @property
    def passed(self) -> int:
        return sum(f.passed for f in self.findings) if self._has_data else 0

    @property
    def gaps(self) -> int:
        return sum(p.count for f in self.findings if f.check == "no_open_gaps" for p in f.problems)

    def state_of(self, stream: StreamHealth) -> str:
        """Checks pass on an empty table, but before any good run that is no sign of health."""
        is_unproven = not (self.status.last_synced_at or stream.rows) and stream.state == "ok"
        return "no data" if is_unproven else stream.state

    def years_of(self, name: str) -> list[YearRow]:
        """Every year of the connection, also those that the stream lacks."""
        accounts = {row["year"]: row for row in self.streams[name].account}
        stream = self.connection.manifest.streams.get(name) if self.connection else None
        years = []
        if stream and stream.consent_time_field and self.last_run:
            known, listed = self._years
            for year in sorted({*listed, *filter(None, accounts)}):
                account = accounts.pop(year, {})
                told = known.describe(name, year, account.get("rows", 0))
                years.append(YearRow(year, told.status, told.why, told.rows, account))
        return years + [YearRow(year, "", "", row["rows"], row) for year, row in accounts.items()]

    @cached_property
    def _years(self) -> tuple[StreamYears, list[int]]:
        assert self.connection is not None
        now = system_clock()
        held = {row["year"] for s in self.streams.values() for row in s.account} - {None}
        first = min((year for year in held if year >= _FIRST_LIKELY_YEAR), default=now.year)
        return StreamYears(self.connection, now), list(range(first, now.year + 1))

    @property
    def _has_data(self) -> bool:
        return bool(self.status.last_synced_at or self.rows)


def health_of_all(
    home: Home, names: Iterable[str] = (), audit: Audit = audited
) -> list[ConnectionHealth]:
    """Of the named connections, or of all. One that is broken does not hide the others."""
    return [health_of(*entry, audit) for entry in load_connections(home, names).items()]


def health_of(
    name: str, connection: Connection | UsageError, audit: Audit = audited
) -> ConnectionHealth:
    try:
        if isinstance(connection, UsageError):
            raise connection
        return _health(connection, audit(connection))
    except (PdppError, OSError) as error:
        return ConnectionHealth(name, "broken", notices=[Notice("broken", explain(error))])


def _health(connection: Connection, findings: list[Finding]) -> ConnectionHealth:
    home, name, settings = connection.home, connection.name, connection.settings
    now = system_clock()
    with open_ledger(home, name) as ledger:
        status, limit = status_of(ledger), login_refusal(connection, ledger, now)
        last = next((run.result for run in latest_runs(ledger, 1)), None)
    notices = [Notice("note", text) for text in (limit, schedule_warning(connection)) if text]
    state = last.status if last else "never synced"
    health = ConnectionHealth(name, state, connection, notices, findings, last, status)
    if status.needs_owner:
        health.state = "paused"
        text = f"It needs you: {status.needs_owner} Then sync, or run `pdpp resume {name}`."
        notices.append(Notice("paused", text))
    elif last and last.error:
        notices.append(Notice("failed", f"{last.error.message} See `pdpp replay {last.run_id}`."))
    health.prompt = waiting_prompt(home, name)
    if health.prompt:
        health.state = "waiting"
        text = f"It waits for you: {health.prompt['message']} Run `pdpp answer {name}`."
        notices.append(Notice("waiting", text))
    elif (assistance := waiting_assistance(home, name)) is not None:
        health.state = "waiting"
        notices.append(Notice("waiting", f"It waits for you: {assistance}"))
    elif is_locked(home, name):
        health.state = "running"
    inbox = home.backend.inbox(name)
    health.webhooks = {"waiting": len(inbox.waiting()), "refused": inbox.refused}
    if inbox.refused:
        text = f"Webhook deliveries refused for a bad signature: {inbox.refused:,}."
        notices.append(Notice("note", text))
    if settings.schedule and not status.needs_owner:
        local = now.astimezone(ZoneInfo(settings.timezone))
        health.next_run_at = status.retry_at or ticks(settings.schedule, local, 1)[0]
    return health
