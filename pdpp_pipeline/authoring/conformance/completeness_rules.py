"""What a connector says it covers, and whether it meets the totals that it states."""

from pdpp_pipeline.authoring.conformance.findings import Findings, Place
from pdpp_pipeline.authoring.conformance.memory_lake import MemoryLake
from pdpp_pipeline.authoring.conformance.trial import Trial
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import Total
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of
from pdpp_pipeline.store.ledger.totals import StoredTotal, total_id


def check_coverage(findings: Findings, manifest: Manifest) -> None:
    for name, stream in manifest.streams.items():
        statement = stream.coverage_statement
        if statement is None or statement.kind not in ("full", "curated_subset"):
            message = "Give it a coverage_statement whose kind is full or curated_subset."
            findings.fail("coverage_declared", message, None, name)
        elif statement.kind == "curated_subset" and not _says_something(statement.omitted):
            message = "It is a curated subset, and its coverage_statement names nothing omitted."
            findings.fail("omissions_named", message, None, name)
    findings.shown("coverage_declared")


def _says_something(omitted: object) -> bool:
    if isinstance(omitted, str):
        return omitted.strip(" .").lower() not in ("", "nothing", "none", "todo")
    return isinstance(omitted, list | dict) and bool(omitted)


def check_accounts(findings: Findings, manifest: Manifest, trial: Trial) -> None:
    """Of a run that succeeded."""
    report = trial.verdict.report
    for (name, reason), count in report.left_out.items():
        stream = manifest.streams.get(name or "")
        statement = stream.coverage_statement if stream else None
        if count and statement and not _says_something(statement.omitted):
            message = f"It leaves records out ({reason}), and its coverage_statement omits nothing."
            findings.fail("omissions_named", message, trial.end, name)
    findings.shown("omissions_named")
    for gap in trial.verdict.gaps:
        if gap.kind == "coverage":
            message = f"Details are neither sent nor reported as gaps ({gap.reason})."
            findings.fail("details_accounted", message, trial.place(gap.at), gap.stream)
    if report.coverage:
        findings.shown("details_accounted")


class Totals:
    """The totals in force on one connection."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._in_force: dict[str, tuple[Total, Place, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._in_force)

    def update(self, trial: Trial) -> None:
        report = trial.verdict.report
        for at, total in report.totals:
            self._in_force[total_id(total)] = total, trial.place(at), report.received[total.stream]
            if total.withdrawn:
                del self._in_force[total_id(total)]
        for at, coverage in report.coverage:
            if coverage.considered is not None and coverage.covered is not None:
                name = f"considered under {coverage.state_stream}"
                total = Total(
                    coverage.stream, coverage.considered, relation="at_least", basis="run", id=name
                )
                self._in_force[total_id(total)] = total, trial.place(at), coverage.covered

    def unmet(self, lake: MemoryLake) -> list[tuple[Total, Place]]:
        return [
            (total, place)
            for total, place, received in self._in_force.values()
            if total.stream not in self._manifest.streams
            or not StoredTotal("", total).is_met_by(
                received if total.basis == "run" else self._measure(total, lake)
            )
        ]

    def _measure(self, total: Total, lake: MemoryLake) -> float:
        rows = [row.data or {} for row in lake.rows(total.stream)]
        rows = [row for row in rows if self._counts(total, row)]
        if total.measure == "count":
            return len(rows)
        values = (row.get(total.field or "") for row in rows)
        summed = sum(value for value in values if isinstance(value, int | float))
        return summed + (total.opening if total.measure == "balance" else 0)

    def _counts(self, total: Total, row: Json) -> bool:
        if any(row.get(field) != value for field, value in total.where.items()):
            return False
        if total.period is None:
            return True
        field = total.period.field or self._manifest.streams[total.stream].consent_time_field
        moment = moment_of(row.get(field or ""))
        return moment is not None and total.period.holds(moment)
