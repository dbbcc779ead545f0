"""Finding, dating and taking back stored events."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
import sqlalchemy as sa
from dagster._core.events import AssetMaterializationPlannedData, StepMaterializationData
from dagster._core.instance.utils import RUNLESS_JOB_NAME, RUNLESS_RUN_ID
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable as _CHECKS
from dagster._core.storage.event_log.schema import AssetKeyTable as _ASSETS
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as _EVENTS
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage

_MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION.value
_PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value
_CHECK_PLANNED = "PLANNED"


class Attempt(NamedTuple):
    """A run's announcement of a partition. It shows as failed once that run has failed."""

    id: int
    key: dg.AssetKey
    partition: str
    run_id: str


def report_planned(context: dg.OpExecutionContext, key: dg.AssetKey) -> None:
    """The asset then shows as in progress, and as failed if the run fails without it."""
    event = dg.DagsterEvent.build_asset_materialization_planned_event(
        context.job_name, context.op.name, AssetMaterializationPlannedData(key)
    )
    context.instance.report_dagster_event(event, context.run_id, logging.DEBUG)


def report_dated(
    instance: dg.DagsterInstance, materialization: dg.AssetMaterialization, moment: datetime
) -> None:
    event = dg.DagsterEvent(
        _MATERIALIZED,
        RUNLESS_JOB_NAME,
        event_specific_data=StepMaterializationData(materialization),
    )
    instance.report_dagster_event(event, RUNLESS_RUN_ID, logging.INFO, timestamp=moment.timestamp())


def partition_descriptions(
    instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]
) -> dict[dg.AssetKey, dict[str, str | None]]:
    """Of each partition's last event. Unpacking a whole one would cost ten times as much."""
    is_wiped = sa.func.coalesce(_EVENTS.c.timestamp <= _ASSETS.c.wipe_timestamp, sa.false())
    latest = (
        sa.select(sa.func.max(_EVENTS.c.id))
        .join_from(_EVENTS, _ASSETS, _ASSETS.c.asset_key == _EVENTS.c.asset_key)
        .where(*_of_partitions(keys, _MATERIALIZED), ~is_wiped)
        .group_by(_EVENTS.c.asset_key, _EVENTS.c.partition)
    )
    query = sa.select(_EVENTS.c.asset_key, _EVENTS.c.partition, _EVENTS.c.event)
    found: dict[str, dict[str, str | None]] = defaultdict(dict)
    for key, partition, text in _rows(instance, query.where(_EVENTS.c.id.in_(latest))):
        event = json.loads(text)["dagster_event"]["event_specific_data"]["materialization"]
        found[key][partition] = event.get("description")
    return {key: found[key.to_string()] for key in keys}


def attempts(instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]) -> list[Attempt]:
    by_text = {key.to_string(): key for key in keys}
    query = sa.select(_EVENTS.c.id, _EVENTS.c.asset_key, _EVENTS.c.partition, _EVENTS.c.run_id)
    rows = _rows(instance, query.where(*_of_partitions(keys, _PLANNED)))
    return [Attempt(row[0], by_text[row[1]], row[2], row[3]) for row in rows]


def remove_attempts(instance: dg.DagsterInstance, removed: Collection[Attempt]) -> None:
    if removed:
        _execute(instance, _EVENTS.delete().where(_EVENTS.c.id.in_([a.id for a in removed])))
        instance.wipe_asset_cached_status(list({attempt.key for attempt in removed}))


def remove_partitions(
    instance: dg.DagsterInstance, key: dg.AssetKey, partitions: Collection[str]
) -> None:
    chosen = _EVENTS.c.partition.in_(list(partitions))
    _execute(instance, _EVENTS.delete().where(*_of_partitions([key], _MATERIALIZED), chosen))
    instance.wipe_asset_cached_status([key])


def latest_evaluations(
    instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]
) -> dict[dg.AssetCheckKey, dg.AssetCheckEvaluation]:
    latest = (
        sa.select(sa.func.max(_CHECKS.c.id))
        .where(_CHECKS.c.asset_key.in_(_texts(keys)), _CHECKS.c.execution_status != _CHECK_PLANNED)
        .group_by(_CHECKS.c.asset_key, _CHECKS.c.check_name)
    )
    query = sa.select(_CHECKS.c.evaluation_event).where(_CHECKS.c.id.in_(latest))
    entries = (dg.deserialize_value(text, dg.EventLogEntry) for (text,) in _rows(instance, query))
    evaluations = (entry.get_dagster_event().asset_check_evaluation_data for entry in entries)
    return {evaluation.asset_check_key: evaluation for evaluation in evaluations}


