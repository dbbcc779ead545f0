"""A home's Definitions. They load with no credentials, and a broken connection hides no other."""

import warnings

import dagster as dg

from pdpp_pipeline.assets.automation import connection_schedule, connection_sensor
from pdpp_pipeline.assets.housekeeping import housekeeping_definitions
from pdpp_pipeline.assets.jobs import connection_assets, sync_job, sync_now_job, thaw_job
from pdpp_pipeline.assets.joined import joined_definitions
from pdpp_pipeline.assets.liveness import worker_watch
from pdpp_pipeline.assets.search import search_definitions
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.assets.upkeep import upkeep_sensor
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import CONNECTION_NAME, table_name
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.home.text import markdown_text
from pdpp_pipeline.runs.schedule import check_schedule
from pdpp_pipeline.runs.unattended import needs_sensor

_LEAST_SENSOR_SECONDS = 15
_SEARCH_SLOWER_BY = 4


def build_definitions(home: Home) -> dg.Definitions:
    try:
        connections = load_connections(home)
    except UsageError as error:
        connections = {"pdpp_toml": error}
    # The daemon takes sensors in turn, and a tick costs it up to a fifth of a second.
    sensor_seconds = max(_LEAST_SENSOR_SECONDS, len(connections))
    parts = [dg.Definitions(sensors=[upkeep_sensor(home, sensor_seconds)])]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Dagster's notes on its own previews.
        for name, connection in connections.items():
            try:
                if isinstance(connection, UsageError):
                    raise connection
                parts.append(_definitions(connection, sensor_seconds))
            except (PdppError, dg.DagsterInvalidDefinitionError) as error:
                parts.append(_broken(name, error))
        parts.append(joined_definitions(home, _SEARCH_SLOWER_BY * sensor_seconds))
        if workers := home.backend.workers:
            parts.append(dg.Definitions(sensors=[worker_watch(home, workers)]))
        return dg.Definitions.merge(
            dg.Definitions(executor=dg.in_process_executor), housekeeping_definitions(home), *parts
        )


def _definitions(connection: Connection, sensor_seconds: int) -> dg.Definitions:
    check_schedule(connection)
    blueprint = Blueprint.of(connection)
    assets = connection_assets(blueprint)
    job = sync_job(assets, connection.name)
    thawing = [thaw_job(blueprint)] if connection.settings.freeze_years else []
    own = dg.Definitions(
        assets=[blueprint.source_spec(), assets],
        jobs=[job, sync_now_job(blueprint), *thawing],
        schedules=[connection_schedule(connection, job.name)]
        if connection.settings.schedule
        else [],
        sensors=[connection_sensor(connection, job.name, sensor_seconds)]
        if needs_sensor(connection)
        else [],
    )
    return dg.Definitions.merge(
        own, search_definitions(blueprint, _SEARCH_SLOWER_BY * sensor_seconds)
    )


def _broken(name: str, error: Exception) -> dg.Definitions:
    """It shows in the graph with its cause, where its streams would be."""
    group = name if CONNECTION_NAME.fullmatch(name) else table_name(name)

    @dg.asset(
        key=[group, "_broken"],
        group_name=group,
        description=f"**This connection cannot be loaded.** {markdown_text(error)}",
    )
    def broken() -> None:
        raise dg.Failure(str(error), allow_retries=False)

    return dg.Definitions([broken])
