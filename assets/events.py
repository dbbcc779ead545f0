"""The metadata of Dagster's events. It holds counts and positions, never values."""

import shlex
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import dagster as dg

from pdpp_pipeline.assets.private import CheckTarget
from pdpp_pipeline.assets.specs import column_schema
from pdpp_pipeline.checks.findings import CHECKS, Finding, Problem
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.text import counted, markdown_text
from pdpp_pipeline.home.web_address import page_url, run_page_url
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.runs.year_list import StreamYear
from pdpp_pipeline.store.results import RunResult

if TYPE_CHECKING:
    from pdpp_pipeline.debugging.diagnosis.model import Diagnosis

Metadata = dict[str, Any]
_MOST_ROWS = 50


def run_metadata(result: RunResult) -> Metadata:
    metadata: Metadata = {"status": result.status}
    if result.run_id and result.trace:
        metadata |= {"run": result.run_id, "trace": dg.MetadataValue.path(result.trace)}
    if result.notes:
        metadata["notes"] = dg.MetadataValue.text("\n".join(result.notes))
    return metadata


def failure(home: Home, result: RunResult, diagnosis: "Diagnosis | None") -> dg.Failure:
    description, metadata = result.cause, _failure_metadata(home, result)
    if diagnosis is not None:
        description += f"\n\nDiagnosis: {diagnosis.category} ({diagnosis.blame})."
        description += f" {diagnosis.summary}\nNext step: {diagnosis.next_step}"
        metadata = _diagnosis_metadata(diagnosis) | metadata
    return dg.Failure(description, metadata, allow_retries=False)


def _diagnosis_metadata(diagnosis: "Diagnosis") -> Metadata:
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


def _failure_metadata(home: Home, result: RunResult) -> Metadata:
    metadata = run_metadata(result)
    if error := result.error:
        place = {"line": error.line, "byte_offset": error.byte_offset, "code": error.code}
        metadata |= {key: value for key, value in place.items() if value is not None}
        metadata["recovery_hint"] = error.recovery_hint
    if result.run_id:
        metadata["see_the_bytes"] = f"pdpp replay {result.run_id}"
        metadata["sandbox"] = dg.MetadataValue.url(run_page_url(home, result.run_id))
    return metadata


def year_description(entry: StreamYear) -> str:
    """It says all that the metadata does, so a year is reported again when this changes."""
    evidence = f": {entry.evidence}" if entry.evidence else ""
    return f"{counted(entry.rows, 'row')}. The year is {entry.status}{evidence}."


def year_materialization(
    key: dg.AssetKey, entry: StreamYear, more: Metadata
) -> dg.AssetMaterialization:
    metadata = {
        "dagster/partition_row_count": entry.rows,
        "year_status": entry.status,
        "evidence": entry.evidence or "none",
    }
    return dg.AssetMaterialization(key, year_description(entry), metadata | more, str(entry.year))


def table_metadata(stream: Stream, rows: Counter[int], years: list[StreamYear]) -> Metadata:
    """`rows` is by year, with 0 for those that have no time."""
    metadata: Metadata = {
        "dagster/row_count": rows.total(),
        "dagster/column_schema": column_schema(stream),
    }
    if years:
        listed: list[Metadata] = [
            {"year": str(y.year), "status": y.status, "rows": y.rows, "why": y.why} for y in years
        ]
        metadata["years"] = dg.MetadataValue.table(list(map(dg.TableRecord, reversed(listed))))
        metadata["rows_with_no_time"] = rows[0]
        metadata["rows_in_other_years"] = rows.total() - rows[0] - sum(y.rows for y in years)
    return metadata


def possible_checks(keys: Iterable[dg.AssetKey]) -> set[dg.AssetCheckKey]:
    """Ours, as opposed to those that the owner's own definitions add."""
    return {dg.AssetCheckKey(key, check) for key in keys for check in CHECKS}


def check_evaluation(
    home: Home, key: dg.AssetKey, finding: Finding, target: CheckTarget | None
) -> dg.AssetCheckEvaluation:
    metadata: Metadata = {}
    if finding.problems:
        page = page_url(home, finding.connection, finding.stream)
        which = "--check", finding.check, "--stream", finding.stream
        metadata["sandbox"] = dg.MetadataValue.url(f"{page}#{finding.check}")
        metadata["problems"] = _table([_problem_row(problem) for problem in finding.problems])
        metadata["next_step"] = finding.next_step
        metadata["fields"] = ", ".join(finding.fields) or "none"
        metadata["diagnose"] = shlex.join(["pdpp", "diagnose", finding.connection, *which])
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
        description=_inert(finding.explanation),
        target_materialization_data=target,
        metadata=metadata,
    )


def _inert(text: str) -> str:
    """The UI reads it as Markdown, and a field's name could make a link or load an image."""
    return markdown_text(text) if "[" in text or "<" in text else text


def _year(year: int | None) -> str:
    return str(year or "no time")


def _problem_row(problem: Problem) -> Metadata:
    places = ", ".join(f"{place.run_id} byte {place.offset}" for place in problem.positions)
    return {"problem": problem.message, "count": problem.count, "first at": places}


def _table(rows: list[Metadata]) -> dg.TableMetadataValue:
    """A table value, which the UI never reads as Markdown."""
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows[:_MOST_ROWS]])
