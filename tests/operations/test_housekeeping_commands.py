"""With a real Dagster instance, the real commands and a built-in connector."""

import sqlite3
import time
from contextlib import closing

import dagster as dg
import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    ScheduleInstigatorData,
    TickData,
    TickStatus,
)

from pdpp_pipeline.assets.collection import Caller
from pdpp_pipeline.assets.housekeeping import housekeeping_definitions
from pdpp_pipeline.assets.in_process import run_in_process
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from tests.operations.test_forget import KEY, forget, holders
from tests.support import ROOT, record, state, whole_run

pytestmark = pytest.mark.system


def add_ticks(instance, name, *days_ago):
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("pdpp"), "repository")
    kind, data = InstigatorType.SCHEDULE, ScheduleInstigatorData("* * * * *")
    origin = RemoteInstigatorOrigin(repository, name)
    added = instance.add_instigator_state(
        InstigatorState(origin, kind, InstigatorStatus.RUNNING, data)
    )
    for days in days_ago:
        at, selector = time.time() - days * 86_400, added.selector_id
        instance.create_tick(
            TickData(origin.get_id(), name, kind, TickStatus.SKIPPED, at, selector_id=selector)
        )
    return added.instigator_origin_id, added.selector_id


def test_the_daily_job_expires_runs_in_dagster_too(bench):
    source, home = bench.add(), bench.home
    source.plays(whole_run(record("a"), state(1)))
    for _ in range(4):
        run_in_process(source.connection, Caller())
    home.config.write_text(f"keep_days = 0\n{home.config.read_text()}")
    definitions = housekeeping_definitions(home)
    (schedule,) = definitions.schedules
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    with open_instance(home) as instance:
        ticks = add_ticks(instance, "c_schedule", 9, 8, 2)
        fourth, expired, second, first = instance.get_run_ids()
        job = definitions.resolve_job_def(schedule.job_name).execute_in_process(instance=instance)
        assert instance.get_run_ids() == [job.run_id, fourth, second, first]
        assert len(instance.get_ticks(*ticks)) == 1
    assert list(home.dagster.rglob(f"{expired}*")) == []
    with closing(sqlite3.connect(home.dagster / "history/runs/index.db")) as db:
        for table in ("event_logs", "asset_check_executions"):
            run_ids = {run_id for (run_id,) in db.execute(f"SELECT run_id FROM {table}")}
            assert fourth in run_ids and expired not in run_ids
    report = bench.pdpp("prune", "--json")
    assert (report["dagster_runs_expired"], report["connections"][0]["runs_expired"]) == (1, 0)
    assert {entry["status"] for entry in bench.pdpp("doctor", "--deep", "--json")} <= {"ok", "warn"}


def test_forget_asks_first_and_reaches_dagster(bench):
    source, home = bench.add(name="private_shop"), bench.home
    source.plays(whole_run(record(KEY), error={"message": f"choked on {KEY}"}), 1)
    run_in_process(source.connection, Caller())
    source.plays(whole_run(record("keep")))
    run_in_process(source.connection, Caller())
    with open_instance(home) as instance:
        add_ticks(instance, "private_shop_schedule", 0)
    assert any(path.startswith("dagster") for path in holders(home, KEY))

    shown = bench.pdpp("forget", "private_shop.items", KEY, status=2)
    assert "1 RECORD" in shown and "1 run in Dagster" in shown and "--yes" in bench.stderr
    assert source.keys() == ["keep", KEY]
    assert bench.pdpp("forget", "private_shop.items", KEY, "--yes", "--json")["stays"] == []
    assert holders(home, KEY) == []
    bench.pdpp("forget", "private_shop", "--yes")
    assert holders(home, "private_shop") == []


def test_a_record_of_a_built_in_connector(bench):
    home, export = bench.home, ROOT / "connectors/slack/fixtures/export.zip"
    values = {"path": str(export), "keep_sources": "true"}
    add_connection(home, "slack", {"connector": "slack"}, values, {})
    connection = load_connection(home, "slack")
    sync(connection)
    (row,) = bench.sql(
        """SELECT _key, text FROM slack.messages WHERE text SIMILAR TO '[A-Za-z ,.]{20,}'
           ORDER BY _key LIMIT 1"""
    )
    count = bench.column("SELECT count(*) FROM slack.messages")[0]
    assert "work/slack/index.sqlite" in holders(home, row["text"])
    stays = forget(home, "slack", "messages", row["_key"])
    assert any("kept source files" in what for what in stays)
    assert holders(home, row["text"]) == []
    result = sync(connection, RunRequest(full=True))
    assert (result.failed, result.streams["messages"]["rejected"]) == (False, 1)
    assert holders(home, row["text"]) == []
    assert bench.column("SELECT count(*) FROM slack.messages") == [count - 1]
    stays = forget(home, "slack", "messages", row["_key"], drop_sources=True)
    assert not any("kept source files" in what for what in stays)
    assert not list(home.blobs.glob("??/*"))
