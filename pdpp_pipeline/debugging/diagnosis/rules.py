"""The rules: first what the symptom says by itself, then what its circumstances change."""

import signal

from pdpp_pipeline.debugging.diagnosis import causes, codes
from pdpp_pipeline.debugging.diagnosis.case import Case
from pdpp_pipeline.debugging.diagnosis.model import Cause
from pdpp_pipeline.debugging.diagnosis.symptoms import Symptom
from pdpp_pipeline.protocol.report import Fault

_SILENT_ENDS = ("no_done", "cut_off")
_KILLS = (-signal.SIGKILL, 128 + signal.SIGKILL)  # The second is how a shell passes it on.
_SHAPES = ("wrong_type", "bad_format", "bad_enum", "out_of_range", "bad_contents", "other")
_PROBLEMS = {
    **dict.fromkeys((*_SHAPES, "undeclared", "missing"), causes.SHAPE_CHANGED),
    **dict.fromkeys(
        ("null", "emptied", "null_rate_jump", "rejected", "keys_churned"), causes.VALUES_LOST
    ),
    **dict.fromkeys(
        ("damaged", "counts_disagree", "unaccounted", "duplicate_key", "digest_differs"),
        causes.LAKE_DAMAGED,
    ),
    "never_had_a_row": causes.BADLY_SET_UP,
}
# What a changed library, or a changed delivery, could also explain.
_OF_THE_DATA = (causes.SHAPE_CHANGED, causes.VALUES_LOST, causes.CRASHED)
_OF_THE_CODE = (*_OF_THE_DATA, causes.PROTOCOL_BROKEN, causes.EXITED_EARLY, causes.NOT_STARTED)
# Each connection has its own credentials and input, so failing together there is chance.
_NEVER_SHARED = (causes.NOT_SIGNED_IN, causes.BADLY_SET_UP, causes.API_CHANGED, causes.CANCELLED)


def decide(case: Case) -> Cause:
    fault = case.result.error
    cause = _of_fault(case, fault) if fault else _of_symptom(case, case.symptoms[0])
    changes, is_open = case.changes, cause is causes.UNDECIDED_FAILURE
    if fault and cause not in _NEVER_SHARED and case.peers:
        upgraded = changes.runtime and (is_open or cause in _OF_THE_CODE)
        return causes.RUNTIME_CHANGED if upgraded else causes.FAILING_ALIKE
    if changes.api and (is_open or cause in _OF_THE_DATA):
        return causes.API_CHANGED
    # A new release of the connector brings new dependencies, and is itself the likelier cause.
    is_new_release = changes.connector and cause in _OF_THE_DATA
    if changes.dependencies and not is_new_release and (is_open or cause in _OF_THE_CODE):
        return causes.DEPENDENCIES_CHANGED
    if cause is causes.SHAPE_CHANGED and changes.connector:
        return causes.CONNECTOR_CHANGED
    if case.notes.kind == "webhook" and not changes.connector and cause in _OF_THE_DATA:
        return causes.DELIVERY_CHANGED
    if cause is causes.SHAPE_CHANGED and (case.last_good is None or _manifest_moved(case)):
        return causes.SHAPE_NEVER_FITTED
    return causes.BADLY_SET_UP if is_open and changes.options else cause


def _of_fault(case: Case, fault: Fault) -> Cause:
    ending, crash = case.ending, case.crash
    if case.result.status == "cancelled" and not ending.unanswered:
        return causes.CANCELLED
    if fault.kind in ("unreadable", "violation") and fault.code not in _SILENT_ENDS:
        return causes.PROTOCOL_BROKEN
    if ending.unanswered:
        return causes.NOT_SIGNED_IN
    if fault.code in _SILENT_ENDS and ending.exit_code in _KILLS:
        return causes.MACHINE_FAILED
    if fault.code in _SILENT_ENDS and not ending.exit_code:
        return causes.EXITED_EARLY
    if cause := codes.by_code(fault.code, fault.recovery_hint) or codes.by_status(case.http_status):
        return cause
    if fault.code == "not_found" or case.http_status == 404:
        same_address = case.last_good is not None and not case.changes.options
        return causes.API_CHANGED if same_address else causes.BADLY_SET_UP
    if crash and crash.exception in codes.MISSING_MODULE:
        return causes.NOT_STARTED
    if crash and crash.exception in codes.MISHANDLING:
        return causes.SHAPE_CHANGED if case.lacks_a_field and case.last_good else causes.CRASHED
    return (crash and codes.by_exception(crash.exception)) or causes.UNDECIDED_FAILURE


def _of_symptom(case: Case, symptom: Symptom) -> Cause:
    problem, check = symptom.problem, symptom.finding.check
    if check == "no_open_gaps":
        return codes.by_code(problem.kind) or causes.UNDECIDED_FINDING
    if check == "source_totals" and problem.kind == "disagrees" and problem.field is not None:
        return causes.VALUES_LOST  # A sum or a balance.
    if problem.kind in ("disagrees", "keys_missing") and not case.notes.reads_files:
        return causes.RECORDS_SHORT
    if problem.kind in ("null", "emptied", "null_rate_jump") and _came_with_a_new_field(case):
        return causes.SHAPE_CHANGED
    return _PROBLEMS.get(problem.kind, causes.UNDECIDED_FINDING)


def _came_with_a_new_field(case: Case) -> bool:
    """One field goes as another comes: the source has renamed it."""
    first = case.symptoms[0]
    return any(
        other.problem.kind == "undeclared"
        and (other.finding.stream, other.runs[0]) == (first.finding.stream, first.runs[0])
        for other in case.symptoms
    )


def _manifest_moved(case: Case) -> bool:
    """Whether it was the failing field's declaration that changed, and not the data."""
    if not case.symptoms:
        return False
    first = case.symptoms[0]
    return f"{first.finding.stream}.{first.problem.field}" in case.changes.schemas
