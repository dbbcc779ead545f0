"""Runs and findings, as a person reads them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdpp_pipeline.cli.common import print_table, say, tell
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.account import OUTCOMES
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import Trace, file_chunks

if TYPE_CHECKING:
    from pdpp_pipeline.checks.findings import Finding

_STDERR_BYTES, _STDERR_LINES = 4000, 25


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
        tell(f"  `pdpp diagnose {result.run_id}` says whose fault it is.")


def show_failing(findings: Iterable["Finding"]) -> None:
    """After a run: the errors in full, and the number of warnings."""
    failing = [finding for finding in findings if not finding.passed]
    for finding in failing:
        if finding.is_error:
            tell(
                f"Check {finding.check} fails on {finding.connection}.{finding.stream}:"
                f" {finding.message}"
            )
            tell(f"  {finding.next_step}")
    if warnings := [finding for finding in failing if not finding.is_error]:
        tell(f"{counted(len(warnings), 'warning')}: see `pdpp audit {warnings[0].connection}`.")
