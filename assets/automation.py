"""Schedules and the sensor. They only ask the engine what is due."""

import json
from collections.abc import Iterator

import dagster as dg

from pdpp_pipeline.assets.instance import CONNECTION_TAG, UNFINISHED
from pdpp_pipeline.assets.jobs import DELAY_TAG, TRIGGER_TAG
from pdpp_pipeline.assets.liveness import fail_dead_runs
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.settings.connection import Connection, load_connection
from pdpp_pipeline.runs.schedule import jitter_seconds
from pdpp_pipeline.runs.unattended import due_run, refusal_of_tick, why_nothing_is_due

_BUSY = "A run of this connection is already waiting or in progress."


def connection_schedule(connection: Connection, job_name: str) -> dg.ScheduleDefinition:
    """Dagster runs only the latest of the ticks that a schedule without partitions has missed."""

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        current = load_connection(connection.home, connection.name)
        if _is_busy(context.instance, current):
            return dg.SkipReason(_BUSY)
        if refusal := refusal_of_tick(current, system_clock()):
            return dg.SkipReason(refusal)
        return dg.RunRequest(
            tags={TRIGGER_TAG: "schedule", DELAY_TAG: f"{jitter_seconds(current):.1f}"}
        )

    return dg.ScheduleDefinition(
        name=f"{connection.name}_schedule",
        job_name=job_name,
        cron_schedule=connection.settings.schedule,
        execution_timezone=connection.settings.timezone,
        execution_fn=tick,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def connection_sensor(connection: Connection, job_name: str, seconds: int) -> dg.SensorDefinition:
    def look(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        try:
            current = load_connection(connection.home, connection.name)
            if _is_busy(context.instance, current):
                yield dg.SkipReason(_BUSY)
                return
            memory = json.loads(context.cursor or "{}")
            due = due_run(current, memory, system_clock())
        except PdppError as error:
            yield dg.SkipReason(str(error))
            return
        context.update_cursor(json.dumps(memory))
        if due:
            yield dg.RunRequest(tags={TRIGGER_TAG: due})
        else:
            yield dg.SkipReason(why_nothing_is_due(memory))

    return dg.SensorDefinition(
        name=f"{connection.name}_sensor",
        job_name=job_name,
        evaluation_fn=look,
        description="Syncs when a new export has arrived, and retries what may be retried.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _is_busy(instance: dg.DagsterInstance, connection: Connection) -> bool:
    fail_dead_runs(connection.home, instance, connection.name)
    in_flight = dg.RunsFilter(statuses=UNFINISHED, tags={CONNECTION_TAG: connection.name})
    return instance.get_runs_count(in_flight) > 0 or is_locked(connection.home, connection.name)
