"""A Dagster run in the caller's own process. It needs no server, and shows in the UI afterwards."""

import warnings
from collections.abc import Iterator

import dagster as dg

from pdpp_pipeline.assets.collection import Caller
from pdpp_pipeline.assets.instance import open_instance, process_tags
from pdpp_pipeline.assets.jobs import connection_assets, sync_job
from pdpp_pipeline.assets.private import batched_writes
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.errors import PdppError, advice_on
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_INTERRUPTS = {"KeyboardInterrupt", dg.DagsterExecutionInterruptedError.__name__}


def run_in_process(connection: Connection, caller: Caller) -> None:
    """Fills in the caller's result and findings."""
    name, request = connection.name, caller.request
    tags = process_tags(name)
    if request.years:
        first, last = map(str, request.years)
        tags |= {
            "dagster/asset_partition_range_start": first,
            "dagster/asset_partition_range_end": last,
        }
    with (
        locked(connection.home, name),
        open_instance(connection.home) as instance,
        batched_writes(instance),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # Dagster's notes on its own previews.
        blueprint = Blueprint.of(connection, request.years[0] if request.years else None)
        assets = connection_assets(blueprint, caller)
        definitions = dg.Definitions(
            [blueprint.source_spec(), assets], jobs=[sync_job(assets, name)]
        )
        asked = [
            blueprint.key(stream.name)
            for stream in blueprint.streams.values()
            if (request.streams is None or stream.name in request.streams)
            and (request.years is None or stream.consent_time_field)
        ]
        selection = [blueprint.trace_key, *asked] if len(asked) < len(blueprint.streams) else None
        outcome = definitions.resolve_job_def(f"{name}_sync").execute_in_process(
            run_config=_QUIET,
            instance=instance,
            tags=tags,
            asset_selection=selection,
            raise_on_error=False,
        )
    if caller.result is None or not (outcome.success or caller.result.failed):
        errors = list(_errors(outcome))
        if not errors or any(kind in _INTERRUPTS for kind, _ in errors):
            raise KeyboardInterrupt
        cause = errors[0][1]
        raise PdppError(
            f"The Dagster run {outcome.run_id} of {name} failed: {cause.splitlines()[0]}."
            f" {advice_on(cause)}, and try again; what was recorded in"
            f" {connection.home.root} is kept."
        )


def _errors(outcome: dg.ExecuteInProcessResult) -> Iterator[tuple[str | None, str]]:
    """Class and message. The run's own too: it fails in no step when an event cannot be stored."""
    errors = [event.step_failure_data.error for event in outcome.get_step_failure_events()]
    errors += [event.job_failure_data.error for event in outcome.all_events if event.is_job_failure]
    for error in filter(None, errors):
        cause = error.cause or error
        yield cause.cls_name, cause.message.strip()
