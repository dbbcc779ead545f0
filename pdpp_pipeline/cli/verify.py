"""`pdpp verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli.common import (
    FAILED,
    OK,
    finish,
    home_option,
    json_option,
    located_home,
    pairs,
    print_json,
    say,
)
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.text import counted, printable

if TYPE_CHECKING:
    from pdpp_pipeline.authoring.conformance.findings import Category, Finding
    from pdpp_pipeline.authoring.conformance.verify import Report

_COLOURS = {"passed": "green", "failed": "red", "not_shown": "yellow"}
_FINDINGS_SHOWN = 12


@click.command()
@click.argument("connector", required=False)
@click.option("--manifest", metavar="FILE", help="The manifest of a program of your own.")
@click.option("--command", metavar="ARGV", help="How to start it. Split as a shell would.")
@click.option("--cwd", metavar="DIR", help="Where to start it. The default is here.")
@click.option("--env", multiple=True, metavar="KEY=VALUE", help="A variable for the connector.")
@click.option("--set", "values", multiple=True, metavar="KEY=VALUE", help="An option.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="The longest that one run may take.",
)
@click.option(
    "--resumes",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    metavar="N",
    help="The most STATEs to resume from.",
)
@click.option("--keep-traces", is_flag=True, help="Keep them even if no finding points at one.")
@json_option
@home_option
def verify(
    connector: str | None,
    manifest: str | None,
    command: str | None,
    cwd: str | None,
    env: tuple[str, ...],
    values: tuple[str, ...],
    timeout: float,
    resumes: int,
    keep_traces: bool,
    as_json: bool,
) -> None:
    """Judge a connector by running it offline, with no credentials.

    CONNECTOR is a built-in key or a bundle folder. For any other program, give --manifest and
    --command instead. The connector runs as you, with no sandbox. Exits with 1 when a category
    fails.
    """
    from rich.console import Console
    from rich.text import Text

    from pdpp_pipeline.authoring.conformance import verify as harness
    from pdpp_pipeline.authoring.conformance.subject import Target
    from pdpp_pipeline.home.settings.connection import absolute, bundle_folder, split_command

    here, given = Path.cwd(), (pairs("--set", values), pairs("--env", env))
    if connector is not None and not (manifest or command or cwd):
        target = Target.of_bundle(bundle_folder(connector, here), *given)
    elif connector is None and manifest and command and command.strip():
        place = absolute(cwd or ".", here)
        target = Target(absolute(manifest, here), place, split_command(command), *given)
    else:
        raise UsageError(
            "Give either a CONNECTOR (a built-in key or a folder), or --manifest and --command."
        )
    home, effort = located_home().open(), harness.Effort(timeout, resumes)
    with Console(stderr=True, quiet=not sys.stderr.isatty()).status("Verifying") as status:
        report = harness.verify(
            home, target, effort, lambda run: status.update(Text(printable(run))), keep_traces
        )
    if as_json:
        print_json(report)
    else:
        _print(report)
    finish(FAILED if report.failed else OK)


def _print(report: "Report") -> None:
    for name, category in report.categories.items():
        click.echo(f"{name:14}", nl=False)
        click.secho(category.status, fg=_COLOURS[category.status], bold=True)
        _print_category(category)
    say(f"\n{report.summary}")
    kept = f" The traces are in {report.traces}." if report.traces else ""
    say(f"{counted(report.runs, 'run')}.{kept}")


def _print_category(category: "Category") -> None:
    for finding in category.findings[:_FINDINGS_SHOWN]:
        _print_finding(finding)
    if len(category.findings) > _FINDINGS_SHOWN:
        say(f"  ... and {len(category.findings) - _FINDINGS_SHOWN} more, which --json lists.")
    if passed := [result.rule for result in category.rules if result.status == "passed"]:
        say(f"  passed: {', '.join(passed)}")
    by_reason: dict[str, list[str]] = {}
    for result in category.rules:
        for reason in result.not_shown if result.status != "failed" else ():
            part = " in part" if result.status == "passed" else ""
            by_reason.setdefault(reason, []).append(result.rule + part)
    for reason, rules in by_reason.items():
        say(f"  not shown: {', '.join(rules)}. {reason}")


def _print_finding(finding: "Finding") -> None:
    stream = f" in {finding.stream}" if finding.stream else ""
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    say(f"  FAILED {finding.rule}{stream}{times}: {finding.message}")
    if finding.trace:
        say(f"    {finding.trace}, line {finding.line}, byte {finding.byte_offset}")
