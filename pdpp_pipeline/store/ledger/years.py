"""Which closed years are frozen, and on what evidence. Years are UTC years."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

import msgspec

from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.store.account import Account, KeySet, StreamLanding
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.gaps import open_gaps
from pdpp_pipeline.store.ledger.schema import years
from pdpp_pipeline.store.ledger.streams import StreamFacts

GRACE_PERIOD = timedelta(days=60)
EARLIER = 0  # Stands for all the empty years before the first record.


class Change(msgspec.Struct):
    """What a run did to a year that was frozen."""

    run_id: str
    by_stream: dict[str, Account]
    keys: dict[str, tuple[int, int]] = {}  # By stream: the source's count then, and now.


class Year(msgspec.Struct, omit_defaults=True):
    year: int
    until_year: int | None = None  # Of EARLIER: the year of the first record.
    witnesses: list[str] = []  # The last runs in a row that covered it and agreed.
    keys: dict[str, KeySet] = {}  # What they saw, by stream.
    frozen_at: datetime | None = None
    digests: dict[str, KeySet] | None = None  # Of the stored rows, by stream.
    change: Change | None = None

    @property
    def is_frozen(self) -> bool:
        return self.frozen_at is not None

    def spans(self, year: int) -> bool:
        return 0 < year < self.until_year if self.until_year else year == self.year

    @property
    def period(self) -> TimeRange:
        if self.until_year:
            return TimeRange(until=year_start(self.until_year))
        return period_of(self.year, self.year)

    def reopen(self) -> None:
        self.witnesses, self.keys, self.frozen_at, self.digests = [], {}, None, None


def year_start(year: int) -> str:
    return f"{year:04}-01-01T00:00:00Z"


def period_of(first: int, last: int) -> TimeRange:
    return TimeRange(year_start(first), year_start(last + 1))


def is_past_grace_period(year: int, now: datetime) -> bool:
    return year < now.year and datetime(year + 1, 1, 1, tzinfo=UTC) + GRACE_PERIOD <= now


def stored_years(ledger: Ledger) -> dict[int, Year]:
    query = ledger.select(years).order_by(years.c.year)
    return {entry.year: entry for entry in ledger.documents(query, Year)}


def store_years(ledger: Ledger, entries: Iterable[Year]) -> None:
    ledger.put(years, [{"year": entry.year, "document": entry} for entry in entries])


def is_frozen(known: Mapping[int, Year], year: int) -> bool:
    return any(entry.is_frozen and entry.spans(year) for entry in known.values())


def update_years(
    ledger: Ledger,
    run: JudgedRun,
    landings: Mapping[str, StreamLanding],
    facts: Mapping[str, StreamFacts],
) -> list[str]:
    """Call it after the run's gaps are entered. Returns remarks on what froze or reopened."""
    known = stored_years(ledger)
    if not known and not run.notes.freezes_years:
        return []
    held = {y for stream in facts.values() for y, a in stream.by_year.items() if y and a.growth}
    was_frozen = {year for year, entry in known.items() if entry.is_frozen}
    witness = _Witness(ledger, run, landings, held)
    for entry in known.values():
        witness.notice_changes(entry)
    if run.notes.freezes_years and run.notes.kind not in ("import", "webhook") and held:
        first = min(*held, run.time.year, *(year for year in known if year != EARLIER))
        earlier = known.setdefault(EARLIER, Year(EARLIER, first))
        if earlier.until_year != first:
            earlier.reopen()
            earlier.until_year = first
        for year in range(first, run.time.year):
            known.setdefault(year, Year(year))
        for entry in known.values():
            witness.testify(entry)
    store_years(ledger, known.values())
    frozen = {year for year, entry in known.items() if entry.is_frozen}
    changes = {"Frozen now": frozen - was_frozen, "Changed, so open again": was_frozen - frozen}
    return [
        f"{what}: {', '.join(str(year or 'the empty years before') for year in sorted(which))}."
        for what, which in changes.items()
        if which
    ]


