"""Failing the Dagster runs whose process has died, on this machine or on another."""

import dagster as dg

from pdpp_pipeline.assets.instance import CONNECTION_TAG, fail_abandoned_runs
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.backend import Workers
from pdpp_pipeline.home.locks import is_locked

_SENSOR_SECONDS = 15
_LEASE_RAN_OUT = "Its lease ran out. What it had uploaded is kept."
_UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def fail_dead_runs(
    home: Home, instance: dg.DagsterInstance, name: str, holder: str | None = None
) -> None:
    """`holder` is the caller's own run, when that holds the connection's lock."""
    if home.backend.workers is None:
        fail_abandoned_runs(instance, name)
        return
    unfinished = dg.RunsFilter(statuses=_UNFINISHED, tags={CONNECTION_TAG: name})
    for run in instance.get_runs(unfinished):
        # A command's own run holds the lock from before it exists until it has ended.
        is_a_commands = run.job_code_origin is None and run.run_id != holder
        if is_a_commands and (holder or not is_locked(home, name)):
            _fail(instance, run.run_id)


def worker_watch(home: Home, workers: Workers) -> dg.SensorDefinition:
    @dg.sensor(
        name="workers",  # A connection's sensors all have a suffix.
        description="Fails the runs whose machine has stopped renewing its lease.",
        minimum_interval_seconds=_SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        instance = context.instance
        runs = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        attended = workers.liveness()  # Read second: a worker attends before its run starts.
        launched = [run for run in runs if run.job_code_origin is not None]
        started = {run.run_id for run in launched if run.status == dg.DagsterRunStatus.STARTED}
        for run_id in started | attended.keys():
            if not attended.get(run_id):
                _fail(instance, run_id)
                workers.dismiss(run_id)
        for run in launched:
            if _has_failed_to_start(instance, run):
                _fail(instance, run.run_id, "Its worker could not start it. See the worker's log.")
        for name in {run.tags.get(CONNECTION_TAG) for run in runs if run.job_code_origin is None}:
            if name is not None:
                fail_dead_runs(home, instance, name)
        return dg.SkipReason("It starts no runs.")

    return watch


def _has_failed_to_start(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Dagster's own monitor cannot tell that from waiting for a free worker."""
    from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

    from pdpp_pipeline.assets.private.workers import WorkerStatus

    if run.status != dg.DagsterRunStatus.STARTING or DAGSTER_CELERY_TASK_ID_TAG not in run.tags:
        return False
    return instance.run_launcher.check_run_worker_health(run).status == WorkerStatus.FAILED


def _fail(instance: dg.DagsterInstance, run_id: str, reason: str = _LEASE_RAN_OUT) -> None:
    run = instance.get_run_by_id(run_id)
    if run is not None and not run.is_finished:
        instance.report_run_failed(run, reason)
