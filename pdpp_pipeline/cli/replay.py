"""`pdpp replay` and `pdpp rebuild`."""

from pathlib import Path

import click

from pdpp_pipeline.api.syncing import show_in_dagster
from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.cli.display import run_document, show_error, show_failing, show_run
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import read_manifest
from pdpp_pipeline.protocol.judge import start_for_all
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending, Limits
from pdpp_pipeline.runs.replay import (
    UNFINISHED,
    judge_offline,
    read_start,
    replay_run,
    widened,
)
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import RUN_ID, Trace, file_chunks, find_trace

FILE = click.Path(exists=True, dir_okay=False, path_type=Path, resolve_path=True)
start_option = click.option(
    "--start", type=FILE, help="The START that the connector was given, if you have it."
)


@click.command()
@click.argument("trace")
@click.option("--manifest", type=FILE, help="Judge against this manifest.")
@click.option("--into", metavar="NAME", help="Land the trace in this connection.")
@start_option
@click.option(
    "--exit-code", type=int, metavar="N", help="The status with which the connector exited."
)
@json_option
@home_option
def replay(
    trace: str,
    manifest: Path | None,
    into: str | None,
    start: Path | None,
    exit_code: int | None,
    as_json: bool,
) -> None:
    """Judge a trace offline, or land it with --into.

    TRACE is a run's id, or any connector's saved stdout. Without --into nothing changes. With it
    no cursor is committed and no year freezes, and a trace that has landed before is skipped.
    """
    source = locate_trace(trace)
    own, path = (source, source.path) if isinstance(source, Trace) else (None, source)
    home, status = own.home if own else None, common.OK
    if into is not None:
        if manifest:
            raise UsageError("--into uses the connection's own manifest, so leave out --manifest.")
        result, status = _land(into, own, path, start, exit_code)
        home = common.located_home()
    elif own is not None and start is None and exit_code is None:
        result = replay_run(own, read_manifest(manifest) if manifest else None)
    elif manifest is None:
        raise UsageError(f"Say how to judge {trace}: give --manifest FILE, or --into NAME.")
    else:
        declared = read_manifest(manifest)
        chunks = own.chunks() if own else file_chunks(path)
        result = judge_offline(
            chunks, declared, *foreign_run(declared, path, start, exit_code), Limits()
        )
        result.trace = str(own.path if own else path.resolve())
    if as_json:
        show_error(result, home)
        common.print_json(run_document(result, home))
    else:
        show_run(result, home)
    common.finish(common.FAILED if result.failed else status)


@click.command()
@click.argument("name")
@home_option
def rebuild(name: str) -> None:
    """Make a connection's tables again from its traces alone."""
    from pdpp_pipeline.checks.audit import audited
    from pdpp_pipeline.home.locks import locked
    from pdpp_pipeline.home.text import counted
    from pdpp_pipeline.runs.rebuild import rebuild

    connection = common.named_connection(name)
    with locked(connection.home, name):
        runs = rebuild(connection.home, name, connection.manifest)
    common.say(f"Rebuilt {name} from {counted(runs, 'trace')}.")
    findings = audited(connection)
    show_failing(findings)
    show_in_dagster(connection)
    common.finish(common.CHECK_FAILS if any(f.is_error for f in findings) else common.OK)


def foreign_run(
    manifest: Manifest, path: Path, start: Path | None, exit_code: int | None = None
) -> tuple[Start, Ending]:
    """What is known of a trace from elsewhere. What is not known is not held against it."""
    return read_start(start) if start else start_for_all(manifest, path.stem), Ending(exit_code)


def locate_trace(name: str) -> Trace | Path:
    """By a run's id or a path. A trace in a home brings its notes along, and its archive."""
    path = Path(name).expanduser().resolve()
    trace = Trace(Home(path.parent.parent), path.stem)
    if trace.path == path and trace.beside("run.json").exists():
        return trace
    if path.is_file():
        return path
    if not RUN_ID.fullmatch(name):
        raise UsageError(f"{name} is neither a file nor a run's id. `pdpp runs` lists the runs.")
    return find_trace(common.home_of_runs(), name)


def _land(
    name: str, own: Trace | None, path: Path, start: Path | None, exit_code: int | None
) -> tuple[RunResult, int]:
    from pdpp_pipeline.checks.audit import audited
    from pdpp_pipeline.runs.importing import import_trace

    connection = common.named_connection(name)
    known = foreign_run(connection.manifest, path, start, exit_code)
    if own is not None and start is None:
        known = (
            widened(own.start, own.manifest, connection.manifest),
            own.notes().ending or UNFINISHED,
        )
    result = import_trace(connection, own or path, *known, common.tell)
    findings = audited(connection)
    show_failing(findings)
    show_in_dagster(connection)
    return result, common.CHECK_FAILS if any(f.is_error for f in findings) else common.OK
