"""The settings of the home's Dagster instance. Writing them needs no Dagster."""

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file

_SETTINGS = b"""\
# Written by pdpp when it is missing. You may edit it.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 4
  pools:
    granularity: run
    default_limit: 1
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 30
"""


def prepare_dagster_home(home: Home) -> None:
    path = home.dagster / "dagster.yaml"
    if not home.in_cluster:
        if not path.exists():
            write_file(path, _SETTINGS)
        return
    from pdpp_pipeline.operations.cluster.dagster_settings import for_cluster

    content = for_cluster(home, _SETTINGS)
    if not path.exists() or path.read_bytes() != content:
        home.cluster.mkdir(mode=0o700, exist_ok=True)
        write_file(path, content)
