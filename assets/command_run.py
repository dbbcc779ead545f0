"""The Dagster run of a command. It needs no server, and shows in the UI like any other."""

from collections.abc import Iterator

import dagster as dg

from pdpp_pipeline.assets.instance import open_instance_for_a_run, process_tags
from pdpp_pipeline.assets.jobs import connection_assets, sync_job
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.assets.step import Awaited
from pdpp_pipeline.errors import PdppError, advice_on
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.request import RunRequest

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_INTERRUPTS = {"KeyboardInterrupt", dg.DagsterExecutionInterruptedError.__name__}


def execute(connection: Connection, request: RunRequest, awaited: Awaited) -> None:
    """Raises unless the run succeeds."""
    name, tags = connection.name, process_tags(connection.name)
    if request.years:
        first, last = map(str, request.years)
        tags |= {
            "dagster/asset_partition_range_start": first,
            "dagster/asset_partition_range_end": last,
        }
    blueprint = Blueprint.of(connection, request.years[0] if request.years else None)
    assets = connection_assets(blueprint, awaited)
    definitions = dg.Definitions(
        [blueprint.source_spec(), assets],
        jobs=[sync_job(assets, name)],
        resources={"io_manager": dg.mem_io_manager},  # None is used, and the default loads slowly.
    )
    with open_instance_for_a_run(connection.home) as instance:
        outcome = definitions.resolve_job_def(f"{name}_sync").execute_in_process(
            run_config=_QUIET,
            instance=instance,
            tags=tags,
            run_id=request.dagster_run_id,
            asset_selection=_selection(blueprint, request),
            raise_on_error=False,
        )
    if outcome.success:
        return
    errors = list(_errors(outcome))
    if not errors or any(kind in _INTERRUPTS for kind, _ in errors):
        raise KeyboardInterrupt
    cause = errors[0][1]
    raise PdppError(
        f"The Dagster run {outcome.run_id} of {name} failed: {cause.splitlines()[0]}."
        f" {advice_on(cause)}, and try again; what was recorded in {connection.home.root} is kept."
    )


def _selection(blueprint: Blueprint, request: RunRequest) -> list[dg.AssetKey] | None:
    asked = [
        blueprint.key(stream.name)
        for stream in blueprint.streams.values()
        if (request.streams is None or stream.name in request.streams)
        and (request.years is None or stream.consent_time_field)
    ]
    return [blueprint.trace_key, *asked] if len(asked) < len(blueprint.streams) else None


def _errors(outcome: dg.ExecuteInProcessResult) -> Iterator[tuple[str | None, str]]:
    """Class and message. The run's own too: it fails in no step when an event cannot be stored."""
    errors = [event.step_failure_data.error for event in outcome.get_step_failure_events()]
    errors += [event.job_failure_data.error for event in outcome.all_events if event.is_job_failure]
    for error in filter(None, errors):
        cause = error.cause or error
        yield cause.cls_name, cause.message.strip()
