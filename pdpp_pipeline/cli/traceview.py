"""`pdpp traceview`."""

from pathlib import Path

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.runs.spans.export import TARGETS, export
from pdpp_pipeline.runs.spans.model import Span
from pdpp_pipeline.runs.spans.store import read_spans, trace_id_of
from pdpp_pipeline.store.traces.store import RUN_ID, Trace, find_trace, sequence_of


@click.command()
@click.argument("run_id")
@click.option(
    "--source",
    type=click.Choice(["local", "jaeger", "axiom"]),
    default="local",
    help="Where to read the spans. Jaeger is at PDPP_JAEGER_URL; Axiom needs AXIOM_TOKEN and"
    " AXIOM_DATASET.",
)
@click.option(
    "--out-dir",
    type=click.Path(path_type=Path),
    default="traces",
    metavar="DIR",
    help="The folder to write RUN_ID.md in. The default is traces.",
)
@click.option("--all", "whole", is_flag=True, help="List every span of a long series.")
@click.option(
    "--export", "target", type=click.Choice(TARGETS), help="First send the stored spans there."
)
@home_option
def traceview(run_id: str, source: str, out_dir: Path, whole: bool, target: str | None) -> None:
    """Write a run's spans as Markdown, the failure first.

    A connection's name stands for its latest run.
    """
    from pdpp_pipeline.debugging.spans.markdown import render
    from pdpp_pipeline.home.durable import write_file

    home = common.home_of_runs()
    run_id = common.run_named(home, run_id)
    if not RUN_ID.fullmatch(run_id):
        raise UsageError(f"{run_id!r} is no run's id. `pdpp runs` lists them.")
    trace = Trace(home, run_id)
    is_ours = trace.beside("run.json").exists()
    if target:
        export(_stored(run_id), run_id, target)
        common.tell(f"The spans were sent to {target}.")
    if source == "local":
        spans = _stored(run_id)
    else:
        spans = _fetched(run_id, source, trace_id_of(trace) if is_ours else None)
    text = render(run_id, source, spans, _cause(trace) if is_ours else "", whole)
    path = out_dir / f"{run_id}.md"
    try:
        write_file(path, text.encode())
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Choose another --out-dir."
        ) from None
    common.say(str(path))


def _stored(run_id: str) -> list[Span]:
    if spans := read_spans(find_trace(common.current_home(), run_id)):
        return spans
    raise PdppError(f"No spans of {run_id} are stored. `pdpp replay {run_id}` gives its verdict.")


def _fetched(run_id: str, source: str, trace_id: str | None) -> list[Span]:
    from pdpp_pipeline.debugging.spans import jaeger
    from pdpp_pipeline.runs.spans import axiom
    from pdpp_pipeline.runs.spans.remote import one_trace

    fetch_spans = jaeger.fetch_spans if source == "jaeger" else axiom.fetch_spans
    if spans := one_trace(fetch_spans(run_id), trace_id):
        return spans
    raise PdppError(
        f"{source.title()} has no spans of {run_id}. Send them with --export, and give it a moment."
    )


def _cause(trace: Trace) -> str:
    from pdpp_pipeline.store.ledger.database import open_ledger
    from pdpp_pipeline.store.ledger.runs import run_at

    with open_ledger(trace.home, trace.connection) as ledger:
        run = run_at(ledger, sequence_of(trace.run_id))
    if run is None:
        return ""
    run.result.trace = str(trace.path)
    return run.result.cause
