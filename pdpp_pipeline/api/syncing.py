"""Collecting, from Python or by `pdpp sync` and `pdpp backfill`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pdpp_pipeline.api.homes import HomePath, open_home, several
from pdpp_pipeline.errors import UsageError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection, load_connection, suggestion
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.results import RunResult

if TYPE_CHECKING:
    from pdpp_pipeline.checks.findings import Finding

_FIRST_YEAR = 1970


@dataclass(frozen=True)
class Synced:
    run: RunResult
    findings: list["Finding"]
    earlier_runs: list[RunResult] = field(default_factory=list)  # A backfill may take several.

    @property
    def ok(self) -> bool:
        """The run did not fail, nor does a check of severity error."""
        return not (self.run.failed or any(finding.is_error for finding in self.findings))


def sync(
    name: str,
    *,
    home: HomePath = None,
    full: bool = False,
    streams: Iterable[str] = (),
    years: tuple[int, int] | None = None,
    force: bool = False,
    ignore_login_limit: bool = False,
    record: bool = False,
    cassette: str | os.PathLike[str] | None = None,
) -> Synced:
    """One run of one connection; with `years`, a backfill. A failed run is returned, not raised."""
    request = RunRequest(
        full=full,
        streams=tuple(several(streams)) or None,
        years=None if years is None else checked_years(*years),
        refetch_frozen=force,
        ignore_login_limit=ignore_login_limit,
        record_http=record,
        cassette=None if cassette is None else Path(cassette).resolve(),
    )
    return sync_connection(load_connection(open_home(home), name), request, Observer())


def sync_connection(connection: Connection, request: RunRequest, observer: Observer) -> Synced:
    """As a Dagster run in this process. A UsageError or a BusyError means that nothing started."""
    check_request(connection, request)
    with storage_errors(connection.home.root), locked(connection.home, connection.name):
        from pdpp_pipeline.assets.collection import Caller
        from pdpp_pipeline.assets.in_process import run_in_process

        caller = Caller(request, observer)
        run_in_process(connection, caller)
    assert caller.result is not None
    if caller.refused:
        raise UsageError(caller.result.cause)
    return Synced(caller.result, caller.findings, caller.earlier_results)


def uses_dagster(home: Home) -> bool:
    """It answers without loading Dagster."""
    return home.backend.workers is not None or (home.dagster / "dagster.yaml").exists()


def show_in_dagster(connection: Connection) -> None:
    """After a change outside a run. Any other home catches up at its first sync or `pdpp up`."""
    if uses_dagster(connection.home):
        from pdpp_pipeline.assets.instance import open_instance
        from pdpp_pipeline.assets.upkeep import update_dagster

        with open_instance(connection.home) as instance:
            update_dagster(instance, connection)


def checked_years(first: int, last: int) -> tuple[int, int]:
    this_year = system_clock().year
    if not _FIRST_YEAR <= first <= last <= this_year:
        raise UsageError(
            f"--years takes a span from {_FIRST_YEAR} to {this_year}, such as 2015..2022."
        )
    return first, last


def check_request(connection: Connection, request: RunRequest) -> None:
    name, streams = connection.name, connection.streams
    for stream in set(request.streams or ()) - streams.keys():
        raise UsageError(f"{name} has no stream {stream!r}. {suggestion(stream, streams)}")
    if request.years and not any(stream.consent_time_field for stream in streams.values()):
        raise UsageError(
            f"No stream of {name} has a time, so it has no years. Use `pdpp sync --full`."
        )
