"""A connection's word index and vectors as assets. Each has its own runs, so no sync waits."""

import time
from collections.abc import Callable, Iterator, Mapping

import dagster as dg

from pdpp_pipeline.assets.instance import CONNECTION_TAG, UNFINISHED, process_tags
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.assets.vectors import embed_for_a_while
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.settings.connection import Connection, load_connection
from pdpp_pipeline.reading.index import Inform, indexes_of, update_indexes
from pdpp_pipeline.reading.semantic.model import chosen_model
from pdpp_pipeline.reading.semantic.state import is_behind, is_being_indexed, stamp_of_progress
from pdpp_pipeline.reading.tokens import digest
from pdpp_pipeline.runs.pending import run_marker
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.streams import stream_facts

_INDEXING_TAG = {"pdpp/task": "index"}
_ROWS_WORTH_A_RUN = 5_000  # Fewer are indexed in less time than Dagster takes to start one.
_SECONDS_BETWEEN_TRIES = 3600
_Update = Callable[[Connection, Inform], Mapping[str, int | str]]  # It returns the metadata.
_Results = Iterator[dg.MaterializeResult[None]]


def search_tag(name: str) -> str:
    """Not the connection's own: a schedule skips its tick while a run with that is under way."""
    return f"{name}._search"


def update_small_index(instance: dg.DagsterInstance, connection: Connection) -> None:
    key, indexes = dg.AssetKey([connection.name, "_search"]), indexes_of(connection)
    with open_ledger(connection.home, connection.name) as ledger:
        rows = sum(facts.total.growth for facts in stream_facts(ledger).values())
    if not (indexes and 0 < rows < _ROWS_WORTH_A_RUN):
        return
    if not (
        all(i.is_current() for i in indexes) and instance.get_latest_materialization_event(key)
    ):
        metadata = _update(connection, lambda _: None)
        instance.report_runless_asset_event(dg.AssetMaterialization(key, metadata=metadata))


def _update(connection: Connection, inform: Inform) -> dict[str, int]:
    done = update_indexes(connection, inform).values()
    return {
        "streams": len(done),
        "indexed": sum(upkeep.indexed for upkeep in done),
        "removed": sum(upkeep.removed for upkeep in done),
    }


def search_definitions(blueprint: Blueprint, seconds: int) -> dg.Definitions:
    home, name = blueprint.connection.home, blueprint.connection.name
    if not indexes_of(blueprint.connection):
        return dg.Definitions()

    def materialized(context: dg.AssetExecutionContext, update: _Update) -> _Results:
        if context.run.tags.get(CONNECTION_TAG) in (None, search_tag(name)):
            context.instance.add_run_tags(context.run.run_id, process_tags(search_tag(name)))
        try:
            metadata = update(load_connection(home, name), context.log.info)
        except PdppError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        if metadata:
            yield dg.MaterializeResult(metadata=metadata)

    @dg.asset(
        key=[name, "_search"],
        deps=[blueprint.trace_key],  # The streams have partitions, and a sync has no key for them.
        group_name=name,
        kinds={"sqlite"},
        description="The index behind `pdpp search`, over each stream's `lexical_fields`.",
    )
    def search_index(context: dg.AssetExecutionContext) -> _Results:
        yield from materialized(context, _update)

    @dg.asset(
        key=[name, "_vectors"],
        deps=[search_index],
        group_name=name,
        kinds={"parquet"},
        output_required=False,
        description="The vectors behind `pdpp search --meaning`. `pdpp index` begins them.",
    )
    def vectors(context: dg.AssetExecutionContext) -> _Results:
        yield from materialized(context, embed_for_a_while)

    words_job, vectors_job = (
        dg.define_asset_job(
            f"{name}_{suffix}",
            selection=dg.AssetSelection.assets(asset),
            description=description,
            run_tags={CONNECTION_TAG: search_tag(name), **_INDEXING_TAG},
            executor_def=dg.in_process_executor,
        )
        for suffix, asset, description in [
            ("search_index", search_index, "Brings the search index up to date."),
            ("search_vectors", vectors, "Embeds the newest texts that have no vectors."),
        ]
    )

    @dg.sensor(
        name=f"{name}_search_upkeep",
        jobs=[words_job, vectors_job],
        description="Updates the search index and the vectors once a table has changed.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def upkeep(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if run_marker(home, name).exists():
            return dg.SkipReason("A run of this connection is in progress.")
        try:
            connection = load_connection(home, name)
        except PdppError as error:
            return dg.SkipReason(str(error))
        indexes, model = indexes_of(connection), chosen_model(home)
        if not all(index.is_current() for index in indexes):
            job, work = words_job, [index.stamp() for index in indexes]
        elif model and is_behind(connection, model) and not is_being_indexed(home):
            job, work = vectors_job, [stamp_of_progress(connection, model)]
        else:
            return dg.SkipReason("The index is up to date, or `pdpp index` is at work.")
        if context.instance.get_runs_count(dg.RunsFilter(statuses=UNFINISHED, tags=_INDEXING_TAG)):
            return dg.SkipReason("An index is being updated, and they take turns.")
        attempt = digest([time.time() // _SECONDS_BETWEEN_TRIES, *work])
        if attempt == context.cursor:
            return dg.SkipReason("A run for the tables as they are was started within the hour.")
        context.update_cursor(attempt)
        return dg.RunRequest(job_name=job.name)

    # A worker has an index of its own, which a search there brings up to date.
    sensors = [] if home.backend.workers else [upkeep]
    return dg.Definitions([search_index, vectors], jobs=[words_job, vectors_job], sensors=sensors)
