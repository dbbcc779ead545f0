"""The one step of a Dagster run of a connection: it collects, and reports what changed."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg
import msgspec

from pdpp_pipeline.assets import events
from pdpp_pipeline.assets.collection import Collected, collect, concluded
from pdpp_pipeline.assets.liveness import fail_dead_runs
from pdpp_pipeline.assets.private import batched_writes, report_planned
from pdpp_pipeline.assets.projection import Projection, ReportingRun
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.year_list import describe_years
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import run_at
from pdpp_pipeline.store.results import RunResult, not_started, nothing_to_collect
from pdpp_pipeline.store.traces.store import sequence_of

# Waits for a collection that goes on in another thread, and passes on what that says meanwhile.
Awaited = Callable[[Observer], Collected]
BACKFILL_TAG = "dagster/backfill"
_COLLECTED_TAG = "pdpp/collected"
_SECONDS_TO_WAIT_FOR_ANOTHER_RUN = 600


class _RunLog(Observer):
    def __init__(self, log: Any) -> None:
        self._log = log

    def inform(self, text: str) -> None:
        self._log.info(text)

    def warn(self, text: str) -> None:
        self._log.warning(text)


@dataclass
class Step:
    blueprint: Blueprint
    context: dg.OpExecutionContext
    outputs: set[dg.AssetKey]  # The assets that it owes a result.
    checks: set[dg.AssetCheckKey]
    shares_a_backfill: bool = False

    def __post_init__(self) -> None:
        self._connection, self._log = self.blueprint.connection, _RunLog(self.context.log)
        self._announced: set[dg.AssetKey] = set()

    def run(self, request: RunRequest) -> Iterator[Any]:
        connection, context = self._connection, self.context
        request = dataclasses.replace(request, dagster_run_id=context.run_id)
        with locked(connection.home, connection.name, wait=_SECONDS_TO_WAIT_FOR_ANOTHER_RUN):
            self._fail_dead_runs()
            if shared := self._shared_result():
                collected = Collected(request, [shared])
            else:
                self._announce_the_trace()
                collected = collect(connection, request, self._log)
            with concluded(connection, collected, self._log):
                yield from self._report(collected)
        self._fail_with(collected)

    def follow(self, awaited: Awaited) -> Iterator[Any]:
        """A command's own run, for which the command holds the lock and collects."""
        self._fail_dead_runs()
        with batched_writes(self.context.instance, on=False):
            collected = awaited(self._log)
        yield from self._report(collected)
        self._fail_with(collected)

    def check(self) -> Iterator[Any]:
        """Starts no connector."""
        with ready_for_audit(self._connection, self._log.warn):
            run = ReportingRun(self.context.run_id, checks=self.checks)
            yield from self._events(self._projection(run), audit(self._connection))

    def _fail_dead_runs(self) -> None:
        home, name, context = self._connection.home, self._connection.name, self.context
        fail_dead_runs(home, context.instance, name, holder=context.run_id)

    def _announce_the_trace(self) -> None:
        """So that the graph shows a failure of any job. A backfill shows its own, on its years."""
        key = self.blueprint.trace_key
        if key not in self.outputs and BACKFILL_TAG not in self.context.run.tags:
            report_planned(self.context, key)
            self._announced = {key}

    def _fail_with(self, collected: Collected) -> None:
        if collected.result.failed:
            raise events.failure(self._connection.home, collected.result, collected.diagnosis)

    def _shared_result(self) -> RunResult | None:
        """Dagster splits a backfill into several runs. The first collects for them all."""
        run, instance, name = self.context.run, self.context.instance, self._connection.name
        if not self.shares_a_backfill:
            return None
        tags = {BACKFILL_TAG: run.tags[BACKFILL_TAG], _COLLECTED_TAG: name}
        for first in instance.get_runs(dg.RunsFilter(tags=tags)):
            if first.is_failure_or_canceled:
                return not_started(name, f"The run {first.run_id} of this backfill failed.")
            note = f"The run {first.run_id} has collected for all of this backfill."
            return msgspec.structs.replace(nothing_to_collect(name), notes=[note])
        instance.add_run_tags(run.run_id, {_COLLECTED_TAG: name})
        return None

    def _report(self, collected: Collected) -> Iterator[Any]:
        if collected.findings is None:
            return
        run_ids = [result.run_id for result in collected.results if result.run_id]
        with open_ledger(self._connection.home, self._connection.name) as ledger:
            stored = list(filter(None, (run_at(ledger, sequence_of(i)) for i in run_ids)))
        first, last = collected.request.years or (1, 0)
        run = ReportingRun(
            self.context.run_id,
            collected.result,
            stored,
            self.outputs | self._announced,
            self.checks,
            set(range(first, last + 1)) - collected.request.except_years,
            collected.trace_lines,
        )
        projection = self._projection(run)
        yield from self._events(projection, collected.findings)
        collected.still_missing = [] if run.failed else self._still_missing(projection, run.years)
        for sentence in collected.still_missing:
            self._log.warn(sentence)

    def _projection(self, run: ReportingRun) -> Projection:
        """The run may have landed a year earlier than any before."""
        blueprint = Blueprint.of(self._connection, min(run.years, default=None))
        return Projection(self.context.instance, blueprint, run)

    def _events(self, projection: Projection, findings: list[Finding]) -> Iterator[Any]:
        for event in projection.changes(findings):
            is_whole = isinstance(event, dg.AssetMaterialization) and event.partition is None
            if is_whole and event.asset_key in self.outputs:
                yield dg.MaterializeResult(asset_key=event.asset_key, metadata=event.metadata)
            else:
                yield event

    def _still_missing(self, projection: Projection, asked: set[int]) -> list[str]:
        by_reason: dict[str, set[int]] = {}
        for stream, years in projection.missing_years.items():
            if self.blueprint.key(stream) in self.outputs:
                for entry in (entry for entry in years if entry.year in asked):
                    by_reason.setdefault(entry.why, set()).add(entry.year)
        return [
            f"Still missing: {describe_years(years)}. The reason: {why}."
            for why, years in by_reason.items()
        ]
