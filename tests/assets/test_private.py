"""Our short cuts must leave in Dagster's files what Dagster itself would."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext

import dagster as dg

from pdpp_pipeline.assets.private import batched_writes, instance_for_a_run

RUN_ID = "00000000-0000-4000-8000-000000000000"
QUERIES = {
    "schema": "SELECT name, sql FROM sqlite_master ORDER BY name",
    "revision": "SELECT * FROM alembic_version",
    "events": "SELECT id, run_id, dagster_event_type, step_key, asset_key, partition"
    " FROM event_logs",
    "assets": "SELECT asset_key, last_run_id, json_extract(last_materialization, '$.storage_id')"
    " FROM asset_keys ORDER BY 1",
    "tags": "SELECT event_id, asset_key, key FROM asset_event_tags ORDER BY 1, 3",
    "checks": "SELECT asset_key, check_name, partition, run_id, execution_status,"
    " evaluation_event_storage_id, materialization_event_storage_id,"
    " json_extract(evaluation_event, '$.dagster_event.event_specific_data')"
    " FROM asset_check_executions",
}


@dg.asset
def orders():
    for year in ("2019", "2020"):
        yield dg.AssetMaterialization("orders", partition=year, tags={"kept": "yes"})
    for check, passed in ("sound", True), ("whole", False):
        yield dg.AssetCheckEvaluation(dg.AssetKey("orders"), check, passed)
    yield dg.MaterializeResult(metadata={"rows": 2})


def stored(folder, opened, writing):
    folder.mkdir()
    (folder / "dagster.yaml").write_text(json.dumps({"telemetry": {"enabled": False}}))
    with opened(folder) as instance, writing(instance):
        job = dg.Definitions([orders]).resolve_implicit_global_asset_job_def()
        job.execute_in_process(instance=instance, run_id=RUN_ID)
        instance.report_runless_asset_event(dg.AssetMaterialization("later"))
    found = {}
    for shard in ("index", RUN_ID):
        with closing(sqlite3.connect(folder / "history" / "runs" / f"{shard}.db")) as database:
            found |= {(shard, name): database.execute(q).fetchall() for name, q in QUERIES.items()}
    return found


def test_batched_events_are_stored_as_dagster_stores_them(tmp_path):
    ours = stored(tmp_path / "ours", instance_for_a_run, batched_writes)
    own = stored(tmp_path / "own", lambda f: dg.DagsterInstance.from_config(str(f)), nullcontext)
    assert ours == own
    assert [len(own["index", name]) for name in ("assets", "checks")] == [2, 2]


def test_alembic_loads_only_when_a_database_must_be_made(bench):
    bench.add()
    script = (
        "import sys; from pdpp_pipeline import api;"
        " api.sync('c', home=sys.argv[1]); print('alembic' in sys.modules)"
    )
    command = [sys.executable, "-c", script, bench.home.root]
    assert [subprocess.check_output(command, text=True) for _ in "12"] == ["True\n", "False\n"]
