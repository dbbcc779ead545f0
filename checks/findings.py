"""What a check says. A finding holds counts, field names and trace positions, never values."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.store.ledger.streams import Place

FIRST_PLACES = 5
Severity = Literal["error", "warn"]


class Check(msgspec.Struct, frozen=True):
    severity: Severity
    promise: str
    next_step: str  # {name} is the connection.


CHECKS = {
    "values_match_schema": Check(
        "error",
        "Every value has the type, format, enum value and range that the manifest declares.",
        "Values that did not fit are in _rescued. Correct the connector, or the manifest if the"
        " source has changed.",
    ),
    "required_present": Check(
        "error",
        "No required field is missing, or null where the schema allows no null.",
        "Look at the trace there. Correct the connector, then run `pdpp sync {name} --full`.",
    ),
    "no_undeclared_fields": Check(
        "warn",
        "The data has no field that the manifest lacks.",
        "The values are in _rescued. Declare the fields in the manifest, and they become columns.",
    ),
    "fields_populated": Check(
        "warn",
        "Every declared field has values, and none has lost them.",
        "Check that the connector still reads the field. If it is rightly empty, run"
        " `pdpp accept {name} fields_populated --field FIELD --reason WHY`.",
    ),
    "references_resolve": Check(
        "warn",
        "Every foreign key points at a row.",
        "The other stream may be incomplete: see `pdpp gaps {name}`, or sync with --full.",
    ),
    "records_accounted": Check(
        "error",
        "No record was rejected, and the counts of trace and table agree.",
        "Rejected records are in {name}._rejected: correct the connector and sync with --full."
        " If the counts disagree, run `pdpp rebuild {name}`.",
    ),
    "no_open_gaps": Check(
        "error",
        "No skip, detail gap or uncovered period is open.",
        "`pdpp gaps {name}` lists each gap, and what to do about it.",
    ),
    "source_totals": Check(
        "error",
        "What landed agrees with every count, sum and balance that the source gave.",
        "`pdpp totals {name}` shows each figure. Sync with --full; if it stays, records are being"
        " lost or doubled.",
    ),
    "volume_steady": Check(
        "warn",
        "The connection has rows, and no full collection lacks keys that earlier ones had.",
        "The rows are kept, and listed in {name}.STREAM__missing. Check the connector's input and"
        " date range; if the source has dropped them, accept the finding.",
    ),
    "frozen_years_hold": Check(
        "error",
        "No frozen year has changed.",
        "Look at the earlier versions of that year. It freezes again after two runs that agree,"
        " or `pdpp thaw {name} YEAR` acknowledges the change.",
    ),
    "coverage_declared": Check(
        "warn",
        "The manifest says what the stream leaves out of the source.",
        "Add a coverage_statement to the stream in the manifest.",
    ),
}


class Problem(msgspec.Struct, omit_defaults=True):
    kind: str
    message: str
    count: int
    field: str | None = None
    positions: list[Place] = []
    by_year: dict[int, int] = {}
    id: str | None = None
    next_step: str | None = None
    accepted: str | None = None  # The owner's reason.


class Finding(msgspec.Struct, kw_only=True):
    connection: str
    stream: str
    check: str
    passed: bool
    severity: Severity
    fields: list[str]
    message: str
    next_step: str | None
    problems: list[Problem]
    accepted: list[Problem]
    notes: list[str]
    details: dict[str, Any]

    @property
    def is_error(self) -> bool:
        return not self.passed and self.severity == "error"

    @property
    def rank(self) -> int:
        """Worst first."""
        return 0 if self.is_error else 1 if not self.passed else 2 if self.accepted else 3


class Outcome(msgspec.Struct):
    """What a check function returns; the owner's acceptances are applied afterwards."""

    problems: list[Problem] = []
    notes: list[str] = []
    details: dict[str, Any] = {}


def to_finding(
    connection: str, settings: ConnectionSettings, stream: str, check: str, outcome: Outcome
) -> Finding:
    for problem in outcome.problems:
        acceptance = settings.acceptance(check, stream, problem.field, problem.id)
        problem.accepted = acceptance.reason if acceptance else None
    open_problems = [problem for problem in outcome.problems if problem.accepted is None]
    accepted = [problem for problem in outcome.problems if problem.accepted is not None]
    message, next_step = CHECKS[check].promise, None
    if open_problems:
        message = _summary(open_problems)
        step = open_problems[0].next_step or CHECKS[check].next_step
        next_step = step.replace("{name}", connection).replace("STREAM", stream)
    elif accepted:
        message = f"Accepted: {_summary(accepted)}"
    return Finding(
        connection=connection,
        stream=stream,
        check=check,
        passed=not open_problems,
        severity=CHECKS[check].severity,
        fields=sorted({problem.field for problem in open_problems if problem.field is not None}),
        message=message,
        next_step=next_step,
        problems=open_problems,
        accepted=accepted,
        notes=outcome.notes,
        details=outcome.details,
    )


def first_places(places: Iterable[Place]) -> list[Place]:
    return sorted(places)[:FIRST_PLACES]


def _summary(problems: list[Problem]) -> str:
    shown = list(dict.fromkeys(problem.message for problem in problems))
    more = f"; and {len(shown) - 3} more" if len(shown) > 3 else ""
    return "; ".join(shown[:3]) + more + "."
