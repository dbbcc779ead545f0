"""`pdpp diagnose`."""

from typing import get_args

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.home.names import TRACE
from pdpp_pipeline.home.settings.model import CheckName
from pdpp_pipeline.store.traces.store import find_trace


@click.command()
@click.argument("run_id")
@click.option(
    "--check",
    type=click.Choice(get_args(CheckName)),
    metavar="CHECK",
    help="Diagnose this check, and not the run's worst trouble.",
)
@click.option("--stream", help="Diagnose the checks of this stream alone.")
@json_option
@home_option
def diagnose(run_id: str, check: str | None, stream: str | None, as_json: bool) -> None:
    """Name the cause of a failed run or of its failing checks.

    It works from what is stored, by rules, and says whose fault it is. A connection's name stands
    for its latest run.
    """
    from pdpp_pipeline.debugging.diagnosis import diagnosing
    from pdpp_pipeline.debugging.nulls import stream_named

    home = common.current_home()
    trace = find_trace(home, common.run_named(home, run_id))
    if stream not in (None, TRACE):
        stream = stream_named(common.named_connection(trace.connection), stream or "").name
    diagnosis = diagnosing.diagnose(trace, check=check, stream=stream)
    if as_json:
        common.print_json(diagnosis)
        return
    verdict = f"{diagnosis.category} ({diagnosis.blame})" if diagnosis.category else "no fault"
    say(f"{diagnosis.run_id}: {verdict}\n{diagnosis.summary}")
    if diagnosis.evidence:
        say("\nEvidence:")
    for item in diagnosis.evidence:
        say("  - " + item.sentence.replace("\n", "\n    "))
    say()
    for label, text in (
        ("Reproduce:", diagnosis.reproduce),
        ("Read first:", diagnosis.agents_md),
        ("Next step:", diagnosis.next_step),
    ):
        if text:
            say(f"{label:12}{text}")
