"""Deciding what becomes of each record, in DuckDB, on keys and digests alone.

Rows are addressed by (part, row). A part is a year of the spool, or, counting down from -1, a
stored file. Most records have a key that nobody else has, and never get as far as a digest.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.lake import duck
from pdpp_pipeline.lake.delta import DataFile, Table
from pdpp_pipeline.lake.layout import NO_YEAR, Layout
from pdpp_pipeline.lake.spool import StreamSpool
from pdpp_pipeline.names import sql_text

_EVENTS = """
    SELECT key, -1 AS at_offset, part, "row", year, false AS deleted, NULL AS deleted_at,
           digest, filled
    FROM held JOIN digests USING (part, "row")
    UNION ALL
    SELECT key, at_offset, part, "row", part, "row" IS NULL, deleted_at, digest, filled
    FROM contested LEFT JOIN digests USING (part, "row")
"""
_MUTABLE = f"""
    CREATE TABLE outcomes AS
    SELECT key, at_offset, part, "row", deleted, deleted_at, filled,
        CASE WHEN deleted THEN coalesce(last_year, {NO_YEAR}) ELSE year END AS year,
        CASE WHEN at_offset < 0 THEN 'held'
             WHEN deleted AND coalesce(was_deleted, key IN (FROM buried)) THEN 'unchanged'
             WHEN deleted THEN 'deleted'
             WHEN coalesce(was_deleted, true) THEN 'inserted'
             WHEN digest = last_digest THEN 'unchanged'
             ELSE 'updated' END AS outcome
    FROM (SELECT *, lag(deleted) OVER w AS was_deleted, lag(digest) OVER w AS last_digest,
                 lag(year) OVER w AS last_year
          FROM ({_EVENTS}) WINDOW w AS (PARTITION BY key ORDER BY at_offset));

    CREATE TABLE fates AS
    SELECT part, "row", year, key, at_offset, filled, first_filled,
        CASE next_deleted WHEN true THEN 'deleted' WHEN false THEN 'replaced' ELSE 'live' END
            AS fate
    FROM (SELECT *, lead(deleted) OVER w AS next_deleted,
                 first_value(CASE WHEN outcome = 'held' THEN filled END) OVER w AS first_filled
          FROM outcomes WHERE outcome <> 'unchanged'
          WINDOW w AS (PARTITION BY key ORDER BY at_offset))
    WHERE NOT deleted
    UNION ALL
    SELECT part, "row", year, key, at_offset, NULL, NULL, 'dropped'
    FROM outcomes WHERE outcome = 'unchanged' AND NOT deleted
"""
_APPEND_ONLY = f"""
    CREATE TABLE outcomes AS
    SELECT key, at_offset, part, "row", deleted, deleted_at, year, digest,
        CASE WHEN at_offset < 0 THEN 'held'
             WHEN deleted THEN 'unchanged'
             WHEN row_number() OVER (PARTITION BY key, deleted ORDER BY at_offset) = 1
             THEN 'inserted' ELSE 'unchanged' END AS outcome,
        row_number() OVER (PARTITION BY key, digest ORDER BY at_offset) = 1 AS is_novel
    FROM ({_EVENTS});

    CREATE TABLE fates AS
    SELECT part, "row", year, key, at_offset, digest, NULL::VARCHAR AS filled,
        NULL::VARCHAR AS first_filled,
        CASE WHEN outcome <> 'unchanged' THEN 'live' WHEN is_novel THEN 'repeat' ELSE 'dropped' END
            AS fate
    FROM outcomes WHERE NOT deleted
