"""What a check says. A finding holds counts, field names and trace positions, never values."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

import msgspec

from pdpp_pipeline.checks.catalog import CHECKS as CHECKS
from pdpp_pipeline.checks.catalog import Severity
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.store.ledger.streams import Place

FIRST_PLACES = 5
_MOST_TOLD = 3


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
    example: str | None = None  # A file and a place in the input. Private: not for Dagster.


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
    def explanation(self) -> str:
        """What is wrong and what to do, for a reader who sees nothing else."""
        return f"{self.message} {self.next_step}" if self.next_step else self.message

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
    words = CHECKS[check]
    message, next_step = words.promise, None
    if open_problems:
        message = _summary(open_problems, words.meaning)
        steps: dict[str, Problem] = {}
        for problem in open_problems[:_MOST_TOLD]:
            steps.setdefault(problem.next_step or words.next_step, problem)
        next_step = " ".join(_filled(step, connection, stream, p) for step, p in steps.items())
    elif accepted:
        message = _summary(accepted, "Accepted")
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


def _summary(problems: list[Problem], lead: str) -> str:
    told = list(dict.fromkeys(problem.message for problem in problems))
    more = len(told) - _MOST_TOLD
    if not lead:
        return ". ".join(told[:_MOST_TOLD]) + f". There are {more} more" * (more > 0) + "."
    return f"{lead}: {'; '.join(told[:_MOST_TOLD])}" + f"; and {more} more" * (more > 0) + "."


def _filled(step: str, connection: str, stream: str, problem: Problem) -> str:
    """Names go into commands, so they are quoted. A table's name differs from a stream's."""
    step = step.replace("{name}.{stream}", f"{connection}.{table_name(stream)}")
    values = {"name": connection, "stream": stream, "field": problem.field, "id": problem.id}
    return re.sub(
        r"\{(name|stream|field|id)\}", lambda m: shlex.quote(values[m[1]] or m[1].upper()), step
    )
