"""The joined tables in Dagster."""

import dagster as dg

from pdpp_pipeline.assets.building import build_definitions
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.assets.joined import update_small_tables
from tests.joins.money import add_bank, row
from tests.support import skip

PAYMENTS = dg.AssetKey(["_joined", "payments"])


def test_they_are_downstream_of_their_streams_and_follow_each_sync(bench):
    bank = add_bank(bench)
    definitions = build_definitions(bench.home)
    graph = definitions.resolve_asset_graph()
    assert graph.get(PAYMENTS).parent_keys == {
        dg.AssetKey(["bank", s]) for s in ("items", "accounts")
    }
    assert graph.get(PAYMENTS).child_keys == {dg.AssetKey(["_joined", "timeline"])}
    with open_instance(bench.home) as instance:

        def asks_for_a_run():
            context = dg.build_sensor_context(instance, definitions=definitions)
            return bool(definitions.resolve_sensor_def("joins").evaluate_tick(context).run_requests)

        assert not asks_for_a_run()
        bank.send(row(0, -450, "PRIVATE CAFE"))
        assert asks_for_a_run()
        update_small_tables(bench.home)
        assert not asks_for_a_run()
        bank.send(row(1, -450, "PRIVATE CAFE"), row(1, None, "NO AMOUNT"), skip("lost"))
        assert asks_for_a_run()
        run = definitions.resolve_job_def("join_sources").execute_in_process(instance=instance)
        assert not asks_for_a_run()
        shown = instance.get_latest_materialization_event(PAYMENTS).asset_materialization
    assert shown.metadata["dagster/row_count"].value == 2
    failed = {check.check_name for check in run.get_asset_check_evaluations() if not check.passed}
    assert failed == {"rows_in_one_payment", "sources_complete"}
    assert "private" not in str(run.all_events).lower()
