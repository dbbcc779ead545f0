"""A run's diagnosis, from what is stored. It starts no connector and changes nothing."""

import shlex
from collections.abc import Callable, Iterable

import msgspec

from pdpp_pipeline.checks.audit import audited
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.debugging.diagnosis import causes
from pdpp_pipeline.debugging.diagnosis.case import Case
from pdpp_pipeline.debugging.diagnosis.citing import evidence_of
from pdpp_pipeline.debugging.diagnosis.model import Diagnosis
from pdpp_pipeline.debugging.diagnosis.rules import decide
from pdpp_pipeline.debugging.diagnosis.symptoms import Symptom, answerable, symptoms_of
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.protocol.report import Fault
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs, run_at
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_NULLS = ("null", "missing", "emptied", "null_rate_jump", "null_for_one_type", "never_populated")


def diagnose(
    trace: Trace,
    audit: Callable[[Connection], Iterable[Finding]] = audited,
    *,
    check: str | None = None,
    stream: str | None = None,
) -> Diagnosis:
    """Of the run's failure, or else of its worst finding. `check` and `stream` choose a finding."""
    result = _result(trace)
    asked = " on ".join(filter(None, [check or "A check", stream])) if check or stream else ""
    if asked:
        result = msgspec.structs.replace(result, error=None)
    loaded = load_connections(trace.home, [trace.connection])[trace.connection]
    connection = loaded if isinstance(loaded, Connection) else None
    symptoms: list[Symptom] = []
    failing: list[Symptom] = []
    if result.error is None:
        if not isinstance(loaded, Connection):
            raise loaded
        failing = _symptoms(loaded, audit(loaded))
        chosen = [symptom for symptom in failing if _is_asked_for(symptom.finding, check, stream)]
        if not (symptoms := answerable(chosen, trace.run_id)):
            return _no_fault(trace, result, chosen, asked)
    case = Case(connection, trace, result, symptoms, answerable(failing, trace.run_id))
    cause = decide(case)
    step = cause.next_step.format(name=trace.connection, run=case.origin.run_id)
    if symptoms and cause is causes.UNDECIDED_FINDING:
        step = symptoms[0].finding.next_step or step
    elif symptoms and cause.needs_owner:
        step = symptoms[0].finding.explanation
    guide = connection.cwd / "AGENTS.md" if connection else None
    return Diagnosis(
        run_id=trace.run_id,
        category=cause.category,
        owner=cause.owner,
        summary=cause.summary,
        evidence=list(evidence_of(case, cause)),
        next_step=step,
        reproduce=_command(trace.home, _reproduction(case)),
        agents_md=str(guide.resolve()) if guide and guide.is_file() else None,
        last_good_run=case.last_good.run_id if case.last_good else None,
        needs_owner=cause.needs_owner,
    )


def _is_asked_for(finding: Finding, check: str | None, stream: str | None) -> bool:
    """No run answers for coverage_declared, so that one counts only when it is named."""
    is_check = finding.check == check if check else finding.check != "coverage_declared"
    return is_check and stream in (None, finding.stream, table_name(finding.stream))


def _result(trace: Trace) -> RunResult:
    with open_ledger(trace.home, trace.connection) as ledger:
        if stored := run_at(ledger, sequence_of(trace.run_id)):
            return stored.result
    if is_locked(trace.home, trace.connection):
        raise UsageError(f"{trace.run_id} has not ended. `pdpp tail` follows it.")
    fault = Fault("storage", "The run was recorded, but is not in the ledger.", code="storage")
    return RunResult(run_id=trace.run_id, connection=trace.connection, status="failed", error=fault)


def _symptoms(connection: Connection, findings: Iterable[Finding]) -> list[Symptom]:
    with open_ledger(connection.home, connection.name) as ledger:
        return symptoms_of(findings, stream_facts(ledger), latest_runs(ledger, 1)[0].run_id)


def _no_fault(trace: Trace, result: RunResult, later: list[Symptom], asked: str) -> Diagnosis:
    ended = "succeeded" if result.status == "succeeded" else "was partial"
    step = "There is nothing to do."
    if later:
        step = f"A check fails because of a later run: `pdpp diagnose {later[0].runs[0]}`."
    summary = f"The run {ended}, and no check that fails now points at it."
    return Diagnosis(
        run_id=trace.run_id,
        category=None,
        owner=None,
        summary=f"{asked} does not fail because of this run." if asked else summary,
        next_step=step,
    )


def _reproduction(case: Case) -> list[str]:
    """It never touches the source."""
    name, trace = case.trace.connection, case.origin
    if case.result.error:
        if trace.cassette.exists():
            return ["sync", name, "--cassette", str(trace.cassette)]
        return ["replay", trace.run_id]
    finding, problem = case.symptoms[0][:2]
    if problem.kind in _NULLS and problem.field and not problem.field.startswith("-"):
        return ["why-null", f"{name}.{table_name(finding.stream)}", problem.field]
    return ["audit", name]


def _command(home: Home, arguments: list[str]) -> str:
    elsewhere = [] if Home.locate() == home else ["--home", str(home.root)]
    return shlex.join(["pdpp", *arguments, *elsewhere])
