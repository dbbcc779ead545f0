"""`pdpp up` is ended in the middle of its work, and started again days later by the ledger's clock.

It is killed. LONG_TESTS=1 also stops it with SIGTERM.
"""

import os
import signal
import time
from contextlib import suppress
from datetime import timedelta

import dagster as dg
import psutil
import pytest

from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.ledger.status import status_of
from tests.serving import Served, free_port, up
from tests.support import eventually, record, whole_run

pytestmark = pytest.mark.system
ENDINGS = [signal.SIGKILL, *([signal.SIGTERM] if os.environ.get("LONG_TESTS") else [])]
PATIENCE = 600
HANGS_THE_FIRST_TIME = """
    is_first = not os.path.exists("starts.jsonl")
    start(); send(record("a"))
    time.sleep(3600 if is_first else 0)
    send(record("b"), done(2))
"""
LAUNCH = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "pdpp",
    repositoryName: "__repository__", jobName: "manual_sync_now"}}) { __typename } }"""


def stale_after(seconds):
    return {"capabilities": {"refresh_policy": {"maximum_staleness_seconds": seconds}}}


def freshness(served, name):
    query = f"""{{assetNodeOrError(assetKey: {{path: ["{name}", "_source"]}})
        {{... on AssetNode {{freshnessStatusInfo {{freshnessStatus}}}}}}}}"""
    return (served.graphql(query)["assetNodeOrError"]["freshnessStatusInfo"] or {}).get(
        "freshnessStatus"
    )


def miss_ticks(instance, names, days):
    """As if the daemon had last looked that long ago."""
    then = (system_clock() - timedelta(days=days)).timestamp()
    for state in instance.all_instigator_state():
        if state.instigator_name in names:
            data = state.instigator_data._replace(
                start_timestamp=then, last_iteration_timestamp=then
            )
            instance.update_instigator_state(state.with_data(data))
            ids = state.instigator_origin_id, state.selector_id
            instance.purge_ticks(*ids, before=system_clock().timestamp())


@pytest.mark.parametrize("ending", ENDINGS, ids=lambda ending: ending.name)
def test_what_was_cut_short_or_missed_is_done_after_a_restart(bench, ending):
    bench.now = system_clock() - timedelta(hours=1)
    far_hour = (bench.now.hour + 12) % 24
    schedule = f"0,1 {far_hour} * * *"  # Two ticks a minute apart keep the jitter short.
    daily = bench.add(name="daily", schedule=schedule).plays(whole_run(record("a")))
    flaky = bench.add(name="flaky", schedule=schedule)
    aging = bench.add(name="aging", top=stale_after(7200))
    aging.send(record("a"))
    manual = bench.add(name="manual").script(HANGS_THE_FIRST_TIME)
    (inbox := bench.folder / "inbox").mkdir()
    (inbox / "export.json").write_text("[]")
    watched = bench.add(name="watched", values={"path": str(inbox)}).script(HANGS_THE_FIRST_TIME)

    port = free_port()
    first = Served(bench.start("up", "--port", port), port, None)
    family = []
    try:
        assert first.url in first.process.stdout.readline()
        first.graphql(LAUNCH)
        eventually(lambda: manual.starts and watched.starts, PATIENCE)
        first.graphql(LAUNCH)
        eventually(slowly(lambda: freshness(first, "aging") == "HEALTHY"), PATIENCE)
        family = first.children()
        first.process.send_signal(ending)
        first.process.communicate(timeout=60)
        if ending == signal.SIGKILL:  # The daemon would go on, and the clock cannot move under it.
            next(p for p in family if "dagster-daemon" in p.cmdline()).kill()

        with open_instance(bench.home) as instance:
            miss_ticks(instance, {"daily_schedule", "housekeeping_daily"}, days=3)
        aging.declare(**stale_after(1800))
        bench.now = system_clock() - timedelta(minutes=5, seconds=30)
        flaky.send(error={"message": "busy", "retryable": True})
        flaky.plays(whole_run(record("a")))
        with open_ledger(bench.home, "flaky") as ledger:
            retry_at = status_of(ledger).retry_at

        with up(bench) as served, open_instance(bench.home) as instance:
            assert served.runs(connection="manual")[1] in ("FAILURE", "CANCELED")
            housekeeping = dg.RunsFilter(job_name="housekeeping")
            for condition in (
                lambda: served.runs(connection="manual")[0] == "SUCCESS",
                lambda: served.runs(connection="watched")[0] == "SUCCESS",
                lambda: served.runs(connection="daily", trigger="schedule") == ["SUCCESS"],
                lambda: served.runs(connection="flaky", trigger="retry") == ["SUCCESS"],
                lambda: any(run.is_success for run in instance.get_runs(housekeeping)),
                lambda: freshness(served, "aging") == "DEGRADED",
            ):
                eventually(slowly(condition), PATIENCE)
            starts = [len(source.starts) for source in (daily, manual, watched, flaky)]
            assert starts == [1, 2, 2, 2]
            assert manual.keys() == watched.keys() == ["a", "b"]
        with open_ledger(bench.home, "flaky") as ledger:
            assert latest_runs(ledger)[0].result.started_at >= retry_at
        with open_ledger(bench.home, "watched") as ledger:
            assert "owner" not in latest_runs(ledger)[1].result.cause
        assert [p for p in family if p.is_running() and p.status() != "zombie"] == []
    finally:
        for process in family + (first.children() if first.process.poll() is None else []):
            with suppress(psutil.Error):
                process.kill()
        first.process.kill()


def slowly(condition):
    """Each look costs the server more than the pause of `eventually`."""
    return lambda: condition() or time.sleep(1)
