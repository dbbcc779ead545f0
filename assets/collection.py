"""The body of every Dagster run of a connection: collect, archive, and report what changed."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
import msgspec

from pdpp_pipeline.assets import events
from pdpp_pipeline.assets.liveness import fail_dead_runs
from pdpp_pipeline.assets.private import batched_writes
from pdpp_pipeline.assets.projection import Projection, ReportingRun
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose
from pdpp_pipeline.debugging.diagnosis.model import Diagnosis
from pdpp_pipeline.errors import PdppError, UsageError, storage_errors
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.report import Report
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.backfill import backfill
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.notices import report_problems
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.runs.unattended import problems_to_report
from pdpp_pipeline.runs.year_list import describe_years
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import run_at
from pdpp_pipeline.store.results import RunResult, not_started, nothing_to_collect, storage_failure
from pdpp_pipeline.store.traces.store import Trace, sequence_of

BACKFILL_TAG = "dagster/backfill"
_COLLECTED_TAG = "pdpp/collected"
_SECONDS_TO_WAIT_FOR_ANOTHER_RUN = 600


@dataclass
class Caller:
    """What the command line adds to a run in its own process, and what it gets back."""

    request: RunRequest = field(default_factory=RunRequest)
    observer: Observer | None = None
    result: RunResult | None = None
    earlier_results: list[RunResult] = field(default_factory=list)  # Of a backfill's ranges.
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
    shares_a_backfill: bool = False

    def __post_init__(self) -> None:
        self._connection = self.blueprint.connection
        self._log = _RunLog(self.context.log, self.caller.observer)

    def run(self, request: RunRequest) -> Iterator[Any]:
        home, name, context = self._connection.home, self._connection.name, self.context
        request = dataclasses.replace(request, dagster_run_id=context.run_id)
        with locked(home, name, wait=_SECONDS_TO_WAIT_FOR_ANOTHER_RUN):
            fail_dead_runs(home, context.instance, name, holder=context.run_id)
            with batched_writes(context.instance, on=False):
                results = self._shared_outcome() or self._collect(request)
            *self.caller.earlier_results, result = results
            self.caller.result = result
            if result.error is None or result.error.code != "storage":
                yield from self._report(self._reporting_run(request, results))
            problems = problems_to_report(result, self.caller.findings)
            report_problems(home, name, problems, self._log.warn)
        if result.failed:
            raise events.failure(home, result, self._diagnosis(result))

    def check(self) -> Iterator[Any]:
        """Starts no connector."""
        yield from self._report(ReportingRun(self.context.run_id, checks=self.checks))

    def _shared_outcome(self) -> list[RunResult] | None:
        """Dagster splits a backfill into several runs. The first collects for them all."""
        run, instance, name = self.context.run, self.context.instance, self._connection.name
        if not self.shares_a_backfill:
            return None
        tags = {BACKFILL_TAG: run.tags[BACKFILL_TAG], _COLLECTED_TAG: name}
        for first in instance.get_runs(dg.RunsFilter(tags=tags)):
            if first.is_failure_or_canceled:
                return [not_started(name, f"The run {first.run_id} of this backfill failed.")]
            note = f"The run {first.run_id} has collected for all of this backfill."
            return [msgspec.structs.replace(nothing_to_collect(name), notes=[note])]
        instance.add_run_tags(run.run_id, {_COLLECTED_TAG: name})
        return None

    def _collect(self, request: RunRequest) -> list[RunResult]:
        connection, results = self._connection, list[RunResult]()
        try:
            with storage_errors(connection.home.root):
                if request.years is None:
                    results.append(sync(connection, request, self._log))
                else:
                    results.extend(backfill(connection, request, self._log))
        except UsageError as error:
            self.caller.refused = True
            results.append(not_started(connection.name, str(error)))
        except (PdppError, OSError) as error:
            results.append(storage_failure(connection.name, error))
        for note in (note for result in results for note in result.notes):
            self._log.inform(note)
        return results

    def _reporting_run(self, request: RunRequest, results: list[RunResult]) -> ReportingRun:
        home, name = self._connection.home, self._connection.name
        lines, run_ids = archive_runs(home, name), [r.run_id for r in results if r.run_id]
        with open_ledger(home, name) as ledger:
            stored = [run for i in run_ids if (run := run_at(ledger, sequence_of(i)))]
        first, last = request.years or (1, 0)
        return ReportingRun(
            self.context.run_id,
            results[-1],
            stored,
            self.outputs,
            self.checks,
            set(range(first, last + 1)) - request.except_years,
            sum(lines.get(run_id, 0) for run_id in run_ids),
        )

    def _report(self, run: ReportingRun) -> Iterator[Any]:
        blueprint = Blueprint.of(self._connection, min(run.years, default=None))
        projection = Projection(self.context.instance, blueprint, run)
        for event in projection.changes(self._log):
            is_whole = isinstance(event, dg.AssetMaterialization) and event.partition is None
            if is_whole and event.asset_key in self.outputs:
                yield dg.MaterializeResult(asset_key=event.asset_key, metadata=event.metadata)
            else:
                yield event
        self.caller.findings = projection.findings
        missing: dict[str, set[int]] = {}
        for stream, years in projection.missing_years.items():
            if blueprint.key(stream) in self.outputs and not run.failed:
                for entry in (entry for entry in years if entry.year in run.years):
                    missing.setdefault(entry.why, set()).add(entry.year)
        for why, still in missing.items():
            self._log.warn(f"Still missing: {describe_years(still)}. The reason: {why}.")

    def _diagnosis(self, result: RunResult) -> Diagnosis | None:
        if result.run_id is None:
            return None
        try:
            return diagnose(Trace(self._connection.home, result.run_id))
        except Exception as error:  # It must never take the place of the run's own failure.
            self._log.warn(f"The run could not be diagnosed ({type(error).__name__}).")
            return None
