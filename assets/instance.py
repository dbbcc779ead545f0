"""The home's own Dagster instance."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from filelock import FileLock

from pdpp_pipeline.dagster_home import prepare_dagster_home
from pdpp_pipeline.home import Home

CONNECTION_TAG = "pdpp/connection"
LOCK_HELD_TAG = "pdpp/lock_held"  # From then on, a run that lives holds its connection's lock.
_UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    prepare_dagster_home(home)
    with FileLock(home.live / "dagster.lock"):  # Two first uses at once would race to make tables.
        instance = dg.DagsterInstance.from_config(str(home.dagster))
        instance.get_runs_count()
        instance.all_asset_keys()
    with instance:
        yield instance


def fail_abandoned_runs(instance: dg.DagsterInstance, name: str, own_id: str | None = None) -> None:
    """Those whose process was killed. The caller holds the connection's lock."""
    tags = {CONNECTION_TAG: name, LOCK_HELD_TAG: "true"}
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED, tags=tags)):
        if run.run_id != own_id:
            instance.report_run_failed(
                run, "Its process was ended. What it had recorded has landed."
            )
