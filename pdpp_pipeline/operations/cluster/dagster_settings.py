"""What a cluster adds to dagster.yaml. It holds no password."""

import yaml

from pdpp_pipeline.home import Home
from pdpp_pipeline.operations.cluster.access import postgres_url
from pdpp_pipeline.operations.cluster.membership import cluster_settings

_SECONDS_TO_WAIT_FOR_A_WORKER = 6 * 3600
_HEADING = "# Made from [cluster] in pdpp.toml. Edits here are overwritten.\n"


def for_cluster(home: Home, of_one_machine: bytes) -> bytes:
    settings = cluster_settings(home)
    document = yaml.safe_load(of_one_machine) | {
        "storage": {"postgres": {"postgres_url": postgres_url(settings)}},
        "run_launcher": {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": {"broker": settings.redis, "backend": settings.redis},
        },
        "run_monitoring": {
            "enabled": True,
            "start_timeout_seconds": _SECONDS_TO_WAIT_FOR_A_WORKER,
            "max_resume_run_attempts": 0,  # Another try may cost a login.
            "poll_interval_seconds": 30,
        },
        "concurrency": {
            "runs": {"max_concurrent_runs": settings.max_runs},
            "pools": {"granularity": "run", "default_limit": 1},
        },
    }
    return (_HEADING + yaml.safe_dump(document)).encode()
