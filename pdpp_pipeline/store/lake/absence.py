"""Keys that the lake holds and a full collection lacked. Absence never deletes; it is listed."""

from pathlib import Path

from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.store.account import KeySet, StreamLanding
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import Table, delta_schema
from pdpp_pipeline.store.lake.layout import NO_YEAR, Layout
from pdpp_pipeline.store.lake.merge import write_query
from pdpp_pipeline.store.lake.plan import STAGED_FILES, TableChange
from pdpp_pipeline.store.lake.resolution import Resolution
from pdpp_pipeline.store.lake.tables import MISSING_SCHEMA, folder_of
from pdpp_pipeline.store.lake.writer import FileWriter


def update_missing(
    resolution: Resolution,
    missing: Table,
    full_within: TimeRange | None,
    landing: StreamLanding,
    staging: Path,
    run_id: str,
) -> TableChange | None:
    """A key leaves the list when any run sends it. Only a full collection adds to the list."""
    layout, live = resolution.spool.layout, resolution.live
    if full_within is not None:
        landing.missing = 0
    if not missing.files and (full_within is None or not live.files):
        return None
    execute = resolution.database.execute
    execute("""CREATE TABLE absent (_key VARCHAR, _run_id VARCHAR, _offset BIGINT, year INT,
                                    missed_by_run_id VARCHAR)""")
    if missing.files:
        execute(f"""INSERT INTO absent SELECT * FROM {duck.parquet(missing.paths)}
                    ANTI JOIN sent ON _key = key""")
    ((kept,),) = resolution.rows("SELECT count(*) FROM absent")
    if full_within is not None and live.files:
        year = f"{[file.year for file in live.files]}[file_index::INT + 1]"
        execute(f"""
            CREATE TABLE lacked AS FROM (
                SELECT _key, _run_id, _offset, {year} AS year, {sql_text(run_id)}
                FROM {duck.parquet(live.paths)} WHERE {_within(layout, full_within, year)})
            ANTI JOIN sent ON _key = key;
            INSERT INTO absent FROM lacked ANTI JOIN absent USING (_key)""")
        ((landing.missing,),) = resolution.rows("SELECT count(*) FROM lacked")
    ((total,),) = resolution.rows("SELECT count(*) FROM absent")
    if total == kept == missing.rows:
        return None
    folder = folder_of(layout.stream, "missing")
    writer = FileWriter(staging / STAGED_FILES / folder, MISSING_SCHEMA)
    files = write_query(resolution, "FROM absent ORDER BY _run_id, _offset", writer)
    return TableChange(folder, delta_schema(MISSING_SCHEMA), files, missing.files)


def keys_by_year(resolution: Resolution) -> dict[int, KeySet]:
    """The keys that the run sent and did not then delete, by the year they were last sent in."""
    query = """
        SELECT year, count(*), sum(md5_number_lower(key))::VARCHAR
        FROM (SELECT key, year FROM sent ANTI JOIN outcomes USING (key)
              UNION ALL
              SELECT key, arg_max(year, at_offset) FROM outcomes WHERE at_offset >= 0
              GROUP BY key HAVING NOT arg_max(deleted, at_offset))
        GROUP BY year"""
    return {year: KeySet(count, digest) for year, count, digest in resolution.rows(query)}


def _within(layout: Layout, period: TimeRange, year: str) -> str:
    """SQL for the rows that a run over `period` certainly asked for."""
    since, until = period.bounds
    if layout.time_field is None or (since is None and until is None):
        return "true"
    column = layout.by_field.get(layout.time_field)
    if column is not None and column.kind in ("date-time", "date"):
        time = quoted(column.name)
        conditions = [f"{time} >= TIMESTAMPTZ '{since}'"] if since else []
        return " AND ".join(conditions + ([f"{time} < TIMESTAMPTZ '{until}'"] if until else []))
    # Without a typed time, only whole years are certain.
    starts_a_year = since is not None and since.timetuple()[1:6] == (1, 1, 0, 0, 0)
    first = since.year + (not starts_a_year) if since else NO_YEAR + 1
    return f"{year} >= {first} AND {year} < {until.year if until else 10_000}"
