"""Runs and findings, as a person reads them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdpp_pipeline.cli.common import print_table, say, tell
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.account import OUTCOMES
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import Trace, file_chunks

if TYPE_CHECKING:
    from pdpp_pipeline.checks.findings import Finding
    from pdpp_pipeline.debugging.diagnosis.model import Diagnosis

_STDERR_BYTES, _STDERR_LINES = 4000, 25
_WARNINGS_TOLD = 4


def run_document(result: RunResult, home: Home | None) -> dict[str, Any]:
    read_from: Callable[[int], Iterator[bytes]] | None = None
    stderr = None
    if home and result.run_id and (trace := Trace(home, result.run_id)).exists:
        read_from, stderr = trace.chunks, trace.stderr
    elif result.trace and Path(result.trace).is_file():
        read_from = partial(file_chunks, Path(result.trace))
    document = result.document(read_from)
    if result.error and stderr and stderr.exists():
        size = stderr.stat().st_size
        tail = b"".join(file_chunks(stderr, max(size - _STDERR_BYTES, 0))).decode(errors="replace")
        document["error"]["stderr"] = "\n".join(tail.splitlines()[-_STDERR_LINES:])
    return document


def show_run(result: RunResult, home: Home | None) -> None:
    name = result.connection or result.trace
    say(
        f"{name}: {result.status}"
        + (f" (run {result.run_id})" if result.connection and result.run_id else "")
    )
    columns = ["received", *OUTCOMES]
    if rows := [[s, *(n[c] for c in columns)] for s, n in result.streams.items() if n["received"]]:
        print_table(["stream", *columns], rows)
    elif result.run_id and not result.skipped:
        say("No records were sent.")
    if result.gaps:
        where = f": see `pdpp gaps {result.connection}`" if result.connection else ""
        say(f"It left {counted(result.gaps, 'gap')}{where}.")
    if not result.failed:
        for stream, why in result.state_withheld.items():
            say(f"The cursor of {stream} is withheld: {why}.")
    for note in result.notes:
        say(note)
    show_error(result, home)


def show_error(result: RunResult, home: Home | None) -> None:
    if result.error is None:
        return
    error = run_document(result, home)["error"]
    tell(f"Error: {result.cause}")
    if result.error.kind in ("unreadable", "violation") and (error["before"] or error["after"]):
        for side in ("before", "after"):
            tell(f"  {side + ':':8}{error[side].replace(chr(10), chr(92) + 'n')}")
    if error.get("stderr"):
        tell(
            "  The end of its stderr:\n"
            + "\n".join(f"    {x}" for x in error["stderr"].split("\n"))
        )
    if home and result.run_id and result.status == "failed":
        if diagnosis := _diagnosis(Trace(home, result.run_id), []):
            tell(f"Cause: {diagnosis.summary}\n  Next: {diagnosis.next_step}")
        tell(f"  `pdpp diagnose {result.run_id}` says whose fault it is.")


def show_failing(findings: Iterable["Finding"], trace: Trace | None = None) -> None:
    """After a run: the errors, the first warnings, and the cause if `trace` did not itself fail."""
    failing = [finding for finding in findings if not finding.passed]
    run_id = trace.run_id if trace else None

    def urgency(finding: "Finding") -> tuple[int, bool, bool]:
        is_news = any(at.run_id == run_id for p in finding.problems for at in p.positions)
        return finding.rank, not is_news, finding.check == "coverage_declared"

    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(failing, key=urgency):
        alike.setdefault((finding.check, finding.message), []).append(finding)
    errors = sum(group[0].is_error for group in alike.values())
    for group in list(alike.values())[: errors + _WARNINGS_TOLD]:
        finding, names = group[0], ", ".join(f"{f.connection}.{f.stream}" for f in group)
        verb = "fails" if finding.is_error else "warns"
        tell(f"Check {finding.check} {verb} on {names}: {finding.message}\n  {finding.next_step}")
    if trace and failing and (diagnosis := _diagnosis(trace, failing)):
        tell(f"Cause: {diagnosis.summary}")
    if warnings := [finding for finding in failing if not finding.is_error]:
        tell(f"{counted(len(warnings), 'warning')}: see `pdpp audit {warnings[0].connection}`.")


def _diagnosis(trace: Trace, findings: list["Finding"]) -> "Diagnosis | None":
    """None unless the rules decide. A failure here must not hide the run's own result."""
    from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose

    try:
        diagnosis = diagnose(trace, lambda _: findings)
    except (PdppError, OSError):
        return None
    return None if diagnosis.category in (None, "unknown") else diagnosis
