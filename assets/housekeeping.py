"""The daily housekeeping job, and what pruning and forgetting do to Dagster's own storage."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

import dagster as dg

from pdpp_pipeline.assets import private
from pdpp_pipeline.assets.instance import CONNECTION_TAG, FINISHED, open_instance, process_tags
from pdpp_pipeline.assets.joined import JOINED_TAG
from pdpp_pipeline.assets.search import search_tag
from pdpp_pipeline.assets.upkeep import idle_connections, update_dagster
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.operations.housekeeping.erasure import Erasure, Holding
from pdpp_pipeline.operations.housekeeping.prune import PruneReport, Retention, prune
from pdpp_pipeline.store.inventory import megabytes, remove, wipe_free_pages
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs

_JOB = "housekeeping"
_SECONDS_TO_WAIT_FOR_A_RUN = 120
_SHARED_FILES = (
    "history/runs.db",
    "history/runs/index.db",
    "history/runs/.db",
    "schedules/schedules.db",
)


def housekeeping_definitions(home: Home) -> dg.Definitions:
    """No connection's names can meet these: theirs all have a suffix of their own."""

    @dg.op(name="prune")
    def prune_home(context: dg.OpExecutionContext) -> None:
        context.instance.add_run_tags(context.run_id, process_tags())
        retention = Retention.of(home, system_clock())
        report = prune(home, retention, inform=context.log.info, wait=_SECONDS_TO_WAIT_FOR_A_RUN)
        prune_dagster(home, context.instance, retention, report)
        for pruned in report.connections:
            context.log.info(f"{pruned.connection}: {pruned.summary}")
        context.log.info(f"Freed {megabytes(report.bytes_freed)}.")
        if errors := [f"{p.connection}: {p.error}" for p in report.connections if p.error]:
            raise dg.Failure(" ".join(errors), allow_retries=False)

    @dg.job(
        name=_JOB,
        description="Does what `pdpp prune` does.",
        executor_def=dg.in_process_executor,
    )
    def housekeeping() -> None:
        prune_home()

    schedule = dg.ScheduleDefinition(
        name=f"{_JOB}_daily",
        job=housekeeping,
        cron_schedule="37 3 * * *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(jobs=[housekeeping], schedules=[schedule])


def prune_dagster(
    home: Home, instance: dg.DagsterInstance, retention: Retention, report: PruneReport
) -> None:
    """Call it after `prune`: a Dagster run lasts as long as the ledger has its run."""
    old = dg.RunsFilter(job_name=_JOB, statuses=FINISHED, updated_before=retention.old)
    run_ids = instance.get_run_ids(old)
    for pruned in report.connections:
        if not (pruned.busy or pruned.error):
            run_ids = [*run_ids, *_expired_runs(home, instance, pruned.connection, retention)]
    for tag in (JOINED_TAG, *(search_tag(pruned.connection) for pruned in report.connections)):
        tags = {CONNECTION_TAG: tag}
        derived = dg.RunsFilter(statuses=FINISHED, tags=tags, updated_before=retention.quiet)
        runs = instance.get_runs(derived)
        shown = {run.job_name: run.run_id for run in reversed(runs)}.values()  # Each job's newest.
        run_ids = [*run_ids, *(run.run_id for run in runs if run.run_id not in shown)]
    report.dagster_runs_expired = len(run_ids)
    report.bytes_freed += _delete_runs(instance, run_ids)
    for connection in idle_connections(home) if run_ids else ():
        update_dagster(instance, connection)  # What those runs had reported may still be true.
    for state in instance.all_instigator_state():
        ids = state.instigator_origin_id, state.selector_id
        # The scheduler goes on from the latest tick.
        for latest in instance.get_ticks(*ids, limit=1):
            instance.purge_ticks(*ids, before=min(retention.old.timestamp(), latest.timestamp - 1))


def dagster_holdings(home: Home, erasure: Erasure) -> Iterator[Holding]:
    """Events hold no record's values, except where a connector's own words quote one."""
    name = erasure.connection
    with open_instance(home) as instance:
        tags = {CONNECTION_TAG: [name, search_tag(name)]}
        run_ids = instance.get_run_ids(dg.RunsFilter(tags=tags))
        keys = [key for key in instance.all_asset_keys() if key.path[0] == name]
        if erasure.stream is not None:
            run_ids = [i for i in run_ids if _quotes_it(instance, i, erasure)]
            stream = dg.AssetKey([name, table_name(erasure.stream)])
            keys = [key for key in keys if erasure.key is None and key == stream]
    parts = {"run": run_ids, "asset": keys}
    what = " and ".join(counted(len(found), noun) for noun, found in parts.items() if found)
    # Always, since an attempt that crashed may have left the bytes of deleted rows.
    yield Holding(
        f"{what or 'the free pages'} in Dagster", partial(_erase, home, erasure, run_ids, keys)
    )


def _expired_runs(
    home: Home, instance: dg.DagsterInstance, name: str, retention: Retention
) -> Iterator[str]:
    with open_ledger(home, name) as ledger:
        runs = latest_runs(ledger)
    kept = {run.dagster_run_id for run in runs}
    finished = dg.RunsFilter(statuses=FINISHED, tags={CONNECTION_TAG: name})
    records = instance.get_run_records(finished)  # The newest first.
    # What came after the last run that the ledger has holds the latest results of the checks.
    last = next((i for i, r in enumerate(records) if r.dagster_run.run_id in kept), len(records))
    for record in records[last:]:
        run = record.dagster_run
        before = retention.quiet if run.is_success else retention.old
        if run.run_id not in kept and record.update_timestamp <= before:
            yield run.run_id


def _delete_runs(instance: dg.DagsterInstance, run_ids: Sequence[str]) -> int:
    """Returns the bytes of the event files that went."""
    for run_id in run_ids:
        private.remove_run(instance, run_id)
    private.clear_runless_copies(instance)
    return remove(private.files_of_removed_runs(instance))


def _quotes_it(instance: dg.DagsterInstance, run_id: str, erasure: Erasure) -> bool:
    """Only a failure repeats the connector's words."""
    run = instance.get_run_by_id(run_id)
    if not erasure.texts or run is None or run.is_success:
        return False
    return any(erasure.quotes.are_in(dg.serialize_value(e)) for e in instance.all_logs(run_id))


def _erase(home: Home, erasure: Erasure, run_ids: Sequence[str], keys: list[dg.AssetKey]) -> None:
    with open_instance(home) as instance:
        _delete_runs(instance, run_ids)
        private.remove_assets(instance, keys)
        own = [f"{erasure.connection}_{kind}" for kind in ("schedule", "sensor", "search_upkeep")]
        for state in instance.all_instigator_state() if erasure.stream is None else ():
            if state.instigator_name in own:
                ids = state.instigator_origin_id, state.selector_id
                instance.purge_ticks(*ids, before=(system_clock() + timedelta(days=1)).timestamp())
                instance.delete_instigator_state(*ids)
    for shared in _SHARED_FILES:
        if (path := home.dagster / shared).exists():
            wipe_free_pages(path)
