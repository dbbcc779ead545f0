"""Assets, checks and runs on a real Dagster instance."""

from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest
from dagster._core.execution.backfill import PartitionBackfill
from filelock import FileLock

from pdpp_pipeline.assets.building import build_definitions
from pdpp_pipeline.assets.collection import Caller
from pdpp_pipeline.assets.in_process import run_in_process
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.traces.store import traces_of
from tests.support import INTEGER, done, eventually, record, skip, state, stream, whole_run, wire

pytestmark = pytest.mark.filterwarnings(
    "ignore::dagster.PreviewWarning", "ignore::dagster.BetaWarning"
)
ITEMS, PLAIN, TRACE, SOURCE = (
    dg.AssetKey(["c", n]) for n in ("items", "plain", "_trace", "_source")
)
RANGE = {"start": "2019", "end": "2021"}
ORDERS = [record(f"o{year}", n=1, at=f"{year}-06-01T00:00:00Z") for year in (2019, 2021)]


@pytest.fixture
def source(bench):
    timed = stream(when="at", fields={"n": INTEGER}, description="Orders. ![x](//elsewhere)")
    return bench.add(
        timed, stream("plain"), freeze_years=True, schedule="0 6 * * *", timezone="Asia/Tokyo"
    )


@pytest.fixture
def instance(bench):
    with open_instance(bench.home) as opened:
        yield opened


def run(source, **request):
    caller = Caller(RunRequest(**request))
    run_in_process(source.connection, caller)
    return caller.result


def latest(instance, key):
    event = instance.get_latest_materialization_event(key)
    return event and {
        name: entry.value for name, entry in event.asset_materialization.metadata.items()
    }


def check(instance, key, name):
    check_key = dg.AssetCheckKey(key, name)
    return instance.get_latest_asset_check_evaluation_record(check_key).evaluation


def test_definitions_load_without_credentials_and_beside_a_broken_connection(bench, source):
    source.configure(secrets=["NOT_STORED"])
    bench.add(name="broken").configure(manifest="absent.json")
    definitions = build_definitions(bench.home)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    assert [graph.get(key).parent_keys for key in (ITEMS, PLAIN, TRACE)] == [
        {TRACE},
        {TRACE},
        {SOURCE},
    ]
    assert (graph.get(ITEMS).is_partitioned, graph.get(PLAIN).is_partitioned) == (True, False)
    assert graph.get(ITEMS).description.startswith("Orders. !\\[x\\]")
    assert "Coverage: full." in graph.get(ITEMS).description
    assert "absent.json" in graph.get(dg.AssetKey(["broken", "_broken"])).description
    assert definitions.resolve_schedule_def("c_schedule").execution_timezone == "Asia/Tokyo"


def test_many_connections_do_not_flood_the_daemon_with_ticks(bench):
    def intervals():
        return {sensor.minimum_interval_seconds for sensor in build_definitions(bench.home).sensors}

    bench.add(schedule="@daily")
    assert intervals() == {15}
    for number in range(19):
        bench.add(name=f"c{number}", schedule="@daily")
    assert intervals() == {20}


def test_a_sync_materializes_each_year_it_covered_and_feeds_downstream_assets(
    bench, source, instance
):
    source.plays(whole_run(*ORDERS, record("private-value", n="private-value")))
    definitions = build_definitions(bench.home)

    @dg.asset(deps=[PLAIN])
    def report():
        return None

    job = dg.define_asset_job("all", dg.AssetSelection.assets(ITEMS, PLAIN, TRACE, report))
    merged = dg.Definitions(assets=[*definitions.assets, report], jobs=[job])
    assert merged.resolve_job_def("all").execute_in_process(instance=instance).success
    assert len(source.starts) == 1
    assert instance.get_latest_materialization_event(report.key) is not None
    assert instance.get_materialized_partitions(ITEMS) >= {"2000", "2019", "2020", "2021"}
    metadata = latest(instance, ITEMS)
    assert [metadata[key] for key in ("dagster/row_count", "received", "rows_with_no_time")] == [
        3,
        3,
        1,
    ]
    failed = check(instance, ITEMS, "values_match_schema")
    assert (failed.passed, failed.metadata["fields"].value) == (False, "n")
    assert check(instance, ITEMS, "required_present").passed
    assert not [
        path for path in bench.files_with("private-value") if bench.home.dagster in path.parents
    ]


def test_a_failure_shows_its_cause_and_place_and_no_values(source, instance):
    source.plays(wire(ORDERS[0], b'{"private-value"\n', done(1)))
    result = run(source)
    (dagster_run,) = instance.get_runs()
    (failure,) = instance.all_logs(dagster_run.run_id, dg.DagsterEventType.STEP_FAILURE)
    shown = failure.dagster_event.step_failure_data.user_failure_data
    assert dagster_run.status == dg.DagsterRunStatus.FAILURE
    assert f"line 2, byte {result.error.byte_offset}" in shown.description
    assert "private-value" not in str(instance.all_logs(dagster_run.run_id))
    assert instance.get_materialized_partitions(ITEMS) == {"2019"}
    assert (latest(instance, TRACE), latest(instance, SOURCE)) == (None, None)


def test_when_one_stream_fails_the_good_one_is_materialized(source, instance):
    error = {"message": "no", "code": "stream_collection_failed"}
    source.plays(whole_run(*ORDERS, skip(error["code"], "plain"), error=error), 1)
    assert run(source).status == "failed"
    assert (latest(instance, ITEMS)["inserted"], latest(instance, PLAIN)) == (2, None)
    assert not check(instance, PLAIN, "no_open_gaps").passed


