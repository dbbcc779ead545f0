"""`pdpp sync` and `pdpp backfill`."""

import os
import re
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from pdpp_pipeline.api.syncing import Synced, check_request, checked_years, sync_connection
from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.cli.display import run_document, show_error, show_failing, show_run
from pdpp_pipeline.errors import BusyError, PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.ledger.status import CANCELLED_BY_OWNER
from pdpp_pipeline.store.results import not_started, storage_failure
from pdpp_pipeline.store.traces.store import Trace

_STOP = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_limit_option = click.option(
    "--ignore-login-limit",
    is_flag=True,
    help="Sign in even past the limit that guards against a lockout.",
)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--full", is_flag=True, help="Collect everything again, from no cursor.")
@click.option(
    "--stream", "streams", multiple=True, metavar="STREAM", help="Collect only these streams."
)
@click.option("--record", is_flag=True, help="Save the run's HTTP exchanges as a cassette.")
@click.option(
    "--cassette",
    type=click.Path(exists=True, dir_okay=False, path_type=Path, resolve_path=True),
    help="Answer the connector's requests from this cassette, with no network.",
)
@_limit_option
@json_option
@home_option
def sync(
    names: tuple[str, ...],
    full: bool,
    streams: tuple[str, ...],
    record: bool,
    cassette: Path | None,
    ignore_login_limit: bool,
    as_json: bool,
) -> None:
    """Collect what is new, for the named connections or for all.

    Each is a Dagster run, which then shows in the UI. No server is needed.
    """
    home = common.current_home()
    connections = load_connections(home, names)
    if not connections:
        raise UsageError(f"There are no connections in {home.root}. Add one with `pdpp add`.")
    request = RunRequest(
        full=full,
        streams=streams or None,
        ignore_login_limit=ignore_login_limit,
        record_http=record,
        cassette=cassette,
    )
    common.finish(*run_all(home, connections, dict.fromkeys(connections, request), as_json))


@click.command()
@click.argument("name")
@click.option("--years", required=True, metavar="FIRST..LAST", help="Such as 2015..2022, or 2019.")
@click.option("--force", is_flag=True, help="Collect frozen years too.")
@_limit_option
@json_option
@home_option
def backfill(name: str, years: str, force: bool, ignore_login_limit: bool, as_json: bool) -> None:
    """Collect a span of years, leaving the cursor alone.

    Frozen years are not asked for, unless forced. Each range of open years takes one run.
    """
    match = re.fullmatch(r"(\d{4})(?:(?:\.\.|-)(\d{4}))?", years)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    span, connection = checked_years(first, last), common.named_connection(name)
    request = RunRequest(years=span, refetch_frozen=force, ignore_login_limit=ignore_login_limit)
    check_request(connection, request)
    common.finish(*run_all(connection.home, {name: connection}, {name: request}, as_json))


def run_all(
    home: Home,
    connections: Mapping[str, Connection | UsageError],
    requests: Mapping[str, RunRequest],
    as_json: bool,
) -> list[int]:
    """One after another. Returns their exit statuses."""
    documents, statuses = [], []
    waiting = list(connections)
    while waiting:
        name = waiting.pop(0)
        synced, status, is_stopped = run_one(name, connections[name], requests[name])
        for result in (*synced.earlier_runs, synced.run):
            (show_error if as_json else show_run)(result, home)
            documents.append(run_document(result, home))
        run_id = None if synced.run.failed else synced.run.run_id
        show_failing(synced.findings, Trace(home, run_id) if run_id else None)
        if requests[name].record_http and result.run_id:
            _show_cassette(Trace(home, result.run_id))
        statuses.append(status)
        if waiting and is_stopped:
            common.tell(f"Stopped by the owner. Not started: {', '.join(waiting)}.")
            statuses.append(common.FAILED)
            break
    if as_json:
        common.print_json(documents)
    return statuses


def run_one(
    name: str, connection: Connection | UsageError, request: RunRequest
) -> tuple[Synced, int, bool]:
    """With a progress bar. Also returns the exit status, and whether the owner stopped it."""
    with _noting_signals() as signals:
        synced, status = _run(name, connection, request)
    error = synced.run.error
    return synced, status, bool(signals & _STOP or (error and error.code == "cancelled"))


@contextmanager
def _noting_signals() -> Iterator[set[int]]:
    """Filled in at the end. It has those too that a landing put off, so as not to be cut short."""
    signals: set[int] = set()
    if threading.current_thread() is not threading.main_thread():
        yield signals  # No other thread hears a signal.
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    before = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield signals
    finally:
        signal.set_wakeup_fd(before)
        os.set_blocking(reader, False)
        with suppress(BlockingIOError):
            signals.update(os.read(reader, 2**16))
        os.close(reader)
        os.close(writer)


def _run(name: str, connection: Connection | UsageError, request: RunRequest) -> tuple[Synced, int]:
    from pdpp_pipeline.cli.progress import progress_bar

    try:
        if isinstance(connection, UsageError):
            raise connection
        with progress_bar(name, connection.manifest, request.years) as observer:
            synced = sync_connection(connection, request, observer)
    except (UsageError, BusyError) as error:
        return Synced(not_started(name, str(error)), []), error.exit_code
    except (PdppError, OSError) as error:
        return Synced(storage_failure(name, error), []), common.FAILED
    except KeyboardInterrupt:
        result = not_started(name, CANCELLED_BY_OWNER, "cancelled")
        result.status = "cancelled"
        return Synced(result, []), common.FAILED
    status = common.OK if synced.ok else common.FAILED if synced.run.failed else common.CHECK_FAILS
    return synced, status


def _show_cassette(trace: Trace) -> None:
    if trace.cassette.exists():
        common.tell(f"The cassette is {trace.cassette}.")
    else:
        common.tell("No cassette was recorded: the connector made no request through the kit.")
