"""What Dagster should show of a connection, from the ledger and the lake, less what it shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import dagster as dg

from pdpp_pipeline.assets import events, private
from pdpp_pipeline.assets.events import Metadata
from pdpp_pipeline.assets.instance import CONNECTION_TAG, UNFINISHED
from pdpp_pipeline.assets.specs import TRACE_CHECKS, Blueprint
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.checks.findings import Finding, Outcome, to_finding
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.names import TRACE
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.runs.year_list import StreamYear, StreamYears
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.lake.delta import DamagedTable
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import StoredRun, latest_runs
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.results import RunResult

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation


@dataclass
class ReportingRun:
    """The Dagster run that reports. What it was asked for is reported even if it is unchanged."""

    id: str
    result: RunResult | None = None
    stored: list[StoredRun] = field(default_factory=list)  # The connector's runs within it.
    assets: set[dg.AssetKey] = field(default_factory=set)
    checks: set[dg.AssetCheckKey] = field(default_factory=set)
    years: set[int] = field(default_factory=set)  # Of a backfill.
    trace_lines: int = 0

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.failed

    @property
    def metadata(self) -> Metadata:
        return events.run_metadata(self.result) if self.result else {}

    def landed(self, stream: str) -> dict[int, Account]:
        accounts: dict[int, Account] = {}
        for run in self.stored:
            for year, account in run.years.get(stream, {}).items():
                accounts[year] = accounts.get(year, Account()) + account
        return accounts


class Projection:
    def __init__(
        self, instance: dg.DagsterInstance, blueprint: Blueprint, run: ReportingRun | None = None
    ) -> None:
        self._instance, self._blueprint = instance, blueprint
        self._connection, self._run = blueprint.connection, run or ReportingRun(id="")
        self._keys = [blueprint.trace_key, *map(blueprint.key, blueprint.streams)]
        self.missing_years: dict[str, list[StreamYear]] = {}

    def report(self, observer: Observer) -> None:
        """Outside any run."""
        with ready_for_audit(self._connection, observer.warn):
            for event in self.changes(audit(self._connection)):
                self._instance.report_runless_asset_event(event)

    def changes(self, findings: list[Finding]) -> Iterator[Event]:
        """The caller stores each before it takes the next. What is no longer true is removed."""
        with private.batched_writes(self._instance):
            unfinished = self._instance.get_run_ids(dg.RunsFilter(statuses=UNFINISHED))
            others = set(unfinished) - {self._run.id}
            yield from self._materializations()
            self._remove_attempts(others)
            private.remove_planned_checks(self._instance, self._keys, others)
            yield from self._evaluations(findings)

    def _materializations(self) -> Iterator[dg.AssetMaterialization]:
        blueprint, run = self._blueprint, self._run
        with open_ledger(self._connection.home, self._connection.name) as ledger:
            status, facts, last = status_of(ledger), stream_facts(ledger), latest_runs(ledger, 1)
        shown = {
            key: record.asset_materialization for key, record in self._latest_records().items()
        }

        if synced_at := status.last_synced_at:
            state: Metadata = {"synced_at": dg.MetadataValue.timestamp(synced_at)}
            event = dg.AssetMaterialization(blueprint.source_key, metadata=state)
            if run.result and run.result.ended_at == synced_at:
                yield event.with_metadata(state | run.metadata)
            elif not _agrees(shown.get(event.asset_key), event):
                private.report_dated(self._instance, event, synced_at)  # Freshness goes by it.

        # After a failed run the trace is left as Dagster has marked it: failed, with a link.
        good = last[0].run_id if last and not last[0].result.failed else None
        event = dg.AssetMaterialization(blueprint.trace_key, metadata={"run": good} if good else {})
        if not run.failed and (run.stored or blueprint.trace_key in run.assets):
            yield event.with_metadata({**event.metadata, **run.metadata, "lines": run.trace_lines})
        elif good and not run.failed and not _agrees(shown.get(event.asset_key), event):
            yield event

        partitions = private.partition_descriptions(self._instance, self._keys)
        years = StreamYears(self._connection, system_clock())
        for stream in blueprint.streams:
            key = blueprint.key(stream)
            is_synced = stream in facts and facts[stream].synced_at is not None
            yield from self._stream(stream, is_synced, years, shown.get(key), partitions[key])

    def _stream(
        self,
        stream: str,
        is_synced: bool,
        all_years: StreamYears,
        latest: dg.AssetMaterialization | None,
        partitions: dict[str, str | None],
    ) -> Iterator[dg.AssetMaterialization]:
        """Its years, then the whole table: the UI shows an asset by its last event."""
        blueprint, run, connection = self._blueprint, self._run, self._connection
        key, declared = blueprint.key(stream), blueprint.streams[stream]
        rows: Counter[int] = Counter()
        try:
            for file in Tables(connection.home.lake / connection.name).live(stream).files:
                rows[file.year or 0] += file.rows
        except DamagedTable:
            return  # A check says so.
        is_timed, landed = declared.consent_time_field is not None, run.landed(stream)
        is_asked = key in run.assets and not run.failed
        years = [all_years.describe(stream, y, rows[y]) for y in blueprint.years if is_timed]
        missing = self.missing_years[stream] = [y for y in years if y.status == "missing"]

        is_changed = any(map(_changes_rows, landed.values()))
        if untrue := partitions.keys() & {str(entry.year) for entry in missing}:
            private.remove_partitions(self._instance, key, untrue)
        for entry in (entry for entry in years if entry.status != "missing"):
            account = landed.get(entry.year, Account())
            is_owed = _changes_rows(account) or (is_asked and entry.year in run.years)
            if is_owed or partitions.get(str(entry.year)) != events.year_description(entry):
                more = (account.counts() | run.metadata) if account.received else {}
                is_changed = True
                yield events.year_materialization(key, entry, more)

        is_finished = any(stream in stored.finished for stored in run.stored)
        if not (rows or is_synced or is_finished or latest or len(missing) < len(years)):
            return
        event = dg.AssetMaterialization(key, metadata=events.table_metadata(declared, rows, years))
        is_owed = is_finished or (is_asked and not is_timed)
        if is_owed or is_changed or not _agrees(latest, event):
            counts = sum(landed.values(), Account()).counts() if run.stored else {}
            event = event.with_metadata({**event.metadata, **counts, **run.metadata})
            if run.years and is_timed:  # Dagster fails a backfill whose run reports no partition.
                self._instance.report_runless_asset_event(event)
            else:
                yield event

    def _remove_attempts(self, unfinished: set[str]) -> None:
        """A missing year shows as failed only while the run that failed it is the last."""
        if not (attempts := private.attempts(self._instance, self._keys)):
            return
        own = dg.RunsFilter(tags={CONNECTION_TAG: self._connection.name})
        last = {self._run.id} if self._run.id else set(self._instance.get_run_ids(own, limit=1))
        missing = {
            (self._blueprint.key(stream), str(entry.year))
            for stream, years in self.missing_years.items()
            for entry in years
        }
        outdated = [
            attempt
            for attempt in attempts
            if attempt.run_id not in unfinished
            and not (attempt.run_id in last and (attempt.key, attempt.partition) in missing)
        ]
        private.remove_attempts(self._instance, outdated)

    def _evaluations(self, findings: list[Finding]) -> Iterator[dg.AssetCheckEvaluation]:
        """The UI hides a result that is older than its asset's last event, so those come again."""
        shown = private.latest_evaluations(self._instance, self._keys)
        records = self._latest_records()
        for key, finding in self._by_asset(findings):
            record = records.get(key)
            target = record and private.CheckTarget(
                storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
            )
            event = events.check_evaluation(self._connection.home, key, finding, target)
            check = event.asset_check_key
            if shown.pop(check, None) != event or check in self._run.checks:
                yield event
        for check in shown.keys() & events.possible_checks(self._keys):
            private.remove_check(self._instance, check)  # There is no longer anything to judge by.

    def _by_asset(self, findings: list[Finding]) -> Iterator[tuple[dg.AssetKey, Finding]]:
        blueprint = self._blueprint
        name, settings = self._connection.name, self._connection.settings
        of_trace = {c: to_finding(name, settings, TRACE, c, Outcome()) for c in TRACE_CHECKS}
        of_trace |= {finding.check: finding for finding in findings if finding.stream == TRACE}
        yield from ((blueprint.trace_key, finding) for finding in of_trace.values())
        for finding in findings:
            if finding.stream in blueprint.streams:
                yield blueprint.key(finding.stream), finding

    def _latest_records(self) -> dict[dg.AssetKey, dg.EventLogRecord]:
        records = self._instance.get_asset_records([self._blueprint.source_key, *self._keys])
        entries = (record.asset_entry for record in records)
        return {
            entry.asset_key: entry.last_materialization_record
            for entry in entries
            if entry.last_materialization_record
        }


def _changes_rows(account: Account) -> bool:
    return bool(account.inserted or account.updated or account.deleted or account.growth)


def _agrees(shown: dg.AssetMaterialization | None, wanted: dg.AssetMaterialization) -> bool:
    """What is shown may also have the counts of the run that reported it."""
    return shown is not None and all(
        shown.metadata.get(name) == value for name, value in wanted.metadata.items()
    )