def remove_planned_checks(
    instance: dg.DagsterInstance, keys: Collection[dg.AssetKey], except_runs: Collection[str]
) -> None:
    planned = _CHECKS.c.asset_key.in_(_texts(keys)), _CHECKS.c.execution_status == _CHECK_PLANNED
    _execute(instance, _CHECKS.delete().where(*planned, _CHECKS.c.run_id.not_in(list(except_runs))))


def remove_check(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> None:
    own = _CHECKS.c.asset_key == key.asset_key.to_string(), _CHECKS.c.check_name == key.name
    _execute(instance, _CHECKS.delete().where(*own))


def remove_run(instance: dg.DagsterInstance, run_id: str) -> None:
    """The run itself goes last, so that a crash leaves it to be found. Its file is left."""
    storage = _storage(instance)
    with storage.index_connection() as sql:
        storage.delete_events_for_run(sql, run_id)
        sql.execute(_CHECKS.delete().where(_CHECKS.c.run_id == run_id))
    instance.run_storage.delete_run(run_id)


def files_of_removed_runs(instance: dg.DagsterInstance) -> list[Path]:
    storage = instance.event_log_storage
    if not isinstance(storage, SqliteEventLogStorage):
        return []
    # Listed before the runs are, since a run is stored before its first event.
    orphans = set(storage.get_all_run_ids()).difference(instance.get_run_ids())
    paths = (storage.path_for_shard(i) + end for i in orphans for end in ("", "-wal", "-shm"))
    return [path for path in map(Path, paths) if path.exists()]


def remove_assets(instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]) -> None:
    """With their events that belong to no run. Through the instance, each would leave an event."""
    for key in keys:
        instance.event_log_storage.wipe_asset(key)
        names_it = _EVENTS.c.event.contains(key.to_string(), autoescape=True)
        _execute(instance, _EVENTS.delete().where(_EVENTS.c.run_id == RUNLESS_RUN_ID, names_it))
    _execute(instance, _ASSETS.delete().where(_ASSETS.c.asset_key.in_(_texts(keys))))


def clear_runless_copies(instance: dg.DagsterInstance) -> None:
    """With SQLite each event that belongs to no run has a second copy, which nothing reads."""
    storage = instance.event_log_storage
    if isinstance(storage, SqliteEventLogStorage):
        with storage.run_connection(RUNLESS_RUN_ID) as sql:
            sql.execute(_EVENTS.delete())


def backfill_target(
    instance: dg.DagsterInstance, backfill_id: str
) -> dict[dg.AssetKey, list[str] | None]:
    """The partitions of each asset in a backfill from the UI; None for one that has none."""
    backfill = instance.get_backfill(backfill_id)
    if backfill is None or backfill.asset_backfill_data is None:
        return {}
    target = backfill.asset_backfill_data.target_subset
    subsets = target.partitions_subsets_by_asset_key.items()
    return {
        **dict.fromkeys(target.non_partitioned_asset_keys),
        **{key: list(subset.get_partition_keys()) for key, subset in subsets},
    }


def _of_partitions(keys: Collection[dg.AssetKey], kind: str) -> list[sa.ColumnElement[bool]]:
    return [
        _EVENTS.c.asset_key.in_(_texts(keys)),
        _EVENTS.c.dagster_event_type == kind,
        _EVENTS.c.partition.is_not(None),
    ]


def _texts(keys: Collection[dg.AssetKey]) -> list[str]:
    return [key.to_string() for key in keys]


def _storage(instance: dg.DagsterInstance) -> SqlEventLogStorage:
    storage = instance.event_log_storage
    assert isinstance(storage, SqlEventLogStorage)
    return storage


def _rows(instance: dg.DagsterInstance, query: sa.Select[Any]) -> list[Any]:
    with _storage(instance).index_connection() as sql:
        return list(sql.execute(query))


def _execute(instance: dg.DagsterInstance, statement: sa.Delete) -> None:
    with _storage(instance).index_connection() as sql:
        sql.execute(statement)
