"""`pdpp audit`."""

import tempfile
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdpp_pipeline import api
from pdpp_pipeline.checks.catalog import CHECKS
from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, tell
from pdpp_pipeline.cli.display import show_error
from pdpp_pipeline.cli.replay import FILE, foreign_run, start_option
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import resolve
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.text import counted

if TYPE_CHECKING:
    from pdpp_pipeline.checks.findings import Finding


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a self-contained report.",
)
@click.option(
    "--all", "show_all", is_flag=True, help="Also show notes, coverage and each year's account."
)
@click.option(
    "--manifest", type=FILE, help="With --trace: audit a saved trace, with no connection."
)
@click.option("--trace", "traces", type=FILE, multiple=True, help="A connector's saved stdout.")
@start_option
@click.option("--strict", is_flag=True, help="Exit with 3 on a warning too.")
@json_option
@home_option
def audit(
    names: tuple[str, ...],
    html: Path | None,
    show_all: bool,
    manifest: Path | None,
    traces: tuple[Path, ...],
    start: Path | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Check what is stored, and show the worst first."""
    if bool(manifest) != bool(traces) or (manifest and names):
        raise UsageError("Give either connections' names, or both --manifest and --trace.")
    if manifest:
        findings, status = audit_traces(manifest, traces, start)
    else:
        connections, status = common.usable_connections(names)
        usable = [connection.name for connection in connections]
        findings = api.audit(usable, home=connections[0].home) if usable else []
    if html:
        from pdpp_pipeline.checks.report import html_report

        home = None if manifest else common.current_home()
        html.write_text(html_report(findings, home, names), encoding="utf-8")
        tell(f"Wrote {html}.")
    common.print_json(findings) if as_json else _show(findings, show_all)
    fails = any(finding.is_error or (strict and not finding.passed) for finding in findings)
    common.finish(status, common.CHECK_FAILS if fails else common.OK)


def audit_traces(
    manifest: Path, traces: tuple[Path, ...], start: Path | None
) -> tuple[list["Finding"], int]:
    """In a home of its own, so the checks are the very ones that a sync would run."""
    from pdpp_pipeline.checks.audit import audited
    from pdpp_pipeline.runs.importing import import_trace

    status = common.OK
    with tempfile.TemporaryDirectory(prefix="pdpp-audit-") as folder:
        home = Home.locate(folder).open()
        connection = resolve(home, "trace", ConnectionSettings(manifest=str(manifest)))
        for path in traces:
            result = import_trace(
                connection, path, *foreign_run(connection.manifest, path, start), tell
            )
            result.trace = str(path)
            show_error(result, home)
            status = common.FAILED if result.failed else status
        return sorted(audited(connection), key=lambda finding: finding.rank), status


def _show(findings: list["Finding"], show_all: bool) -> None:
    from pdpp_pipeline.checks.health import stream_health

    if not findings:
        say("There is nothing to audit. Add a connection with `pdpp add`.")
        return
    streams = stream_health(findings)
    common.print_table(
        ["", "stream", "rows", "source totals", "coverage", "failing"],
        [(s.state, s.name, s.rows, s.totals, s.coverage, ", ".join(s.failing)) for s in streams],
    )
    flagged = [finding for finding in findings if finding.problems or finding.accepted]
    # Neighbours with the same news are told once.
    for _, alike in groupby(flagged, lambda f: (f.connection, f.check, f.message, f.passed)):
        group = list(alike)
        finding, names = group[0], ", ".join(f"{f.connection}.{f.stream}" for f in group)
        say(f"\n{'accepted' if finding.passed else finding.severity}: {finding.check} on {names}")
        if finding.problems and (meaning := CHECKS[finding.check].meaning):
            say(f"  {meaning}:")
        for problem in finding.problems[: None if show_all else 5]:
            first = problem.positions[0] if problem.positions else None
            place = f" (first in {first.run_id} at byte {first.offset})" if first else ""
            place = f" (such as in {problem.example})" if problem.example else place
            say(f"  {problem.message}{place}")
        if not show_all and len(finding.problems) > 5:
            say(f"  and {len(finding.problems) - 5} more; --all shows them")
        for problem in finding.accepted:
            say(f"  accepted: {problem.message} ({problem.accepted})")
        if finding.next_step:
            say(f"  Next: {finding.next_step}")
    for stream in streams if show_all else ():
        say(f"\n{stream.name}")
        for note in stream.notes:
            say(f"  {note}")
        if stream.account:
            words = {"year": "no time", "source": "unknown"}
            rows = [
                [words[k] if v is None else v for k, v in row.items()] for row in stream.account
            ]
            common.print_table(list(stream.account[0]), rows)
    errors, failing = sum(f.is_error for f in findings), sum(not f.passed for f in findings)
    say(
        f"\n{counted(len(findings), 'check')}: {counted(errors, 'error')},"
        f" {counted(failing - errors, 'warning')}."
    )
