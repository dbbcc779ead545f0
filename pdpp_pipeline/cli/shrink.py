"""`pdpp shrink`."""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from pdpp_pipeline.cli.common import home_option, tell
from pdpp_pipeline.cli.replay import FILE, foreign_run, locate_trace
from pdpp_pipeline.debugging.lines import message_on, numbered_lines
from pdpp_pipeline.debugging.scrubbing import Scrubber
from pdpp_pipeline.debugging.shrinking import Lines, Trial, with_true_count
from pdpp_pipeline.debugging.shrinking import shrink as shrunk
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.settings.connection import read_manifest
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.protocol.report import Limits
from pdpp_pipeline.store.traces.store import Trace, file_chunks

_ROW_CHECKS = ("values_match_schema", "required_present", "no_undeclared_fields")
Read = Callable[[], Iterable[bytes]]


@click.command()
@click.argument("trace")
@click.option("--manifest", type=FILE, help="Needed for a trace from elsewhere.")
@click.option("--out", type=click.File("wb", lazy=True), default="-", help="The default is stdout.")
@click.option("--keep-values", is_flag=True, help="Do not scrub. The result is then private data.")
@home_option
def shrink(trace: str, manifest: Path | None, out: BinaryIO, keep_values: bool) -> None:
    """Cut a failing trace down to a few scrubbed lines.

    TRACE is a run's id or a file. The result fails in the same way, for a fixture or a bug report.
    """
    source = locate_trace(trace)
    if isinstance(source, Trace):
        notes, read = source.notes(), source.chunks
        manifest = manifest or source.beside("manifest.json")
        exit_code = notes.ending.exit_code if notes.ending and not notes.ending.stop else None
        trial = Trial(read_manifest(manifest), source.start, exit_code, notes.limits)
    elif manifest is None:
        raise UsageError(f"Say how to judge {trace}: give --manifest FILE.")
    else:
        declared, read = read_manifest(manifest), partial(file_chunks, source)
        trial = Trial(declared, foreign_run(declared, source, None)[0], None, Limits())
    scrubber = Scrubber(trial.manifest)
    words, lines, still_fails = _by_protocol(trial, read) or _by_checks(manifest, read, scrubber)
    if not keep_values:
        lines = [scrubber.scrub(line) for line in lines]
        if not still_fails(lines):
            raise PdppError(
                f"The trace shrinks to {counted(len(lines), 'line')} with {words}, but only with"
                " its real values. Use --keep-values, and scrub them by hand."
            )
    out.writelines(lines)
    status = f" with --exit-code {trial.exit_code}" if "exit_status" in words else ""
    tell(
        f"{counted(len(lines), 'line')}, which still show {words}{status}."
        " Read them before you share them."
    )


_Found = tuple[str, Lines, Callable[[Lines], bool]]


def _by_protocol(trial: Trial, read: Read) -> _Found | None:
    symptom = next(iter(trial.symptoms(read())), None)
    if symptom is None:
        return None
    miscount = int("wrong_record_count" in symptom.words)

    def still_fails(lines: Lines) -> bool:
        found = trial.symptoms(with_true_count(lines, miscount))
        return bool(found) and found[0].words == symptom.words

    # Records make a trace large and rarely matter, so all but the suspect's neighbours stay out.
    lines = [
        line
        for at, line in numbered_lines(read())
        if abs(at.line - symptom.line) <= 1 or (message_on(line) or {}).get("type") != "RECORD"
    ]
    lines = lines if still_fails(lines) else [line for _, line in numbered_lines(read())]
    return symptom.words, with_true_count(shrunk(lines, still_fails), miscount), still_fails


def _by_checks(manifest: Path, read: Read, scrubber: Scrubber) -> _Found:
    """For a run that succeeded: the first record of each Layer 1 problem."""
    from pdpp_pipeline.cli.audit import audit_traces

    def problems(chunks: Iterable[bytes]) -> dict[tuple[str, str, str], int]:
        with tempfile.NamedTemporaryFile(prefix="pdpp-shrink-") as file:
            file.writelines(chunks)
            file.flush()
            findings, _ = audit_traces(manifest, (Path(file.name),), None)
        return {
            (finding.stream, problem.field or "", problem.kind): problem.positions[0].offset
            for finding in findings
            if finding.check in _ROW_CHECKS
            for problem in finding.problems
        }

    found = problems(read())
    if not found:
        raise UsageError("Nothing in this trace fails, so there is nothing to shrink.")
    scrubber.keep([field for _, field, _ in found])
    offsets = set(found.values())
    lines = [line for at, line in numbered_lines(read()) if at.offset in offsets]
    lines.append(b'{"type":"DONE","status":"succeeded","records_emitted":%d}\n' % len(lines))
    words = ", ".join(f"{kind} in {stream}.{field}" for stream, field, kind in found)
    return words, lines, lambda scrubbed: problems(scrubbed).keys() >= found.keys()
