"""All that we use of Dagster's private modules. Read it again for each new minor version.

Dagster has no public call that takes an event back, dates one, or writes many at little cost.
"""

from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as CheckTarget,
)

from pdpp_pipeline.assets.private import deferring  # noqa: F401  It must come first.
from pdpp_pipeline.assets.private.batching import batched_writes
from pdpp_pipeline.assets.private.databases import instance_for_a_run
from pdpp_pipeline.assets.private.events import (
    attempts,
    backfill_target,
    clear_runless_copies,
    files_of_removed_runs,
    latest_evaluations,
    partition_descriptions,
    remove_assets,
    remove_attempts,
    remove_check,
    remove_partitions,
    remove_planned_checks,
    remove_run,
    report_dated,
    report_planned,
)

__all__ = [
    "CheckTarget",
    "attempts",
    "backfill_target",
    "batched_writes",
    "clear_runless_copies",
    "files_of_removed_runs",
    "instance_for_a_run",
    "latest_evaluations",
    "partition_descriptions",
    "remove_assets",
    "remove_attempts",
    "remove_check",
    "remove_partitions",
    "remove_planned_checks",
    "remove_run",
    "report_dated",
    "report_planned",
]