def test_checks_run_alone_without_starting_the_connector(bench, source, instance):
    source.send(*ORDERS, skip())
    definitions = build_definitions(bench.home)
    job = dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())
    outcome = (
        dg.Definitions(definitions.assets, jobs=[job])
        .resolve_job_def("checks")
        .execute_in_process(instance=instance)
    )
    failing = {e.check_name for e in outcome.get_asset_check_evaluations() if not e.passed}
    assert (failing, len(source.starts)) == ({"no_open_gaps", "sources_complete"}, 1)


def test_a_backfill_of_frozen_years_is_green_starts_nothing_and_fakes_no_freshness(
    source, instance
):
    source.send(*ORDERS)
    source.send(*ORDERS)
    assert run(source, years=(2018, 2021)).skipped
    assert (instance.get_runs()[0].status, len(source.starts)) == (dg.DagsterRunStatus.SUCCESS, 2)
    in_the_run = instance.all_logs(
        instance.get_run_ids()[0], dg.DagsterEventType.ASSET_MATERIALIZATION
    )
    assert {e.asset_materialization.partition for e in in_the_run} >= {
        "2018",
        "2019",
        "2020",
        "2021",
    }
    synced_at = instance.get_latest_materialization_event(SOURCE).timestamp
    assert synced_at == source.bench.now.timestamp()
    run(source, years=(2019, 2021), refetch_frozen=True)
    assert len(source.starts) == 3
    assert instance.get_latest_materialization_event(SOURCE).timestamp == synced_at


def test_sync_now_needs_no_partition(bench, source, instance):
    job = build_definitions(bench.home).resolve_job_def("c_sync_now")
    source.plays(whole_run(*ORDERS))
    assert job.partitions_def is None
    assert job.execute_in_process(instance=instance).success
    assert (latest(instance, ITEMS)["inserted"], latest(instance, SOURCE)["status"]) == (
        2,
        "succeeded",
    )
    assert check(instance, ITEMS, "records_accounted").passed

    source.plays(b"{oops\n")
    failed = job.execute_in_process(instance=instance, raise_on_error=False)
    (trace,) = instance.get_asset_records([TRACE])
    assert trace.asset_entry.last_run_id == failed.run_id  # By this the graph shows it red.
    assert trace.asset_entry.last_materialization.run_id != failed.run_id


def test_the_runs_of_one_backfill_share_one_login_and_fake_no_freshness(bench, source, instance):
    source.plays(whole_run(*ORDERS))
    definitions = build_definitions(bench.home)
    backfill = PartitionBackfill.from_asset_partitions(
        backfill_id="all",
        asset_graph=definitions.resolve_asset_graph(),
        partition_names=["2019", "2020", "2021"],
        asset_selection=[TRACE, PLAIN, ITEMS],
        backfill_timestamp=system_clock().timestamp(),
        tags={},
        dynamic_partitions_store=instance,
        all_partitions=False,
        title=None,
        description=None,
        run_config=None,
    )
    instance.add_backfill(backfill)
    job, own = definitions.resolve_job_def("c_sync"), {"dagster/backfill": "all"}
    years = {f"dagster/asset_partition_range_{end}": year for end, year in RANGE.items()}
    first = job.execute_in_process(instance=instance, asset_selection=[TRACE, PLAIN], tags=own)
    job.execute_in_process(instance=instance, asset_selection=[ITEMS], tags=own | years)
    assert [len(start["scope"]["streams"]) for start in source.starts] == [2]
    assert instance.get_materialized_partitions(ITEMS) == {"2019", "2020", "2021"}
    assert instance.get_latest_materialization_event(TRACE).run_id == first.run_id
    assert latest(instance, SOURCE) is None


def test_the_connector_does_not_wait_for_dagster(bench, source):
    source.plays(whole_run(*ORDERS))
    with ThreadPoolExecutor(1) as thread:
        with FileLock(bench.home.live / "dagster.lock"):
            running = thread.submit(run, source)
            eventually(lambda: any(t.notes().ending for t in traces_of(bench.home, "c")))
        assert running.result().status == "succeeded"
    with open_instance(bench.home) as instance:
        (dagster_run,) = instance.get_runs()
        assert (dagster_run.is_success, latest(instance, ITEMS)["inserted"]) == (True, 2)
        assert "is recorded in" in str(instance.all_logs(dagster_run.run_id))
    assert traces_of(bench.home, "c")[0].notes().dagster_run_id == dagster_run.run_id


def test_a_damaged_database_of_dagster_s_costs_no_data(bench, source):
    (bench.home.dagster / "history").mkdir(parents=True)
    (bench.home.dagster / "history" / "runs.db").write_text("not a database")
    with pytest.raises(PdppError, match=r"is damaged.*move that folder away"):
        run(source.plays(whole_run(*ORDERS)))
    bench.home.dagster.rename(bench.folder / "damaged")
    run(source.plays(whole_run()))
    with open_instance(bench.home) as instance:
        assert latest(instance, ITEMS)["dagster/row_count"] == 2


@pytest.mark.system
def test_after_a_kill_the_next_command_finishes_the_job(bench, instance):
    source = bench.add().script("start(); send(record('a'), state(1)); time.sleep(600)")
    process = bench.start("sync")
    eventually(
        lambda: any(b"STATE" in path.read_bytes() for path in bench.home.traces.glob("*Z.jsonl"))
    )
    eventually(lambda: [r.status.value for r in instance.get_runs()] == ["STARTED"])
    process.kill()
    process.communicate()
    assert bench.pdpp("sql", "SELECT id FROM c.items", "--format", "json") == [{"id": "a"}]
    assert source.cursors() == {}
    run(source.plays(whole_run(state(2))))
    assert [r.status.value for r in instance.get_runs()] == ["SUCCESS", "FAILURE"]
