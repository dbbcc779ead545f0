"""A run and its findings as Dagster events. They hold counts and positions, never values."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from pdpp_pipeline.assets.specs import Blueprint, column_schema
from pdpp_pipeline.checks.findings import Finding, Problem
from pdpp_pipeline.debugging.diagnosis.model import Diagnosis
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.web_address import page_url, run_url
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.years import Year
from pdpp_pipeline.store.results import RunResult

Metadata = dict[str, Any]
_MOST_ROWS = 50


def run_metadata(result: RunResult) -> Metadata:
    metadata: Metadata = {"status": result.status}
    if result.run_id and result.trace:
        metadata |= {"run": result.run_id, "trace": dg.MetadataValue.path(result.trace)}
    if result.notes:
        metadata["notes"] = dg.MetadataValue.text("\n".join(result.notes))
    return metadata


def failure(result: RunResult, diagnosis: Diagnosis | None) -> dg.Failure:
    description, metadata = result.cause, _failure_metadata(result)
    if diagnosis is not None:
        description += f"\n\nDiagnosis: {diagnosis.category} ({diagnosis.blame})."
        description += f" {diagnosis.summary}\nNext step: {diagnosis.next_step}"
        metadata = _diagnosis_metadata(diagnosis) | metadata
    return dg.Failure(description, metadata, allow_retries=False)


def _diagnosis_metadata(diagnosis: Diagnosis) -> Metadata:
    evidence = [{"kind": item.kind, "evidence": item.sentence} for item in diagnosis.evidence]
    metadata: Metadata = {
        "category": diagnosis.category,
        "owner": diagnosis.owner,
        "evidence": _table(evidence),
        "next_step": diagnosis.next_step,
        "reproduce": diagnosis.reproduce,
    }
    if diagnosis.agents_md:
        metadata["read_first"] = dg.MetadataValue.path(diagnosis.agents_md)
    return metadata


def _sandbox_link(url: str | None) -> Metadata:
    return {"sandbox": dg.MetadataValue.url(url)} if url else {}


def _failure_metadata(result: RunResult) -> Metadata:
    metadata = run_metadata(result)
    if error := result.error:
        place = {"line": error.line, "byte_offset": error.byte_offset, "code": error.code}
        metadata |= {key: value for key, value in place.items() if value is not None}
        metadata["recovery_hint"] = error.recovery_hint
    if result.run_id:
        metadata["see_the_bytes"] = f"pdpp replay {result.run_id}"
        metadata |= _sandbox_link(run_url(result.run_id))
    return metadata


class StreamEvents:
    """One stream after one run."""

    def __init__(
        self,
        blueprint: Blueprint,
        stream: str,
        result: RunResult,
        landed: Mapping[int, Account],
        years: Mapping[int, Year],
    ) -> None:
        connection = blueprint.connection
        self._blueprint, self._stream, self._result = blueprint, stream, result
        self._landed, self._years = landed, years
        self._rows: dict[int, int] = {}
        for file in Tables(connection.home.lake / connection.name).live(stream).files:
            self._rows[file.year or 0] = self._rows.get(file.year or 0, 0) + file.rows

    @property
    def metadata(self) -> Metadata:
        declared = self._blueprint.streams[self._stream]
        metadata: Metadata = {
            "dagster/row_count": sum(self._rows.values()),
            "dagster/column_schema": column_schema(declared),
            **self._result.streams.get(self._stream, Account().counts()),
            **run_metadata(self._result),
        }
        if declared.consent_time_field:
            outside = sum(n for y, n in self._rows.items() if y and y not in self._blueprint.years)
            metadata |= {"rows_with_no_time": self._rows.get(0, 0), "rows_in_other_years": outside}
        return metadata

    def touched_years(self) -> list[int]:
        """Those whose rows or status this run changed."""
        if not self._blueprint.streams[self._stream].consent_time_field:
            return []
        run_id = self._result.run_id
        touched = {y for y, a in self._landed.items() if a.received > a.unchanged or a.growth}
        for entry in self._years.values():
            froze = entry.is_frozen and entry.witnesses[-1:] == [run_id]
            if froze or (entry.change and entry.change.run_id == run_id):
                touched.add(entry.year)
        return sorted(touched.intersection(self._blueprint.years))

    def partitions(self, years: list[int]) -> Iterator[dg.AssetMaterialization]:
        for year in years:
            entry = next((entry for entry in self._years.values() if entry.spans(year)), None)
            metadata = {
                "dagster/partition_row_count": self._rows.get(year, 0),
                "dagster/row_count": sum(self._rows.values()),
                "year_status": "frozen" if entry and entry.is_frozen else "open",
                "evidence": ", ".join(entry.witnesses) if entry and entry.witnesses else "none",
                **self._landed.get(year, Account()).counts(),
                **run_metadata(self._result),
            }
            key = self._blueprint.key(self._stream)
            yield dg.AssetMaterialization(key, partition=str(year), metadata=metadata)


def check_evaluation(home: Home, key: dg.AssetKey, finding: Finding) -> dg.AssetCheckEvaluation:
    metadata: Metadata = {}
    if finding.problems:
        metadata["fields"] = ", ".join(finding.fields) or "none"
        metadata["problems"] = _table([_problem_row(problem) for problem in finding.problems])
        metadata["next_step"] = finding.next_step
        metadata["diagnose"] = f"pdpp diagnose {finding.connection}"
        metadata |= _sandbox_link(page_url(home, finding.connection, finding.stream))
    years = sorted({year for problem in finding.problems for year in problem.by_year})
    if years:
        rows = [
            {"year": _year(y), "count": sum(p.by_year.get(y, 0) for p in finding.problems)}
            for y in years
        ]
        metadata["by_year"] = _table(rows)
    if finding.accepted:
        rows = [{"finding": p.message, "reason": p.accepted} for p in finding.accepted]
        metadata["accepted"] = _table(rows)
    if account := finding.details.get("account"):
        rows = [
            {
                **row,
                "year": _year(row["year"]),
                "source": "unknown" if row["source"] is None else str(row["source"]),
            }
            for row in account
        ]
        metadata["account"] = _table(rows)
    if finding.notes:
        metadata["notes"] = dg.MetadataValue.text("\n".join(finding.notes))
    return dg.AssetCheckEvaluation(
        asset_key=key,
        check_name=finding.check,
        passed=finding.passed,
        severity=dg.AssetCheckSeverity.ERROR
        if finding.severity == "error"
        else dg.AssetCheckSeverity.WARN,
        description=finding.message,
        metadata=metadata,
    )


def _year(year: int | None) -> str:
    return str(year or "no time")


def _problem_row(problem: Problem) -> Metadata:
    places = ", ".join(f"{place.run_id} byte {place.offset}" for place in problem.positions)
    return {"problem": problem.message, "count": problem.count, "first at": places}


def _table(rows: list[Metadata]) -> dg.TableMetadataValue:
    """A table value, which the UI never reads as Markdown."""
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows[:_MOST_ROWS]])
