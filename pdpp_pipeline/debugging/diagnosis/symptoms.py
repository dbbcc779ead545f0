"""The failing checks that a run answers for."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pdpp_pipeline.checks.findings import Finding, Problem
from pdpp_pipeline.store.ledger.streams import Place, StreamFacts
from pdpp_pipeline.store.traces.store import sequence_of

# Their positions are of the rows that went missing, not of the run that lacked them.
_ABSENCES = ("keys_missing", "keys_churned")


class Symptom(NamedTuple):
    finding: Finding
    problem: Problem
    runs: list[str]  # Those that it is known to come from, the earliest first.

    def place_in(self, run_id: str) -> Place | None:
        """In that run if it has one there, or else the first."""
        return min(self.problem.positions, key=lambda place: place.run_id != run_id, default=None)


def symptoms_of(
    findings: Iterable[Finding], facts: Mapping[str, StreamFacts], latest_run: str
) -> list[Symptom]:
    """Errors first. One that points at no run is put down to the latest."""
    symptoms = []
    for finding in sorted(findings, key=lambda finding: not finding.is_error):
        for problem in finding.problems:
            runs = sorted({place.run_id for place in problem.positions}, key=sequence_of)
            if problem.kind in _ABSENCES and (full := facts[finding.stream].last_full):
                runs = [full.run_id]
            elif not runs and finding.check == "volume_steady" and problem.id:
                runs = [problem.id]  # The run whose log ends with a refusal.
            symptoms.append(Symptom(finding, problem, runs or [latest_run]))
    return symptoms


def answerable(symptoms: list[Symptom], run_id: str) -> list[Symptom]:
    """Those that had begun by this run. Among errors and among warnings, its own come first."""
    begun = [s for s in symptoms if sequence_of(s.runs[0]) <= sequence_of(run_id)]
    return sorted(
        begun, key=lambda s: (not s.finding.is_error, not s.problem.positions, run_id not in s.runs)
    )
