"""The rules: first what the symptom says by itself, then what its circumstances change."""

import signal

from pdpp_pipeline.checks.gaps import NOT_COVERED
from pdpp_pipeline.debugging.diagnosis import causes, codes
from pdpp_pipeline.debugging.diagnosis.case import Case
from pdpp_pipeline.debugging.diagnosis.crash import Crash
from pdpp_pipeline.debugging.diagnosis.model import Cause
from pdpp_pipeline.debugging.diagnosis.symptoms import Symptom
from pdpp_pipeline.protocol.report import Fault

_SILENT_ENDS = ("no_done", "cut_off")
_KILLS = (-signal.SIGKILL, 128 + signal.SIGKILL)  # The second is how a shell passes it on.
_SHAPES = ("wrong_type", "bad_format", "bad_enum", "out_of_range", "bad_contents", "other")
_NULLS = ("null", "emptied", "null_rate_jump", "null_for_one_type")
# Signs that records are short, and the findings that would say why.
_SHORTFALLS = ("disagrees", "keys_missing", "never_had_a_row")
_EXPLANATIONS = (
    *("unauthorized", "forbidden", "rate_limited", "key_repeated", "keys_merged"),
    *("scale_jump", "cursor_stuck", NOT_COVERED),
)
_PROBLEMS = {
    **dict.fromkeys((*_SHAPES, "undeclared", "missing"), causes.SHAPE_CHANGED),
    **dict.fromkeys((*_NULLS, "rejected", "keys_churned"), causes.VALUES_LOST),
    **dict.fromkeys(("key_repeated", "keys_merged"), causes.KEYS_COLLIDE),
    **dict.fromkeys(
        ("damaged", "counts_disagree", "unaccounted", "duplicate_key", "digest_differs"),
        causes.LAKE_DAMAGED,
    ),
    "never_had_a_row": causes.BADLY_SET_UP,
    **dict.fromkeys(("unauthorized", "forbidden"), causes.NOT_SIGNED_IN),
    "rate_limited": causes.RATE_LIMITED,
    "cursor_stuck": causes.CURSOR_STUCK,
    "scale_jump": causes.UNIT_CHANGED,
    "unrecognised": causes.INPUT_UNKNOWN,
}
# What a changed library, or a changed delivery, could also explain.
_OF_THE_DATA = (causes.SHAPE_CHANGED, causes.VALUES_LOST, causes.UNIT_CHANGED, causes.CRASHED)
_OF_THE_CODE = (*_OF_THE_DATA, causes.PROTOCOL_BROKEN, causes.EXITED_EARLY, causes.NOT_STARTED)
# Each connection has its own credentials and input, so failing together there is chance.
_NEVER_SHARED = (
    *(causes.NOT_SIGNED_IN, causes.BADLY_SET_UP, causes.API_CHANGED, causes.RATE_LIMITED),
    *(causes.CANCELLED, causes.UNANSWERED, causes.CODE_REFUSED, causes.DOWNLOAD_MISSING),
)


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
    logged = codes.by_status(case.logged_status)
    if fault.kind in ("unreadable", "violation") and fault.code not in _SILENT_ENDS:
        # A connector that prints why it gave up, and exits, has more to say than the stray line.
        return (logged if fault.code == "unreadable_line" else None) or causes.PROTOCOL_BROKEN
    if ending.unanswered:
        return causes.UNANSWERED
    if fault.code in _SILENT_ENDS and ending.exit_code in _KILLS:
        return causes.MACHINE_FAILED
    if case.ends_in_mid_line and not crash:
        return causes.EXITED_EARLY
    if fault.code in _SILENT_ENDS and not ending.exit_code:
        return logged or causes.EXITED_EARLY
    if cause := codes.by_code(fault.code, fault.recovery_hint) or codes.by_status(case.http_status):
        return cause
    if fault.code == "not_found" or case.http_status == 404:
        same_address = case.last_good is not None and not case.changes.options
        return causes.API_CHANGED if same_address else causes.BADLY_SET_UP
    return _of_crash(case, crash, logged) if crash else logged or causes.UNDECIDED_FAILURE


def _of_crash(case: Case, crash: Crash, logged: Cause | None) -> Cause:
    if crash.exception in codes.MISSING_MODULE:
        return causes.NOT_STARTED
    if crash.exception in codes.MISHANDLING:
        # Code that reads a refusal's body as if it were data fails in these ways too.
        if logged is causes.NOT_SIGNED_IN:
            return logged
        return causes.SHAPE_CHANGED if case.lacks_a_field and case.last_good else causes.CRASHED
    return codes.by_exception(crash.exception) or logged or causes.CRASHED


def _of_symptom(case: Case, symptom: Symptom) -> Cause:
    problem, check = symptom.problem, symptom.finding.check
    if check == "no_open_gaps":
        if problem.kind == NOT_COVERED:
            return causes.DOWNLOAD_MISSING if case.notes.reads_files else causes.PERIOD_WITHHELD
        return codes.by_code(problem.kind) or causes.UNDECIDED_FINDING
    if check == "coverage_declared":
        return causes.UNDECIDED_FINDING
    if problem.kind in _SHORTFALLS and (explanation := _explanation(case, symptom)):
        return _of_symptom(case, explanation)
    if check == "source_totals" and problem.kind == "disagrees" and problem.field is not None:
        return causes.VALUES_LOST  # A sum or a balance.
    if problem.kind in ("disagrees", "keys_missing") and not case.notes.reads_files:
        return causes.RECORDS_SHORT
    if problem.kind in (*_NULLS, "never_populated") and _came_with_a_new_field(case):
        return causes.SHAPE_CHANGED
    return _PROBLEMS.get(problem.kind, causes.UNDECIDED_FINDING)


def _explanation(case: Case, shortfall: Symptom) -> Symptom | None:
    """Another finding in the same stream that accounts for it. A unit explains only a sum."""
    for other in case.all_symptoms:
        kind = other.problem.kind
        fits = kind != "scale_jump" or other.problem.field == shortfall.problem.field
        if kind in _EXPLANATIONS and fits and other.finding.stream == shortfall.finding.stream:
            return other
    return None


def _came_with_a_new_field(case: Case) -> bool:
    """One field goes as another comes: the source has renamed it."""
    first = case.symptoms[0]
    return any(
        other.problem.kind == "undeclared"
        and other.finding.check == "no_undeclared_fields"
        and other.finding.stream == first.finding.stream
        and (other.runs[0] == first.runs[0] or not first.problem.positions)
        for other in case.all_symptoms
    )


def _manifest_moved(case: Case) -> bool:
    """Whether it was the failing field's declaration that changed, and not the data."""
    if not case.symptoms:
        return False
    first = case.symptoms[0]
    return f"{first.finding.stream}.{first.problem.field}" in case.changes.schemas
