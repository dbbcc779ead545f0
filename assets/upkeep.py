"""Bringing Dagster up to date with what happened outside its runs. `pdpp up` starts with this."""

import hashlib
import json
import sys
import time
import warnings

import dagster as dg

from pdpp_pipeline.assets.instance import (
    CONNECTION_TAG,
    FINISHED,
    fail_abandoned_runs,
    open_instance,
)
from pdpp_pipeline.assets.joined import update_small_tables
from pdpp_pipeline.assets.liveness import fail_dead_runs
from pdpp_pipeline.assets.projection import Projection
from pdpp_pipeline.assets.search import update_small_index
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.errors import PdppError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.store.journal import read_journal
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import last_sequence

_SECONDS_A_TICK = 20  # Dagster gives a sensor 60. The other connections wait for the next tick.


def update_dagster(instance: dg.DagsterInstance, connection: Connection) -> bool:
    """False when it could not, and has said why. It never fails the work that it follows."""
    home, observer = connection.home, Observer()
    try:
        with storage_errors(home.root), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Dagster's notes on its own previews.
            fail_dead_runs(home, instance, connection.name)
            Projection(instance, Blueprint.of(connection)).report(observer)
    except PdppError as error:
        observer.warn(f"What Dagster shows of {connection.name} is out of date: {error}")
        return False
    return True


def upkeep_sensor(home: Home, seconds: int) -> dg.SensorDefinition:
    @dg.sensor(
        name="upkeep",  # A connection's sensors all have a suffix.
        description="Ends the runs whose process died, and keeps the assets true to the ledger.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def upkeep(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        instance, deadline = context.instance, time.monotonic() + _SECONDS_A_TICK
        if home.backend.workers is None:  # Otherwise they do both.
            fail_abandoned_runs(instance)
            finish_interrupted_work(home)
        before, stamps = json.loads(context.cursor or "[]"), []
        for connection in idle_connections(home):
            stamp = _stamp(instance, connection)
            if stamp in before:
                stamps.append(stamp)
            elif time.monotonic() < deadline:
                home.backend.refresh()
                stamps += [stamp] if update_dagster(instance, connection) else []
        context.update_cursor(json.dumps(stamps))
        return dg.SkipReason("It starts no runs.")

    return upkeep


def idle_connections(home: Home) -> list[Connection]:
    """A run in progress reports for itself, and a broken connection shows its cause."""
    try:
        connections = load_connections(home).values()
    except PdppError:
        return []
    return [c for c in connections if isinstance(c, Connection) and not is_locked(home, c.name)]


def _stamp(instance: dg.DagsterInstance, connection: Connection) -> str:
    """Changes with all that the projection is made from. It holds no name, for `pdpp forget`."""
    home, name = connection.home, connection.name
    with open_ledger(home, name) as ledger:
        sequence = last_sequence(ledger)
    finished = dg.RunsFilter(statuses=FINISHED, tags={CONNECTION_TAG: name})
    history = sequence, len(read_journal(home, name)), instance.get_run_ids(finished, limit=1)
    parts = name, history, connection.settings, connection.manifest.document, system_clock().year
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


def start_up(home: Home) -> None:
    """Before the daemon starts, so no run that was launched from here can still be alive."""
    with open_instance(home) as instance:
        if home.backend.workers is None:
            fail_abandoned_runs(instance, launched_before=time.time())
        for connection in idle_connections(home):
            if update_dagster(instance, connection) and home.backend.workers is None:
                update_small_index(instance, connection)
    if home.backend.workers is None:
        update_small_tables(home)


if __name__ == "__main__":
    try:
        start_up(Home.locate().open())
    except PdppError as failure:
        sys.exit(str(failure))
