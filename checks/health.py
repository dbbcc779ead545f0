"""Findings gathered by stream, for people to read at a glance."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pdpp_pipeline.checks.findings import Finding

_STATES = ("error", "warn", "accepted", "ok")


@dataclass(frozen=True)
class StreamHealth:
    name: str
    findings: dict[str, Finding]

    @property
    def is_available(self) -> bool:
        return bool(self._detail("coverage_declared", "available") is not False)

    @property
    def rank(self) -> int:
        return min(f.rank for f in self.findings.values()) if self.is_available else len(_STATES)

    @property
    def state(self) -> str:
        return _STATES[self.rank] if self.is_available else "n/a"

    @property
    def rows(self) -> int | None:
        rows: int | None = self._detail("records_accounted", "rows")
        return rows

    @property
    def totals(self) -> str:
        if (finding := self.findings.get("source_totals")) is None:
            return "unknown" if self.rows is not None else ""
        failing = len(finding.problems) + len(finding.accepted)
        stated = finding.details.get("figures", failing)
        return f"{failing:,} of {stated:,} differ" if failing else f"{stated:,} met"

    @property
    def coverage(self) -> str:
        if "coverage_declared" not in self.findings or not self.is_available:
            return "" if self.is_available else "not available"
        statement = self._detail("coverage_declared", "coverage_statement") or {}
        return str(statement.get("kind") or "not stated").replace("_", " ")

    @property
    def failing(self) -> list[str]:
        return [check for check, finding in self.findings.items() if not finding.passed]

    @property
    def notes(self) -> list[str]:
        return [note for finding in self.findings.values() for note in finding.notes]

    @property
    def account(self) -> list[dict[str, Any]]:
        return self._detail("records_accounted", "account") or []

    @property
    def fill_rates(self) -> dict[str, float]:
        return self._detail("fields_populated", "fill_rates") or {}

    def _detail(self, check: str, key: str) -> Any:
        return self.findings[check].details.get(key) if check in self.findings else None


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def stream_health(findings: Iterable[Finding]) -> list[StreamHealth]:
    """Worst first."""
    by_stream: dict[str, dict[str, Finding]] = {}
    for finding in findings:
        by_stream.setdefault(f"{finding.connection}.{finding.stream}", {})[finding.check] = finding
    streams = [StreamHealth(name, own) for name, own in by_stream.items()]
    return sorted(streams, key=lambda stream: (stream.rank, stream.name))
