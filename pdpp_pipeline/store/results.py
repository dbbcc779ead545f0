"""The result of a run, as commands and Dagster show it."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from pdpp_pipeline.errors import explain
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.protocol.report import Fault
from pdpp_pipeline.protocol.verdict import Status, Verdict

CONTEXT_CHARS = 200
_CONTEXT_BYTES = 4 * CONTEXT_CHARS + 3


class RunResult(msgspec.Struct, kw_only=True):
    """It holds counts, names and positions, never a record's values."""

    run_id: str | None
    connection: str | None
    status: Status
    trace: str | None = None
    streams: dict[str, dict[str, int]] = {}
    state_committed: list[str] = []
    state_withheld: dict[str, str] = {}
    error: Fault | None = None
    gaps: int = 0
    notes: list[str] = []
    kind: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    skipped: bool = False

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "cancelled")

    @property
    def cause(self) -> str:
        """The error and its place, on one line."""
        if self.error is None:
            return ""
        if self.error.line is None:
            return self.error.message
        place = f"{self.trace}, line {self.error.line}, byte {self.error.byte_offset}"
        return f"{self.error.message} ({place})"

    def document(self, read_from: Callable[[int], Iterator[bytes]] | None = None) -> dict[str, Any]:
        """For --json. The text around a fault is private, so it is read from the trace only now."""
        document: dict[str, Any] = msgspec.to_builtins(self)
        if self.error is not None:
            offset = self.error.byte_offset
            before, after = (
                around(read_from, offset) if read_from and offset is not None else ("", "")
            )
            document["error"] |= {"before": before, "after": after}
        return document


def nothing_to_collect(connection: str) -> RunResult:
    note = "There was nothing to collect, so the connector was not started."
    return RunResult(
        run_id=None, connection=connection, status="succeeded", notes=[note], skipped=True
    )


def not_started(connection: str, message: str, code: str = "not_started") -> RunResult:
    fault = Fault("stopped", message, code=code)
    return RunResult(run_id=None, connection=connection, status="failed", error=fault)


def storage_failure(connection: str, error: Exception) -> RunResult:
    result = not_started(connection, "", "storage")
    result.error = Fault("storage", explain(error), code="storage")
    return result


def around(read_from: Callable[[int], Iterator[bytes]], offset: int) -> tuple[str, str]:
    first = max(offset - _CONTEXT_BYTES, 0)
    window = b""
    for chunk in read_from(first):
        window += chunk[: 2 * _CONTEXT_BYTES]
        if len(window) >= 2 * _CONTEXT_BYTES:
            break
    before, after = window[: offset - first], window[offset - first :]
    return (
        before.decode(errors="replace")[-CONTEXT_CHARS:],
        after.decode(errors="replace")[:CONTEXT_CHARS],
    )


def notes_on(verdict: Verdict, masked_secrets: int) -> list[str]:
    """What is worth knowing about a run, although it is no fault."""
    report = verdict.report
    notes = [
        f"Departure from the spec: {what} ({counted(d.count, 'time')},"
        f" first on line {d.first.line})."
        for what, d in report.departures.items()
    ]
    notes += [
        f"Left out on purpose{f' of {stream}' if stream else ''}: {count} ({reason})."
        for (stream, reason), count in report.left_out.items()
    ]
    if len(report.faults) > 1:
        lines = ", ".join(str(fault.line) for fault in report.faults[1:11])
        notes.append(f"Further faults: {len(report.faults) - 1} (line {lines}).")
    if masked_secrets:
        notes.append(f"Secrets that the connector echoed: {masked_secrets}. Each was masked.")
    return notes
