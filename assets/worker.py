"""The Celery app that `pdpp cluster worker` runs. Each Dagster run gets a process of its own."""

import gc
import importlib
from typing import Any

from celery import Task
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_execute_job_task

from pdpp_pipeline.assets.private.workers import ExecuteRunArgs, unpack_value
from pdpp_pipeline.home import Home
from pdpp_pipeline.operations.cluster.dagster_runs import attending
from pdpp_pipeline.operations.cluster.membership import cluster_of

_LOADED_BEFORE_FORKING = (
    "dagster_celery.launcher",
    "dagster_postgres",
    "pdpp_pipeline.assets.building",
    "pdpp_pipeline.operations.cluster.bucket",
    "pdpp_pipeline.operations.cluster.refreshing",
    "pdpp_pipeline.operations.cluster.shared_prompts",
    "tomlkit",
)


class _Attended(Task):  # type: ignore[misc]
    def __call__(self, execute_job_args_packed: dict[str, Any]) -> Any:
        arguments = unpack_value(execute_job_args_packed, ExecuteRunArgs)
        with attending(cluster_of(Home.locate().open()), arguments.run_id):
            return self.run(execute_job_args_packed)


# The broker comes from the environment. With no arguments it would get Dagster's defaults.
app = make_app({"set_as_current": True})  # type: ignore[no-untyped-call]
app.conf.update(
    worker_max_tasks_per_child=1,  # Or else a run would see the definitions of an earlier one.
    worker_disable_prefetch=True,  # A run that waits behind a long one could not be taken over.
    worker_prefetch_multiplier=1,
    broker_connection_max_retries=None,
)
create_execute_job_task(app, base=_Attended)  # type: ignore[arg-type]
for module in _LOADED_BEFORE_FORKING:
    importlib.import_module(module)
gc.freeze()  # Or else each run's first collection would copy all those pages.
