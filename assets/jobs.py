"""A connection's assets and jobs. One op runs one connector process for all its streams."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from pdpp_pipeline.assets.instance import CONNECTION_TAG, process_tags
from pdpp_pipeline.assets.private import backfill_target
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.assets.step import BACKFILL_TAG, Awaited, Step
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.actions import thaw
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.unattended import WEBHOOK

TRIGGER_TAG = "pdpp/trigger"
DELAY_TAG = "pdpp/delay_seconds"


class SyncConfig(dg.Config):
    full: bool = False
    refetch_frozen_years: bool = False
    ignore_login_limit: bool = False


class ThawConfig(dg.Config):
    year: int


def connection_assets(blueprint: Blueprint, awaited: Awaited | None = None) -> dg.AssetsDefinition:
    """With `awaited`, the process that runs them collects by itself."""
    name = blueprint.connection.name

    @dg.multi_asset(
        name=f"{name}_collect",
        specs=blueprint.asset_specs(),
        # Dagster would store an event for each in advance. Results need no declaration.
        check_specs=[] if awaited else blueprint.check_specs(),
        can_subset=True,
        pool=name,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def collect(context: dg.AssetExecutionContext, config: SyncConfig) -> Iterator[Any]:
        selected, checks = set(context.selected_asset_keys), set(context.selected_asset_check_keys)
        current = blueprint if awaited else _reloaded(blueprint)
        step = Step(current, context.op_execution_context, selected, checks)
        if awaited:
            yield from step.follow(awaited)
            return
        if not selected:  # "Execute checks".
            yield from step.check()
            return
        keys, years = _backfill_target(current, context.run, context.instance)
        if years:
            step.shares_a_backfill = True
        else:
            keys = selected
            if context.has_partition_key or context.has_partition_key_range:
                years = set(map(int, context.partition_keys))
        request = dataclasses.replace(
            _request(step.context, name, config),
            streams=tuple(s for s in current.streams if current.key(s) in keys) or None,
            years=(min(years), max(years)) if years else None,
            except_years=frozenset(range(min(years), max(years)) if years else ()) - years,
            with_untimed=True,
        )
        if request.trigger == WEBHOOK:
            yield from _pass_on_deliveries(step, request)
        else:
            yield from step.run(request)

    return collect


def sync_job(assets: dg.AssetsDefinition, name: str) -> Any:
    return dg.define_asset_job(
        f"{name}_sync",
        selection=dg.AssetSelection.assets(assets),
        description="Syncs all streams. With partitions chosen, it is a backfill of those years.",
        **_job_options(name),
    )


def sync_now_job(blueprint: Blueprint) -> dg.JobDefinition:
    """The UI asks for partitions before it runs an asset job, and a sync has none."""
    name = blueprint.connection.name

    @dg.op(name=f"{name}_collect_now", pool=name, out={})
    def collect_now(context: dg.OpExecutionContext, config: SyncConfig) -> Iterator[Any]:
        step = Step(_reloaded(blueprint), context, set(), set())
        yield from step.run(_request(context, name, config))

    @dg.job(
        name=f"{name}_sync_now",
        description="Sync now: collects what is new in every stream.",
        **_job_options(name),
    )
    def sync_now() -> None:
        collect_now()

    return sync_now


def thaw_job(blueprint: Blueprint) -> dg.JobDefinition:
    name = blueprint.connection.name

    @dg.op(name=f"{name}_thaw_year", pool=name, out={})
    def thaw_year(context: dg.OpExecutionContext, config: ThawConfig) -> Iterator[Any]:
        context.instance.add_run_tags(context.run_id, process_tags(name))
        current = _reloaded(blueprint)
        try:
            thaw(current.connection, config.year)
        except PdppError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        yield from Step(current, context, set(), set()).check()

    @dg.job(
        name=f"{name}_thaw",
        description="Opens a frozen year, so that the next sync or backfill collects it again.",
        config={"ops": {thaw_year.name: {"config": {"year": blueprint.years[0]}}}},  # An example.
        **_job_options(name),
    )
    def thaw_a_year() -> None:
        thaw_year()

    return thaw_a_year


def _job_options(name: str) -> dict[str, Any]:
    """A launch through GraphQL takes a job's `tags`, and every other its `run_tags`."""
    tags = {CONNECTION_TAG: name}
    return {"tags": tags, "run_tags": tags, "executor_def": dg.in_process_executor}


def _backfill_target(
    blueprint: Blueprint, run: dg.DagsterRun, instance: dg.DagsterInstance
) -> tuple[set[dg.AssetKey], set[int]]:
    """The streams and years of the whole backfill that the run is part of. A rerun stands alone."""
    if BACKFILL_TAG not in run.tags or run.parent_run_id:
        return set(), set()
    target = backfill_target(instance, run.tags[BACKFILL_TAG])
    keys = target.keys() & set(map(blueprint.key, blueprint.streams))
    return keys, {int(year) for key in keys for year in target[key] or ()}


def _pass_on_deliveries(step: Step, request: RunRequest) -> Iterator[Any]:
    """A failed run raises, so its deliveries stay for the next."""
    connection = step.blueprint.connection
    inbox = connection.home.backend.inbox(connection.name)
    if deliveries := tuple(inbox.take()):
        yield from step.run(dataclasses.replace(request, deliveries=deliveries))
        inbox.remove(deliveries)


def _reloaded(blueprint: Blueprint) -> Blueprint:
    """The owner may have changed the settings since the definitions were loaded."""
    try:
        connection = load_connection(blueprint.connection.home, blueprint.connection.name)
    except UsageError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    return Blueprint.of(connection)


def _request(context: dg.OpExecutionContext, name: str, config: SyncConfig) -> RunRequest:
    context.instance.add_run_tags(context.run_id, process_tags(name))
    tags = context.run.tags
    if delay := float(tags.get(DELAY_TAG, 0)):
        context.log.info(f"Waiting {delay:.0f} seconds, so that runs do not come like clockwork.")
        time.sleep(delay)
    return RunRequest(
        full=config.full,
        refetch_frozen=config.refetch_frozen_years,
        ignore_login_limit=config.ignore_login_limit,
        trigger=tags.get(TRIGGER_TAG, "owner"),
    )
