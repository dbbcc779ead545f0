"""The home page: a search box, the years at a glance, and what needs the owner."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.checks.audit import audited
from pdpp_pipeline.checks.connection_health import ConnectionHealth, health_of_all
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.home.web_address import page_path, run_path
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.archive_requests import open_requests
from pdpp_pipeline.reading.browsing import Browser, Counts, browsing
from pdpp_pipeline.reading.timeline import Event, span_of
from pdpp_pipeline.store.journal import read_journal
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import last_sequence
from pdpp_pipeline.store.stored_stream import StoredStream
from pdpp_pipeline.web import charts
from pdpp_pipeline.web.links import link, live_path
from pdpp_pipeline.web.owner.common import home_of, show
from pdpp_pipeline.web.owner.matches import count_doubts

_MOST_FINDINGS = 3  # Of one connection.
_audits: dict[str, tuple[object, list[Finding]]] = {}


@dataclass(frozen=True)
class Need:
    tone: str  # error, warn, or empty.
    subject: str
    text: str
    link: str | None = None
    action: str | None = None
    next_step: str | None = None


def page(request: Request) -> Response:
    joined = Joined(home_of(request))
    healths = health_of_all(joined.home, audit=_remembered_audit)
    with browsing(joined) as browser:
        by_month = browser.counts("month")
        latest = _latest_of_each_source(browser, by_month)
    needs = [need for health in healths for need in _needs_of(health)]
    for waiting in open_requests(joined.home):
        needs.append(Need("" if waiting.state == "asked" else "warn", waiting.name, waiting.text))
    needs += [Need("warn", "", text, link("health"), "Details") for text in joined.problems]
    if doubts := count_doubts(joined):
        text = f"{doubts:,} {'match is' if doubts == 1 else 'matches are'} only likely."
        needs.append(Need("", "", text, link("matches"), "Confirm or reject"))
    chart = by_month and charts.column_chart(
        *charts.over_all_time(by_month),
        joined.gaps(["timeline"]),
        lambda period: link("timeline", on=period),
        describe=lambda count: counted(count, "event"),
    )
    return show(
        "home",
        request,
        joined,
        healths=healths,
        needs=sorted(needs, key=lambda need: ("error", "warn", "").index(need.tone)),
        chart=chart,
        months=sorted(by_month),
        events=sum(sum(counts.values()) for counts in by_month.values()),
        latest=latest,
    )


def _latest_of_each_source(browser: Browser, by_month: Counts) -> list[Event]:
    """The newest first. An event that claims a later month than this one is not the latest."""
    this_month, found = f"{system_clock():%Y-%m}", []
    last_months = {name: m for m in sorted(by_month) if m <= this_month for name in by_month[m]}
    for name, month in last_months.items():
        span = span_of(month, month, browser.zone)
        found += browser.events(span, 1, connection=name, newest_first=True).events
    return sorted(found, key=lambda event: event.occurred_at, reverse=True)


def _needs_of(health: ConnectionHealth) -> list[Need]:
    name, needs = health.name, []
    for kind, text in health.notices:
        if kind == "waiting":
            needs.append(Need("warn", name, text, live_path(name), "Answer it"))
        elif kind in ("failed", "paused") and health.last_run and health.last_run.run_id:
            cause = run_path(health.last_run.run_id)
            needs.append(Need("error", name, text, cause, "See the cause"))
        else:
            tone = "" if kind == "note" else "error"
            needs.append(Need(tone, name, text, link("health"), "Details"))
    if health.state == "running":
        needs.append(Need("", name, "A run is in progress.", live_path(name), "Watch it"))
    elif health.state == "never synced":
        text = f"It has never run. `pdpp sync {name}` collects it."
        return [*needs, Need("warn", name, text, page_path(name), "Details")]
    failing = sorted((f for f in health.findings if not f.passed), key=lambda f: f.rank)
    by_message: dict[str, Finding] = {}  # Many streams may have one fault.
    for finding in failing:
        by_message.setdefault(finding.message, finding)
    distinct = list(by_message.values())
    for f in distinct[:_MOST_FINDINGS]:
        details = f"{page_path(name, f.stream)}#{f.check}"
        needs.append(Need(f.severity, name, f.message, details, "Details", f.next_step))
    if more := len(distinct[_MOST_FINDINGS:]):
        text = f"It has {counted(more, 'more finding')}."
        needs.append(Need("warn", name, text, page_path(name), "Details"))
    return needs


def _remembered_audit(connection: Connection) -> list[Finding]:
    """An audit takes a second or more, so it is repeated only when its inputs have changed."""
    home, name = connection.home, connection.name
    with open_ledger(home, name) as ledger:
        runs = last_sequence(ledger)
    commits = [StoredStream(connection, s).last_commit() for s in connection.manifest.streams]
    settings = connection.settings, connection.manifest.document
    inputs = (runs, commits, read_journal(home, name), settings, system_clock().date())
    known = _audits.get(place := f"{home.root}/{name}")
    if known is None or known[0] != inputs:
        known = _audits[place] = inputs, audited(connection)
    return known[1]
