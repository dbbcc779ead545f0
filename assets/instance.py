"""The home's own Dagster instance."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import psutil
from filelock import FileLock

from pdpp_pipeline.home import Home

CONNECTION_TAG = "pdpp/connection"
_PROCESS_TAG = "pdpp/process"
_SECONDS_TO_BEGIN = 900
_UNFINISHED = [
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    home.backend.prepare_dagster()
    with FileLock(home.live / "dagster.lock"):  # Two first uses at once would race to make tables.
        instance = dg.DagsterInstance.from_config(str(home.dagster))
        instance.get_runs_count()
        instance.all_asset_keys()
    with instance:
        yield instance


def process_tags(name: str) -> dict[str, str]:
    """By these a later command can tell whether a run still lives."""
    process = psutil.Process()
    return {CONNECTION_TAG: name, _PROCESS_TAG: f"{process.pid}@{process.create_time():.0f}"}


def fail_abandoned_runs(instance: dg.DagsterInstance, name: str) -> None:
    """Those whose process was killed. Left as started, they would hold up the schedule."""
    unfinished = dg.RunsFilter(statuses=_UNFINISHED, tags={CONNECTION_TAG: name})
    for record in instance.get_run_records(unfinished):
        process = record.dagster_run.tags.get(_PROCESS_TAG)
        never_began = time.time() - record.update_timestamp.timestamp() > _SECONDS_TO_BEGIN
        if never_began if process is None else not _is_alive(process):
            run = instance.get_run_by_id(record.dagster_run.run_id)
            if run is not None and not run.is_finished:
                instance.report_run_failed(run, "Its process ended. What it had recorded is kept.")


def _is_alive(tag: str) -> bool:
    pid, _, started = tag.partition("@")
    try:
        process = psutil.Process(int(pid))
        return abs(process.create_time() - float(started)) < 60 and process.status() != "zombie"
    except psutil.Error:
        return False
