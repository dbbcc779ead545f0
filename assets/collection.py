"""The body of every Dagster run of a connection: collect, archive, check, and say so in events."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from pdpp_pipeline.assets import events
from pdpp_pipeline.assets.liveness import fail_dead_runs
from pdpp_pipeline.assets.specs import TRACE_CHECKS, Blueprint
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.checks.findings import Finding, Outcome, to_finding
from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose
from pdpp_pipeline.debugging.diagnosis.model import Diagnosis
from pdpp_pipeline.errors import PdppError, UsageError, storage_errors
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.names import TRACE
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.report import Report
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.notices import report_problems
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.runs.unattended import problems_to_report
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import run_at
from pdpp_pipeline.store.ledger.years import stored_years
from pdpp_pipeline.store.results import RunResult, not_started, storage_failure
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_SECONDS_TO_WAIT_FOR_ANOTHER_RUN = 600


@dataclass
class Caller:
    """What the command line adds to a run in its own process, and what it gets back."""

    request: RunRequest = field(default_factory=RunRequest)
    observer: Observer | None = None
    result: RunResult | None = None
    findings: list[Finding] = field(default_factory=list)
    refused: bool = False


class _RunLog(Observer):
    def __init__(self, log: Any, also: Observer | None) -> None:
        self._log, self._also = log, also

    def inform(self, text: str) -> None:
        self._log.info(text)

    def warn(self, text: str) -> None:
        self._log.warning(text)
        if self._also:
            self._also.warn(text)

    def progress(self, batch: Batch, report: Report) -> None:
        if self._also:
            self._also.progress(batch, report)

    def pause_display(self, paused: bool) -> None:
        if self._also:
            self._also.pause_display(paused)


@dataclass
class Collection:
    blueprint: Blueprint
    context: dg.OpExecutionContext
    caller: Caller
    outputs: set[dg.AssetKey]  # The assets that this step owes a result.
    checks: set[dg.AssetCheckKey]

    def __post_init__(self) -> None:
        self._connection = self.blueprint.connection
        self._log = _RunLog(self.context.log, self.caller.observer)

    def run(self, request: RunRequest) -> Iterator[Any]:
        home, name, context = self._connection.home, self._connection.name, self.context
        request = dataclasses.replace(request, dagster_run_id=context.run_id)
        with locked(home, name, wait=_SECONDS_TO_WAIT_FOR_ANOTHER_RUN):
            fail_dead_runs(home, context.instance, name, holder=context.run_id)
            result = self.caller.result = self._sync(request)
            if result.run_id or result.skipped:
                yield from self._materializations(request, result)
                yield from self.check()
            problems = problems_to_report(result, self.caller.findings)
            report_problems(home, name, problems, self._log.warn)
        if result.failed:
            raise events.failure(result, self._diagnosis(result))

    def check(self) -> Iterator[dg.AssetCheckEvaluation]:
        """Starts no connector."""
        connection, blueprint = self._connection, self.blueprint
        with ready_for_audit(connection, self._log.warn):
            findings = self.caller.findings = audit(connection)
        reported = {finding.check for finding in findings if finding.stream == TRACE}
        clean = [
            to_finding(connection.name, connection.settings, TRACE, check, Outcome())
            for check in TRACE_CHECKS
            if check not in reported
        ]
        for finding in (*clean, *findings):
            is_stream = finding.stream in blueprint.streams
            key = blueprint.key(finding.stream) if is_stream else blueprint.trace_key
            if dg.AssetCheckKey(key, finding.check) in self.checks:
                yield events.check_evaluation(connection.home, key, finding)

    def _sync(self, request: RunRequest) -> RunResult:
        try:
            with storage_errors(self._connection.home.root):
                result = sync(self._connection, request, self._log)
        except UsageError as error:
            self.caller.refused = True
            return not_started(self._connection.name, str(error))
        except (PdppError, OSError) as error:
            return storage_failure(self._connection.name, error)
        for note in result.notes:
            self._log.inform(note)
        return result

    def _diagnosis(self, result: RunResult) -> Diagnosis | None:
        if result.run_id is None:
            return None
        try:
            return diagnose(Trace(self._connection.home, result.run_id), audit)
        except Exception as error:  # It must never take the place of the run's own failure.
            self._log.warn(f"The run could not be diagnosed ({type(error).__name__}).")
            return None

    def _materializations(self, request: RunRequest, result: RunResult) -> Iterator[Any]:
        blueprint, home, name = self.blueprint, self._connection.home, self._connection.name
        lines = archive_runs(home, name)
        with open_ledger(home, name) as ledger:
            stored = run_at(ledger, sequence_of(result.run_id)) if result.run_id else None
            years = stored_years(ledger)
        if stored and not result.failed and request.kind in ("sync", "full"):
            yield dg.AssetMaterialization(
                blueprint.source_key, metadata=events.run_metadata(result)
            )
        metadata = events.run_metadata(result) | {"lines": lines.get(result.run_id or "", 0)}
        yield self._result(blueprint.trace_key, metadata)
        for stream in blueprint.streams if request.streams is None else request.streams:
            if result.failed and not (stored and stream in stored.finished):
                continue
            landed = stored.years.get(stream, {}) if stored else {}
            after = events.StreamEvents(blueprint, stream, result, landed, years)
            is_timed = blueprint.streams[stream].consent_time_field is not None
            if request.years is None:
                yield from after.partitions(after.touched_years())
                yield self._result(blueprint.key(stream), after.metadata)
            elif is_timed:
                # A result would mark every year alike. Frozen ones are reported too, or the
                # backfill would end as failed.
                yield from after.partitions(list(range(request.years[0], request.years[1] + 1)))
            else:
                yield self._result(blueprint.key(stream), after.metadata)

    def _result(self, key: dg.AssetKey, metadata: events.Metadata) -> Any:
        if key in self.outputs:
            return dg.MaterializeResult(asset_key=key, metadata=metadata)
        return dg.AssetMaterialization(key, metadata=metadata)