class _Witness:
    """What one run has to say about a year."""

    def __init__(
        self, ledger: Ledger, run: JudgedRun, landings: Mapping[str, StreamLanding], held: set[int]
    ) -> None:
        self._run, self._landings, self._held = run, landings, held
        streams = run.manifest.streams
        untimed = {name for name, stream in streams.items() if not stream.consent_time_field}
        self._scopes = [s for s in run.start.scope.streams if s.name not in untimed]
        self._gaps = [
            stored.gap.time_range or TimeRange()
            for stored in open_gaps(ledger)
            if stored.id not in run.notes.accepted_gaps and stored.gap.stream not in untimed
        ]

    def notice_changes(self, entry: Year) -> None:
        changed = {
            stream: account
            for stream, landing in self._landings.items()
            if (account := _within(entry, landing)).inserted
            or account.updated
            or account.deleted
            or account.growth
        }
        keys = {}
        if entry.is_frozen and not self._run.notes.reads_files and self._is_proof(entry):
            seen, none = self._keys(entry), KeySet(0, "")
            keys = {
                stream: (entry.keys.get(stream, none).count, seen.get(stream, none).count)
                for stream in {*entry.keys, *seen}
                if entry.keys.get(stream) != seen.get(stream)
            }
        if entry.is_frozen and (changed or keys):
            entry.change = Change(self._run.id, changed, keys)
            entry.reopen()
        elif changed and (self._run.notes.reads_files or not self._asked_for(entry)):
            entry.reopen()

    def testify(self, entry: Year) -> None:
        if entry.is_frozen or not self._asked_for(entry):
            return
        if not self._is_proof(entry):
            entry.reopen()  # The two runs must come in a row.
            return
        keys = {} if self._run.notes.reads_files else self._keys(entry)
        agreeing = entry.witnesses[-1:] if keys == entry.keys else []
        entry.witnesses, entry.keys = [*agreeing, self._run.id], keys
        last_year = entry.until_year - 1 if entry.until_year else entry.year
        if agreeing and is_past_grace_period(last_year, self._run.time):
            entry.frozen_at, entry.change = self._run.time, None

    def _asked_for(self, entry: Year) -> bool:
        # What lies before the owner's `since` is not wanted, so no run needs to cover it.
        period, wanted = entry.period, TimeRange(self._run.notes.since)
        if wanted.since and not wanted.contains(period):
            period = TimeRange(wanted.since, period.until)
        return (
            self._run.notes.all_streams
            and self._run.notes.kind not in ("import", "webhook")
            and bool(self._scopes)
            and all((s.time_range or TimeRange()).contains(period) for s in self._scopes)
        )

    def _is_proof(self, entry: Year) -> bool:
        run, verdict = self._run, self._run.verdict
        is_clean = (
            verdict.fault is None
            and not verdict.report.lost_records
            and not any(period.overlaps(entry.period) for period in self._gaps)
            and all(
                coverage.covered is None or coverage.covered >= (coverage.considered or 0)
                for _, coverage in verdict.report.coverage
            )
        )
        if not (is_clean and self._asked_for(entry)):
            return False
        if run.notes.reads_files:
            return True
        from_nothing = all(scope.name in run.full_within for scope in self._scopes)
        # A run that is silent about a year with rows has lost its way; it has not seen them go.
        return from_nothing and bool(self._keys(entry) or not any(map(entry.spans, self._held)))

    def _keys(self, entry: Year) -> dict[str, KeySet]:
        return {
            stream: keys
            for stream, landing in self._landings.items()
            for year, keys in landing.keys_by_year.items()
            if entry.spans(year)
        }


def _within(entry: Year, landing: StreamLanding) -> Account:
    return sum((a for year, a in landing.by_year.items() if entry.spans(year)), Account())
