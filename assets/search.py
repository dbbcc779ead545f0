"""A connection's search index as an asset. It has a run of its own, so no sync waits for it."""

import dagster as dg

from pdpp_pipeline.assets.instance import CONNECTION_TAG, fail_abandoned_runs, process_tags
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.reading.index import indexes_of, update_indexes
from pdpp_pipeline.reading.tokens import digest
from pdpp_pipeline.runs.pending import run_marker


def search_tag(name: str) -> str:
    """Not the connection's own: a schedule skips its tick while a run with that is under way."""
    return f"{name}._search"


def search_definitions(blueprint: Blueprint, seconds: int) -> dg.Definitions:
    home, name = blueprint.connection.home, blueprint.connection.name
    if not indexes_of(blueprint.connection):
        return dg.Definitions()

    @dg.asset(
        key=[name, "_search"],
        deps=[blueprint.trace_key],  # The streams have partitions, and a sync has no key for them.
        group_name=name,
        kinds={"sqlite"},
        description="The index behind `pdpp search`, over each stream's `lexical_fields`.",
    )
    def search_index(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        if context.run.tags.get(CONNECTION_TAG) in (None, search_tag(name)):
            context.instance.add_run_tags(context.run.run_id, process_tags(search_tag(name)))
        try:
            done = update_indexes(load_connection(home, name), context.log.info).values()
        except PdppError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        return dg.MaterializeResult(
            metadata={
                "streams": len(done),
                "indexed": sum(upkeep.indexed for upkeep in done),
                "removed": sum(upkeep.removed for upkeep in done),
            }
        )

    job = dg.define_asset_job(
        f"{name}_search_index",
        selection=dg.AssetSelection.assets(search_index),
        description="Brings the search index up to date.",
        run_tags={CONNECTION_TAG: search_tag(name)},
        executor_def=dg.in_process_executor,
    )

    @dg.sensor(
        name=f"{name}_search_upkeep",
        job=job,
        description="Updates the search index once a table has changed.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def upkeep(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        fail_abandoned_runs(context.instance, search_tag(name))  # Each would hold a slot for good.
        if run_marker(home, name).exists():
            return dg.SkipReason("A run of this connection is in progress.")
        try:
            indexes = indexes_of(load_connection(home, name))
        except PdppError as error:
            return dg.SkipReason(str(error))
        if all(index.is_current() for index in indexes):
            return dg.SkipReason("The index is up to date.")
        tables = digest([index.stamp() for index in indexes])
        if tables == context.cursor:
            return dg.SkipReason("A run was already started for the tables as they are.")
        context.update_cursor(tables)
        return dg.RunRequest()

    # A worker has an index of its own, which a search there brings up to date.
    sensors = [] if home.backend.workers else [upkeep]
    return dg.Definitions(assets=[search_index], jobs=[job], sensors=sensors)
