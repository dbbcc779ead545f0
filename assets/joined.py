"""The joined tables as assets. Any read brings them up to date; this shows them in Dagster."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from pdpp_pipeline.assets.instance import CONNECTION_TAG, UNFINISHED, open_instance, process_tags
from pdpp_pipeline.assets.private import batched_writes
from pdpp_pipeline.errors import PdppError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins.cache import Check, digest
from pdpp_pipeline.joins.registry import JOINS
from pdpp_pipeline.joins.tables import DESCRIPTIONS, JOIN_OF, SCHEMA, Joined, joins_behind
from pdpp_pipeline.joins.timeline import READS
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.pending import run_marker
from pdpp_pipeline.runs.planning import wanted_streams

JOINED_TAG = SCHEMA  # In place of a connection's name, which never starts with an underscore.
_ROWS_WORTH_A_RUN = 50_000  # Fewer are joined in less time than Dagster takes to start one.
_WHOLE = "sources_complete"
_MAIN_TABLES = {"timeline", *(join.name for join in JOINS)}


def joined_definitions(home: Home, seconds: int) -> dg.Definitions:
    joined = Joined(home)
    if not (tables := _tables(joined)):
        return dg.Definitions()

    @dg.multi_asset(
        name="joined_tables",
        can_subset=True,
        specs=[_spec(joined, table, tables) for table in tables],
        check_specs=[
            dg.AssetCheckSpec(name, asset=_key(table), description=promise)
            for table in tables
            for name, promise in _promises(table).items()
        ],
    )
    def joined_tables(context: dg.AssetExecutionContext) -> Iterator[Any]:
        context.instance.add_run_tags(context.run.run_id, process_tags(JOINED_TAG))
        try:
            home.backend.refresh()
            now = Joined(home)
            for table in tables:
                key = _key(table)
                if key in context.selected_asset_keys:
                    yield dg.MaterializeResult(asset_key=key, metadata=_update(now, table))
                for check in _checks(now, table):
                    if dg.AssetCheckKey(key, check.name) in context.selected_asset_check_keys:
                        yield dg.AssetCheckResult(**_outcome(table, check))
        except PdppError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    job = dg.define_asset_job(
        "join_sources",
        selection=dg.AssetSelection.assets(joined_tables),
        description="Brings the joined tables up to date.",
        run_tags={CONNECTION_TAG: JOINED_TAG},
        executor_def=dg.in_process_executor,
    )

    @dg.sensor(
        name="joins",
        job=job,
        description="Updates the joined tables once a stream or a decision has changed.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def follow(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        now = Joined(home)
        running = dg.RunsFilter(statuses=UNFINISHED, tags={CONNECTION_TAG: JOINED_TAG})
        if any(run_marker(home, name).exists() for name in now.connections):
            return dg.SkipReason("A sync is in progress.")
        if not (stale := _stale(context.instance, now)):
            return dg.SkipReason("The joined tables are up to date.")
        inputs = digest([_stamp(now, table) for table in stale])
        if inputs == context.cursor or context.instance.get_runs_count(running):
            return dg.SkipReason("A run was already started for the streams as they are.")
        context.update_cursor(inputs)
        return dg.RunRequest()

    # A worker has joined tables of its own, which a read there brings up to date.
    sensors = [] if home.backend.workers else [follow]
    return dg.Definitions(assets=[joined_tables], jobs=[job], sensors=sensors)


def update_small_tables(home: Home) -> None:
    """With no Dagster run. Large ones wait for the next read, or for the sensor."""
    joined = Joined(home)
    try:
        with storage_errors(home.root), open_instance(home) as instance, batched_writes(instance):
            stale = _stale(instance, joined)
            if sum(s.open()[0].rows for s in joined.streams_behind(stale)) >= _ROWS_WORTH_A_RUN:
                return
            for table in stale:
                metadata, report = _update(joined, table), instance.report_runless_asset_event
                for check in _checks(joined, table):
                    report(dg.AssetCheckEvaluation(**_outcome(table, check)))
                report(dg.AssetMaterialization(_key(table), metadata=metadata))
    except PdppError as error:
        Observer().warn(f"What Dagster shows of the joined tables is out of date: {error}")


def _key(table: str) -> dg.AssetKey:
    return dg.AssetKey([SCHEMA, table])


def _tables(joined: Joined) -> list[str]:
    """Those that some stream feeds, each after those that it reads."""
    return [table for table in (*JOIN_OF, *READS) if joined.streams_behind([table])]


def _spec(joined: Joined, table: str, tables: list[str]) -> dg.AssetSpec:
    streams = [
        dg.AssetKey([stream.connection.name, table_name(stream.name)])
        for stream in joined.streams_read_by(table)
        if stream.name in wanted_streams(stream.connection)
    ]
    return dg.AssetSpec(
        _key(table),
        deps=[*streams, *(_key(other) for other in READS.get(table, ()) if other in tables)],
        description=DESCRIPTIONS[table],
        group_name=SCHEMA,
        kinds={"parquet"},
        metadata={"dagster/table_name": table},
    )


def _promises(table: str) -> dict[str, str]:
    whole = {_WHOLE: "No stream behind it has a gap, or is left out."}
    own = {name: text for j in JOINS for name, (on, text) in j.checks.items() if on == table}
    return own | (whole if table in _MAIN_TABLES else {})


def _stamp(joined: Joined, table: str) -> str:
    gaps = [gap.id for gap in joined.gaps([table])] if table in _MAIN_TABLES else []
    return digest([joined.stamp(join) for join in joins_behind(table)], gaps, joined.unusable)


def _stale(instance: dg.DagsterInstance, joined: Joined) -> list[str]:
    tables = [
        table
        for table in _tables(joined)
        if any(stream.last_commit() for stream in joined.streams_behind([table]))
    ]
    shown = instance.get_latest_materialization_events([_key(table) for table in tables])

    def inputs_shown(table: str) -> object:
        event = shown.get(_key(table))
        made = event.asset_materialization if event else None
        return made.metadata["inputs"].value if made and "inputs" in made.metadata else None

    return [table for table in tables if inputs_shown(table) != _stamp(joined, table)]


def _update(joined: Joined, table: str) -> dict[str, Any]:
    inputs = _stamp(joined, table)
    with joined.open(table) as database:
        rows = database.sql(f"FROM {table}")
        columns = [dg.TableColumn(n, str(t)) for n, t in zip(rows.columns, rows.types, strict=True)]
        ((count,),) = rows.count("*").fetchall()
    metadata = {"dagster/row_count": count, "dagster/column_schema": dg.TableSchema(columns)}
    if table in JOIN_OF:
        metadata["path"] = dg.MetadataValue.path(joined.folder(JOIN_OF[table]).file(table))
    return metadata | {"inputs": inputs}


def _checks(joined: Joined, table: str) -> list[Check]:
    found = {check.name: check for join in joins_behind(table) for check in joined.checks(join)}
    if table in _MAIN_TABLES:
        gaps, problems = len(joined.gaps([table])), len(joined.problems)
        # Counts alone: a connection's name would outlive `pdpp forget` here.
        text = f"Its streams have {counted(gaps, 'open gap')}; {problems:,} are left out."
        text += f" `pdpp sql 'FROM {table} LIMIT 0'` names them." * bool(gaps or problems)
        counts = {"open_gaps": gaps, "left_out": problems}
        found[_WHOLE] = Check(_WHOLE, not (gaps or problems), text, counts)
    return [found[name] for name in _promises(table)]


def _outcome(table: str, check: Check) -> dict[str, Any]:
    return {
        "asset_key": _key(table),
        "check_name": check.name,
        "passed": check.passed,
        "severity": dg.AssetCheckSeverity.WARN,
        "description": check.description,
        "metadata": check.counts,
    }
