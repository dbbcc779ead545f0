"""The work of every Dagster run of a connection: collect, archive, audit. It loads no Dagster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.errors import PdppError, UsageError, storage_errors
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.backfill import backfill
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.notices import report_problems
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.runs.unattended import problems_to_report
from pdpp_pipeline.store.results import RunResult, not_started, storage_failure
from pdpp_pipeline.store.traces.store import Trace

if TYPE_CHECKING:
    from pdpp_pipeline.debugging.diagnosis.model import Diagnosis


@dataclass
class Caller:
    """What the command line adds to a run in its own process, and what it gets back."""

    request: RunRequest = field(default_factory=RunRequest)
    observer: Observer | None = None
    result: RunResult | None = None
    earlier_results: list[RunResult] = field(default_factory=list)  # Of a backfill's ranges.
    findings: list[Finding] = field(default_factory=list)
    refused: bool = False


@dataclass
class Collected:
    """All that Dagster reports of a run."""

    request: RunRequest
    results: list[RunResult]  # A backfill may take several runs of the connector.
    refused: bool = False
    findings: list[Finding] | None = None  # None when the storage failed, so nothing was judged.
    trace_lines: int = 0
    diagnosis: "Diagnosis | None" = None
    still_missing: list[str] = field(default_factory=list)  # Sentences on a backfill's years.

    @property
    def result(self) -> RunResult:
        return self.results[-1]


def collect(connection: Connection, request: RunRequest, observer: Observer) -> Collected:
    """The caller holds the lock."""
    collected = Collected(request, [])
    try:
        with storage_errors(connection.home.root):
            if request.years is None:
                collected.results.append(sync(connection, request, observer))
            else:
                collected.results.extend(backfill(connection, request, observer))
    except UsageError as error:
        collected.refused = True
        collected.results.append(not_started(connection.name, str(error)))
    except (PdppError, OSError) as error:
        collected.results.append(storage_failure(connection.name, error))
    return collected


@contextmanager
def concluded(connection: Connection, collected: Collected, observer: Observer) -> Iterator[None]:
    """Fills in the rest of `collected`. The tables stay as they were judged until the end."""
    home, name, result = connection.home, connection.name, collected.result
    for note in (note for each in collected.results for note in each.notes):
        observer.inform(note)
    if result.error and result.error.code == "storage":
        collected.diagnosis = _diagnosis(connection, result, observer)
        yield
    else:
        lines = archive_runs(home, name)
        collected.trace_lines = sum(lines.get(each.run_id or "", 0) for each in collected.results)
        collected.diagnosis = _diagnosis(connection, result, observer)
        with ready_for_audit(connection, observer.warn):
            collected.findings = audit(connection)
            yield
    problems = problems_to_report(result, collected.findings or [])
    report_problems(home, name, problems, observer.warn)


def _diagnosis(connection: Connection, result: RunResult, observer: Observer) -> "Diagnosis | None":
    if not result.failed or result.run_id is None:
        return None
    from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose

    try:
        return diagnose(Trace(connection.home, result.run_id))
    except Exception as error:  # It must never take the place of the run's own failure.
        observer.warn(f"The run could not be diagnosed ({type(error).__name__}).")
        return None
