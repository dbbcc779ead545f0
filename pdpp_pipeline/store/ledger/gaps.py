"""The ledger of gaps. A gap closes on evidence only."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

import msgspec

from pdpp_pipeline.protocol.gaps import Gap
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.evidence import EVERYTHING, JudgedRun
from pdpp_pipeline.store.ledger.schema import gaps

# {name} is the connection.
GAP_STEPS = {
    "retry_by_runtime": "Run `pdpp gaps retry {name}`.",
    "retry_on_connector_upgrade": "Upgrade the connector, then run `pdpp sync {name} --full`.",
    "refresh_credentials": "Store new credentials with `pdpp secret set {name}`, then sync.",
    "manual_action_required": "Do what its message in `pdpp gaps {name}` asks, then sync.",
    "update_selector": "The source's pages have changed. Update the connector, then sync.",
    "upstream_unblock": "The source is blocking the connector. Wait, then sync again.",
    "not_retriable": "It cannot be fetched. Accept it with `pdpp gaps accept {name} ID`.",
    "unknown": "Read its message in `pdpp gaps {name}`, fix the cause, then sync with --full.",
}
_FIRST_PAUSE = timedelta(minutes=5)
_LONGEST_PAUSE = timedelta(days=1)


class StoredGap(msgspec.Struct, omit_defaults=True):
    id: str
    gap: Gap  # As it was last seen.
    first_run_id: str
    first_seen: datetime
    last_run_id: str
    last_seen: datetime
    tries: int = 1
    # Set when the cursor stayed behind the gap: a run from the same point meets it again.
    reached_from: str | None = None
    retries: int = 0
    last_retry: datetime | None = None
    closed_by_run_id: str | None = None
    closed_because: str | None = None

    @property
    def next_retry(self) -> datetime | None:
        """The first retry may come at once; then the pause doubles."""
        if not self.gap.retryable:
            return None
        if self.last_retry is None:
            return self.last_seen
        pause = _FIRST_PAUSE * 2 ** min(self.retries - 1, 16)
        return self.last_retry + min(pause, _LONGEST_PAUSE)


def open_gaps(ledger: Ledger) -> list[StoredGap]:
    return _in_order(ledger.documents(ledger.select(gaps, is_open=True), StoredGap))


def all_gaps(ledger: Ledger) -> list[StoredGap]:
    return _in_order(ledger.documents(ledger.select(gaps), StoredGap))


def store_gaps(ledger: Ledger, changed: Iterable[StoredGap]) -> None:
    rows = [{"id": g.id, "is_open": g.closed_because is None, "document": g} for g in changed]
    ledger.put(gaps, rows)


def sought_keys(stored: Iterable[StoredGap]) -> dict[str, set[str]]:
    keys = defaultdict(set)
    for gap in (entry.gap for entry in stored):
        if gap.stream is not None and gap.record_key is not None:
            keys[gap.stream].add(gap.record_key)
    return dict(keys)


def update_gaps(ledger: Ledger, run: JudgedRun, arrived: Mapping[str, list[str]]) -> int:
    """Enter the run's gaps, and close those that it disproves. Returns how many it closed."""
    known = {stored.id: stored for stored in open_gaps(ledger)}
    seen = {gap.id: gap for gap in run.verdict.gaps}
    changed = []
    for gap_id, gap in seen.items():
        stored = known.pop(gap_id, None) or StoredGap(
            gap_id, gap, run.id, run.time, "", run.time, 0
        )
        stored.gap, stored.last_run_id, stored.last_seen = gap, run.id, run.time
        cursor_stayed = not (run.notes.commits_cursors and run.verdict.cursors)
        is_first = stored.tries == 0
        if is_first or not cursor_stayed:
            known_start = run.notes.kind != "import"
            stored.reached_from = run.starting_point if cursor_stayed and known_start else None
        stored.tries += 1
        changed.append(stored)
    proof = _Proof(run, arrived)
    closed = 0
    for stored in known.values():
        attempted = stored.id in run.verdict.report.attempted
        stored.tries += attempted
        if reason := proof.closes(stored):
            stored.closed_by_run_id, stored.closed_because = run.id, reason
            closed += 1
        if attempted or reason or stored.id in run.notes.retried_gaps:
            changed.append(stored)
    for stored in changed:
        if stored.id in run.notes.retried_gaps:
            stored.retries, stored.last_retry = stored.retries + 1, run.time
    store_gaps(ledger, changed)
    return closed


class _Proof:
    def __init__(self, run: JudgedRun, arrived: Mapping[str, list[str]]) -> None:
        report = run.verdict.report
        self._run = run
        self._arrived = {(stream, key) for stream, keys in arrived.items() for key in keys}
        self._recovered_ids = {message.gap_id for _, message in report.recovered}
        self._recovered = {(m.stream, str(m.record_key)) for _, m in report.recovered}
        self._recovered |= {(c.stream, str(k)) for _, c in report.coverage for k in c.hydrated_keys}
        self._grounds = {(c.stream, c.ground) for _, c in report.covered if c.ground is not None}
        self._periods = [(c.stream, c.time_range) for _, c in report.covered if c.time_range]
        self._spoken_for = {(c.stream, c.state_stream) for _, c in report.coverage}
        # A skip that names no place could be about anything in its stream.
        self._clouded = {gap.stream for gap in run.verdict.gaps if _is_vague(gap)}

    def closes(self, stored: StoredGap) -> str | None:
        gap, run = stored.gap, self._run
        record = (gap.stream, gap.record_key or "")
        if stored.id in self._recovered_ids or record in self._recovered:
            return "the connector recovered it"
        if record in self._arrived:
            return "its record landed"
        streams = [gap.stream] if gap.stream in run.manifest.streams else list(run.manifest.streams)
        asked = {scope.name for scope in run.start.scope.streams}
        streams = [stream for stream in streams if stream in asked]
        if not streams or not run.verdict.finished.issuperset(streams):
            return None
        if self._clouded & {None, gap.stream} and not _is_vague(gap):
            return None
        if self._stated_as_covered(gap) or self._went_over(stored, streams):
            return "a later run covered the same ground without it"
        return None

    def _stated_as_covered(self, gap: Gap) -> bool:
        if gap.reason == "detail_coverage_missing":
            return (gap.stream, gap.parent_stream) in self._spoken_for
        if self._grounds & {(gap.stream, gap.ground), (None, gap.ground)}:
            return True
        return (
            gap.time_range is not None
            and gap.ground is None
            and any(
                stream in (None, gap.stream) and period.contains(gap.time_range)
                for stream, period in self._periods
            )
        )

    def _went_over(self, stored: StoredGap, streams: list[str]) -> bool:
        gap, run = stored.gap, self._run
        if not any(map(run.worked_on, streams)):
            return False
        period = gap.time_range or EVERYTHING
        states_its_periods = any(stream in (None, gap.stream) for stream, _ in self._periods)
        if gap.reason == "period_not_covered" and states_its_periods:
            return False
        if all(s in run.full_within and run.full_within[s].contains(period) for s in streams):
            return True
        sent_records = any(run.verdict.report.received[stream] for stream in streams)
        resumed = gap.continues and run.notes.commits_cursors
        return sent_records and (resumed or stored.reached_from == run.starting_point)


def _is_vague(gap: Gap) -> bool:
    return gap.kind == "skip" and not (gap.record_key or gap.ground or gap.locator)


def _in_order(stored: list[StoredGap]) -> list[StoredGap]:
    return sorted(stored, key=lambda entry: (entry.first_run_id, entry.gap.at))
