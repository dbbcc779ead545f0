"""How a run ended, and which of its cursors may be stored."""

import signal
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.gaps import Gap, gaps_of, unaccounted_details
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Cursor, Ending, Fault, Report

Status = Literal["succeeded", "partial", "failed", "cancelled"]
_STREAM_FAILED = "stream_collection_failed"


@dataclass(frozen=True)
class Verdict:
    status: Status
    fault: Fault | None
    cursors: dict[str, Cursor]  # Those that may commit, once the records are durable.
    withheld: dict[str, str]  # By stream: why its staged cursor may not.
    finished: frozenset[str]  # The streams that the connector is known to have seen through.
    gaps: list[Gap]
    report: Report


def decide(manifest: Manifest, start: wire.Start, report: Report, ending: Ending) -> Verdict:
    asked = {scope.name for scope in start.scope.streams}
    gaps = gaps_of(manifest, start, report)
    fault = _broken_run(report, ending)
    done = report.done.message if report.done else None
    failed = None if fault or done is None else _failed_streams(done, report, asked)
    fault = fault or _reported_failure(report)
    if fault and ending.unanswered:
        fault = replace(fault, message=f"{fault.message} {ending.unanswered}")

    if failed is None:
        withheld = dict.fromkeys(report.cursors, "the run did not succeed")
    else:
        silent = _silent_details(manifest, report, asked - failed)
        blocked = _blocked_checkpoints(manifest, report, failed, silent)
        withheld = {name: blocked[name] for name in report.cursors if name in blocked}
        gaps += [gap for gap in silent if gap.parent_stream in report.cursors]

    status: Status = "partial" if gaps or report.lost_records else "succeeded"
    if fault:
        gave_up = fault.kind == "connector" and done is not None and done.status == "cancelled"
        status = "cancelled" if gave_up or ending.stop == "cancelled" else "failed"
    return Verdict(
        status=status,
        fault=fault,
        cursors={name: cursor for name, cursor in report.cursors.items() if name not in withheld},
        withheld=withheld,
        finished=frozenset() if failed is None else frozenset(asked - failed),
        gaps=gaps,
        report=report,
    )


def _broken_run(report: Report, ending: Ending) -> Fault | None:
    """Anything but a valid DONE that the process then lived up to."""
    line, offset = report.end
    if ending.stop and ending.stop != "fault":
        # Stopping a connector can cut its last line short; that is not the cause.
        earlier = [fault for fault in report.faults if fault.code != "cut_off"]
        if ending.stop == "cancelled" or not earlier:
            hint = "retry_by_runtime" if ending.stop in ("timeout", "lost") else "unknown"
            return Fault("stopped", ending.detail or ending.stop, line, offset, ending.stop, hint)
    if report.faults:
        return report.faults[0]
    if ending.secret_in_cursor_at:
        message = "A cursor holds a secret. It was masked, and the connector must stop storing it."
        return Fault("violation", message, *ending.secret_in_cursor_at, "secret_in_cursor")
    if report.done is None:
        message = f"The connector {_exit_phrase(ending.exit_code)} without sending DONE."
        return Fault("violation", f"{message} Look at its stderr.", line, offset, "no_done")
    at, done = report.done
    if ending.exit_code is not None and (ending.exit_code == 0) != (done.status == "succeeded"):
        reason = f" ({done.error.message})" if done.error else ""
        message = (
            f"DONE said {done.status}{reason}, but the connector {_exit_phrase(ending.exit_code)}."
            " Exit status 0 goes with succeeded alone."
        )
        hint = wire.action_of(done.error.recovery_hint, None) if done.error else "unknown"
        return Fault("violation", message, *at, "wrong_exit_status", hint)
    return None


def _exit_phrase(exit_code: int | None) -> str:
    if exit_code is None:
        return "ended"
    if exit_code < 0:
        return f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with status {exit_code}"


def _reported_failure(report: Report) -> Fault | None:
    if report.done is None or report.done.message.status == "succeeded":
        return None
    at, done = report.done
    error = done.error or wire.DoneError()
    verb = "failed" if done.status == "failed" else "cancelled the run"
    hint = wire.action_of(error.recovery_hint, error.retryable)
    return Fault("connector", f"The connector {verb}: {error.message}", *at, error.code, hint)


def _failed_streams(done: wire.Done, report: Report, asked: set[str]) -> set[str] | None:
    """The streams that a failure is confined to, or None when it is not confined."""
    if done.status == "succeeded":
        return set()
    if done.status != "failed" or done.error is None or done.error.code != _STREAM_FAILED:
        return None
    named = {skip.stream or "" for _, skip in report.skips if skip.reason == _STREAM_FAILED}
    return named if named and named <= asked else None


def _silent_details(manifest: Manifest, report: Report, asked: set[str]) -> list[Gap]:
    """A detail stream owes a DETAIL_COVERAGE to each of its parents."""
    spoken = {(coverage.stream, coverage.state_stream) for _, coverage in report.coverage}
    at = report.done.at if report.done else report.end
    return [
        Gap("coverage", name, "detail_coverage_missing", at, parent_stream=parent)
        for name in sorted(asked & manifest.streams.keys())
        for parent in manifest.streams[name].parent_streams or ()
        if (name, parent) not in spoken
    ]


def _blocked_checkpoints(
    manifest: Manifest, report: Report, failed: set[str], silent: list[Gap]
) -> dict[str, str]:
    blocked = dict.fromkeys(failed, "the stream failed")
    for gap in (*silent, *unaccounted_details(manifest, report)):
        blocked.setdefault(gap.parent_stream or "", f"the details in {gap.stream} fall short")
    # Upwards first: a checkpoint may not move past what a stream under it lacks. Then downwards,
    # since real connectors keep the true cursor under the child's name.
    rising = list(blocked)
    while rising:
        name = rising.pop()
        for parent in manifest.streams[name].parents if name in manifest.streams else ():
            if parent not in blocked:
                blocked[parent] = f"it is the checkpoint of {name}, which is incomplete"
                rising.append(parent)
    for _ in manifest.streams:
        for stream in manifest.streams.values():
            for parent in blocked.keys() & set(stream.parents):
                blocked.setdefault(stream.name, f"the cursor of {parent} is withheld")
    return blocked