"""


class Resolution:
    """Leaves these tables in `database`:

    sent      every record of the run
    outcomes  inserted, updated, unchanged or deleted, for each record whose key is contested
    fates     live, dropped, or why it becomes an earlier version, for those and the stored rows
    """

    def __init__(self, spool: StreamSpool, live: Table, spill_folder: Path) -> None:
        self.spool, self.live = spool, live
        self.database = duck.connect(spill_folder)
        # Whole rows pass through this one, so it may not have the other's memory limit.
        self._digester = duck.connect()
        self._digest_query = _digest_query(spool.layout)

    def close(self) -> None:
        self.database.close()
        self._digester.close()

    def resolve(self, versions: Callable[[], Table], tombstones: Callable[[], Table]) -> None:
        self._find_contested()
        self.database.execute(
            'CREATE TABLE digests (part INT, "row" BIGINT, digest BLOB, filled VARCHAR)'
        )
        places = 'SELECT part, "row" FROM held UNION ALL SELECT part, "row" FROM contested'
        self.database.execute(f'CREATE TABLE wanted AS FROM ({places}) WHERE "row" IS NOT NULL')
        for (part,) in self.rows("SELECT DISTINCT part FROM wanted"):
            for rows, places_in_part in self.pick(part, "wanted"):
                self._store_digests(part, rows, places_in_part)
        if self.spool.layout.append_only:
            self.database.execute(_APPEND_ONLY)
            self._drop_known_repeats(versions)
        else:
            self._find_buried(tombstones)
            self.database.execute(_MUTABLE)

    def rows(self, query: str) -> list[tuple]:  # type: ignore[type-arg]
        return self.database.execute(query).fetchall()

    def file_of(self, part: int) -> DataFile:
        return self.live.files[-1 - part]

    def chunks(self, part: int, source: str) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Each chunk of a part, with the lines of `source` about it; `local` is the row in it."""
        first = 0
        for chunk in self.spool.chunks(part) if part >= 0 else self.live.chunks(self.file_of(part)):
            end = first + chunk.num_rows
            query = f"""SELECT *, "row" - {first} AS local FROM {source}
                        WHERE part = {part} AND "row" >= {first} AND "row" < {end}
                        ORDER BY "row" """
            yield chunk, self.database.sql(query).to_arrow_table()
            first = end

    def pick(self, part: int, source: str) -> Iterator[tuple[pa.Table, pa.Array]]:
        for chunk, lines in self.chunks(part, source):
            if lines.num_rows:
                yield take(chunk, lines["local"]), lines["row"]

    def _find_contested(self) -> None:
        execute = self.database.execute
        execute(f"CREATE VIEW sent AS FROM {duck.parquet([self.spool.keys_path])}")
        execute('CREATE TABLE held (key VARCHAR, part INT, "row" BIGINT, year INT)')
        if self.live.files:
            years = [file.year for file in self.live.files]
            execute(f"""
                INSERT INTO held
                SELECT _key, -1 - file::INT, file_row_number, {years}[file::INT + 1]
                FROM (SELECT _key, file_index AS file, file_row_number
                      FROM {duck.parquet(self.live.paths)})
                SEMI JOIN sent ON _key = key""")
        # Hashes keep the grouping small. A collision only sends a record the long way round.
        execute("""
            CREATE TABLE contested AS FROM sent WHERE hash(key) IN (
                SELECT hash(key) FROM sent GROUP BY 1 HAVING count(*) > 1 OR count("row") = 0
                UNION ALL SELECT hash(key) FROM held)""")

    def _digests(self, rows: pa.Table) -> pa.Table:
        # Positional names: DuckDB would trip over some of the owner's.
        self._digester.register("chunk", rows.rename_columns(_aliases(self.spool.layout, rows)))
        return self._digester.sql(self._digest_query).to_arrow_table()

    def _store_digests(self, part: int, rows: pa.Table, places: pa.Array) -> None:
        self.database.register("fresh", self._digests(rows).append_column("row", places))
        self.database.execute(
            f'INSERT INTO digests SELECT {part}, "row", digest, filled FROM fresh'
        )

    def _find_buried(self, tombstones: Callable[[], Table]) -> None:
        self.database.execute("CREATE TABLE buried (key VARCHAR)")
        if self.spool.deletes and (paths := tombstones().paths):
            self.database.execute(f"""
                INSERT INTO buried SELECT _key FROM {duck.parquet(paths)}
                WHERE _key IN (SELECT key FROM sent WHERE "row" IS NULL)""")

    def _drop_known_repeats(self, versions: Callable[[], Table]) -> None:
        """A differing repeat is kept once, however often it comes."""
        if not self.rows("FROM fates WHERE fate = 'repeat' LIMIT 1"):
            return
        table = versions()
        for file in table.files:
            for rows in table.chunks(file, self.spool.layout.schema.names):
                self.database.register(
                    "known", self._digests(rows).append_column("key", rows["_key"])
                )
                self.database.execute("""
                    UPDATE fates SET fate = 'dropped' FROM known
                    WHERE fate = 'repeat' AND fates.key = known.key
                      AND fates.digest = known.digest""")


def take(rows: pa.Table, indices: pa.ChunkedArray) -> pa.Table:
    """`indices` ascend. Table.take would first copy each column into one piece."""
    return rows.filter(membership(rows.num_rows, indices))


def membership(count: int, indices: pa.ChunkedArray) -> pa.Array:
    return pc.is_in(pa.arange(0, count), indices.combine_chunks())


def _aliases(layout: Layout, rows: pa.Table) -> list[str]:
    declared = len(layout.columns)
    return [f"c{index}" for index in range(declared)] + list(rows.column_names[declared:])


def _digest_query(layout: Layout) -> str:
    """`filled` has a 1 for each field that has a value, or had one before an earlier update."""
    columns = [f"c{index}" for index in range(len(layout.columns))]
    # Times as numbers: formatting them would cost more than all the rest.
    values = [
        f"epoch_us({alias})" if column.kind == "date-time" else alias
        for alias, column in zip(columns, layout.columns, strict=True)
    ]
    marks = [
        f"CASE WHEN {alias} IS NOT NULL THEN '1' WHEN _emptied IS NULL THEN '0'"
        f" WHEN list_contains(_emptied::JSON::VARCHAR[], {sql_text(column.field)}) THEN '1'"
        " ELSE '0' END"
        for alias, column in zip(columns, layout.columns, strict=True)
    ]
    filled = "NULL::VARCHAR" if layout.append_only else f"concat({', '.join(marks)})"
    content = f"json_array({', '.join(values)}, _rescued, _absent)"
    return f"SELECT unhex(md5({content})) AS digest, {filled} AS filled FROM chunk"
