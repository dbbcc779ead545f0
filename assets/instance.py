"""The home's own Dagster instance."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg
import psutil
import sqlalchemy as sa
from filelock import FileLock

from pdpp_pipeline.assets.private import batched_writes, instance_for_a_run
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home

CONNECTION_TAG = "pdpp/connection"
_PROCESS_TAG = "pdpp/process"
_SECONDS_TO_BEGIN = 900
FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
UNFINISHED = [status for status in dg.DagsterRunStatus if status not in FINISHED]
_UNDER_WAY = [status for status in UNFINISHED if status != dg.DagsterRunStatus.QUEUED]


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    home.backend.prepare_dagster()
    with _opening(home):
        instance = dg.DagsterInstance.from_config(str(home.dagster))
        instance.get_runs_count()
        instance.all_asset_keys()
    with instance:
        yield instance


@contextmanager
def open_instance_for_a_run(home: Home) -> Iterator[dg.DagsterInstance]:
    """Quicker to open and to write to, but with no schedules and sensors."""
    home.backend.prepare_dagster()
    with ExitStack() as stack:
        with _opening(home):
            instance = stack.enter_context(instance_for_a_run(home.dagster))
            stack.enter_context(batched_writes(instance))
        yield instance


@contextmanager
def _opening(home: Home) -> Iterator[None]:
    try:
        with FileLock(home.live / "dagster.lock"):  # Two first uses would race to make tables.
            yield
    except (sqlite3.DatabaseError, sa.exc.DatabaseError) as error:
        cause = getattr(error, "orig", error)
        if getattr(cause, "sqlite_errorname", None) not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise
        raise PdppError(
            f"A database of Dagster's in {home.dagster} is damaged: {cause}. Your data is not in"
            " it. Stop `pdpp up`, move that folder away, and try again: only Dagster's own history"
            " and settings are lost."
        ) from None


def process_tags(name: str | None = None) -> dict[str, str]:
    """By these a later command can tell whether a run still lives."""
    process = psutil.Process()
    own = {_PROCESS_TAG: f"{process.pid}@{process.create_time():.0f}"}
    return own if name is None else own | {CONNECTION_TAG: name}


def fail_abandoned_runs(
    instance: dg.DagsterInstance, name: str | None = None, launched_before: float = 0
) -> None:
    """Those whose process was killed. Left as started, they would hold up the schedule.

    A run that has not named its process is dead if it was launched before `launched_before`.
    """
    tags = {} if name is None else {CONNECTION_TAG: name}
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNDER_WAY, tags=tags)):
        run, updated = record.dagster_run, record.update_timestamp.timestamp()
        if process := run.tags.get(_PROCESS_TAG):
            is_dead = not _is_alive(process)
        else:
            never_began = CONNECTION_TAG in run.tags and time.time() - updated > _SECONDS_TO_BEGIN
            is_dead = never_began or (run.job_code_origin is not None and updated < launched_before)
        if is_dead and (current := instance.get_run_by_id(run.run_id)) and not current.is_finished:
            instance.report_run_failed(current, "Its process ended. What it had recorded is kept.")


def _is_alive(tag: str) -> bool:
    pid, _, started = tag.partition("@")
    try:
        process = psutil.Process(int(pid))
        return abs(process.create_time() - float(started)) < 60 and process.status() != "zombie"
    except psutil.Error:
        return False
