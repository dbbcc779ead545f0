"""Deciding what becomes of each record, in DuckDB, on keys and digests alone.

Rows are addressed by (part, row). A part is one of the spool, or, counting down from -1, a
stored file. Most records have a key that nobody else has, and never get as far as a digest.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.home.names import sql_text
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.chunks import CHUNK_BYTES, PAGE_BYTES, Unread, in_chunks, take
from pdpp_pipeline.store.lake.delta import DataFile, Table
from pdpp_pipeline.store.lake.layout import NO_YEAR, Layout
from pdpp_pipeline.store.lake.spool import StreamSpool
from pdpp_pipeline.store.lake.threads import in_parallel
from pdpp_pipeline.store.landing_rules import outcome_sql

_KEYS_A_SLICE = 1_000_000
_MOST_SLICES = 16  # Each reads all keys. Beyond that, DuckDB spills to the disk instead.
_EVENTS = """
    SELECT key, -1 AS at_offset, part, "row", year, false AS deleted, NULL AS deleted_at,
           digest, filled
    FROM held JOIN digests USING (part, "row")
    UNION ALL
    SELECT key, at_offset, part, "row", year, "row" IS NULL, deleted_at, digest, filled
    FROM contested LEFT JOIN digests USING (part, "row")
"""
_MUTABLE_OUTCOME = outcome_sql(
    append_only=False,
    tests={
        "tombstone": "coalesce(was_deleted, key IN (FROM buried))",
        "nothing": "was_deleted IS NULL",
        "same": "digest = last_digest",
        "different": "true",
    },
)
_APPEND_ONLY_OUTCOME = outcome_sql(
    append_only=True,
    tests={
        "nothing": "row_number() OVER (PARTITION BY key, deleted ORDER BY at_offset) = 1",
        "different": "true",
    },
)
_MUTABLE = f"""
    CREATE TABLE outcomes AS
    SELECT key, at_offset, part, "row", deleted, deleted_at, filled,
        CASE WHEN deleted THEN coalesce(last_year, {NO_YEAR}) ELSE year END AS year,
        if(at_offset < 0, 'held', {_MUTABLE_OUTCOME}) AS outcome
    FROM (SELECT *, lag(deleted) OVER w AS was_deleted, lag(digest) OVER w AS last_digest,
                 lag(year) OVER w AS last_year
          FROM ({_EVENTS}) WINDOW w AS (PARTITION BY key ORDER BY at_offset));

    CREATE TABLE fates AS
    SELECT part, "row", year, key, at_offset, filled, deletes_before,
        CASE next_deleted WHEN true THEN 'deleted' WHEN false THEN 'replaced' ELSE 'live' END
            AS fate
    FROM (SELECT *, lead(deleted) OVER w AS next_deleted,
                 count(*) FILTER (deleted) OVER w AS deletes_before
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
        if(at_offset < 0, 'held', {_APPEND_ONLY_OUTCOME}) AS outcome,
        row_number() OVER (PARTITION BY key, digest ORDER BY at_offset) = 1 AS is_novel
    FROM ({_EVENTS});

    CREATE TABLE fates AS
    SELECT part, "row", year, key, at_offset, digest, NULL::VARCHAR AS filled,
        0 AS deletes_before,
        CASE WHEN outcome <> 'unchanged' THEN 'live' WHEN is_novel THEN 'repeat' ELSE 'dropped' END
            AS fate
    FROM outcomes WHERE NOT deleted
"""
_NOTHING_CONTESTED = """
    CREATE TABLE outcomes AS SELECT *, false AS deleted, '' AS outcome FROM sent LIMIT 0;
    CREATE TABLE fates (part INT, "row" BIGINT, year INT, key VARCHAR, filled VARCHAR,
                        deletes_before BIGINT, fate VARCHAR)
"""


class Databases:
    """Opened when first needed, and shared by a run's streams."""

    def __init__(self, spill_folder: Path, stack: ExitStack) -> None:
        self._spill_folder, self._stack = spill_folder, stack

    @cached_property
    def keys(self) -> duckdb.DuckDBPyConnection:
        return self._stack.enter_context(duck.scratch(self._spill_folder))

    @cached_property
    def rows(self) -> duckdb.DuckDBPyConnection:
        """Whole rows pass through this one, so it may not have the other's memory limit."""
        return self._stack.enter_context(duck.scratch())


class Resolution:
    """Leaves these tables in `database`:

    sent      every record of the run
    outcomes  inserted, updated, unchanged or deleted, for each record whose key is contested
    fates     live, dropped, or why it becomes an earlier version, for those and the stored rows

    `Merge.write` drops the last two, so whatever else reads them must come before it.
    """

    def __init__(self, spool: StreamSpool, live: Table, databases: Databases) -> None:
        self.spool, self.live = spool, live
        self.database, self._databases = databases.keys, databases
        self.database.execute(
            "USE scratch.main; DROP SCHEMA IF EXISTS stream CASCADE;"
            " CREATE SCHEMA stream; USE scratch.stream"
        )
        self._turn = threading.Lock()  # A connection serves one thread at a time.
        self._picked: list[pa.Table] = []

    def resolve(self, versions: Callable[[], Table], tombstones: Callable[[], Table]) -> None:
        duck.give_back_memory()
        if not self._find_contested():  # Planning the rest costs more than a small stream does.
            self.database.execute(_NOTHING_CONTESTED)
            return
        self.database.execute("""
            CREATE TABLE digests (part INT, "row" BIGINT, digest BLOB, filled VARCHAR);
            CREATE TABLE wanted AS
            FROM (SELECT part, "row" FROM held UNION ALL SELECT part, "row" FROM contested)
            WHERE "row" IS NOT NULL""")
        parts = [part for (part,) in self.rows("SELECT DISTINCT part FROM wanted")]
        long = {part for part in parts if part < 0 and self.file_of(part).size > PAGE_BYTES}
        in_parallel(self._pick, [part for part in parts if part not in long])
        self._digest_picked()
        for part in long:
            self._digest_in_place(part)
        self.drop("repeated", "wanted")
        if self.spool.layout.append_only:
            self.database.execute(_APPEND_ONLY)
            self._drop_known_repeats(versions)
        else:
            self._find_buried(tombstones)
            self.database.execute(_MUTABLE)
        self.drop("held", "contested", "digests")

    def drop(self, *tables: str) -> None:
        self.database.execute(";".join(f"DROP TABLE {table}" for table in tables))
        duck.give_back_memory()

    def rows(self, query: str) -> list[tuple]:  # type: ignore[type-arg]
        return self.database.execute(query).fetchall()

    def file_of(self, part: int) -> DataFile:
        return self.live.files[-1 - part]

    def chunks(self, part: int, source: str) -> Iterator[tuple[Unread, pa.Table]]:
        """Each chunk of a part, with the lines of `source` about it; `local` is the row in it."""
        with self._turn:
            query = f'FROM {source} WHERE part = {part} ORDER BY "row"'
            lines = self.database.sql(query).to_arrow_table().combine_chunks()
        chunks = (
            self.spool.unread_chunks(part)
            if part >= 0
            else self.live.unread_chunks(self.file_of(part))
        )
        first = 0
        for chunk in chunks:
            count = bisect_left(lines["row"], first + chunk.rows, key=pa.Int64Scalar.as_py)
            own, lines = lines.slice(0, count), lines.slice(count)
            yield chunk, own.append_column("local", pc.subtract(own["row"], first))
            first += chunk.rows

    def _pick(self, part: int) -> None:
        """A query costs more than a few rows do, so they wait for those of other chunks."""
        for chunk, lines in self.chunks(part, "wanted"):
            if lines.num_rows:
                rows = self._aliased(take(chunk.read(), lines["local"]))
                with self._turn:
                    rows = rows.append_column("part", lines["part"])
                    self._picked.append(rows.append_column("row", lines["row"]).combine_chunks())
                    if sum(held.get_total_buffer_size() for held in self._picked) >= CHUNK_BYTES:
                        self._digest_picked()

    def _digest_picked(self) -> None:
        if self._picked:
            rows, self._picked = pa.concat_tables(self._picked), []
            self._keep_digests(self._digests(rows, 'part, "row"'))

    def _digest_in_place(self, part: int) -> None:
        """DuckDB skips the pages that hold no wanted row, where Arrow would unpack them all."""
        layout, digester = self.spool.layout, self._databases.rows
        wanted = self.database.sql(f'SELECT "row" FROM wanted WHERE part = {part}')
        digester.register("wanted", wanted.to_arrow_table())
        file = duck.parquet([self.live.path / self.file_of(part).path])
        rows = f"""(SELECT *, file_row_number FROM {file} stored({", ".join(_aliases(layout))})
                    SEMI JOIN wanted ON file_row_number = wanted."row")"""
        digests = digester.sql(_digest_query(layout, f"{part}, file_row_number", rows))
        self._keep_digests(digests.to_arrow_table())

    def _keep_digests(self, digests: pa.Table) -> None:
        self.database.register("fresh", digests)
        self.database.execute("INSERT INTO digests FROM fresh")

    def _aliased(self, rows: pa.Table) -> pa.Table:
        """Positional names: DuckDB would trip over some of the owner's."""
        declared = len(self.spool.layout.columns)
        return rows.rename_columns([*_aliases(self.spool.layout), *rows.column_names[declared:]])

    def _digests(self, rows: pa.Table, beside: str) -> pa.Table:
        digester = self._databases.rows
        digester.register("chunk", rows)
        digests = digester.sql(_digest_query(self.spool.layout, beside, "chunk")).to_arrow_table()
        digester.unregister("chunk")
        return digests

    def _find_contested(self) -> bool:
        """Whether any key is stored already, sent twice or deleted."""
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
        execute("CREATE TABLE repeated AS SELECT hash(key) AS key_hash FROM held")
        count = self.spool.deletes + sum(part.rows for part in self.spool.parts)
        slices = min(1 + count // _KEYS_A_SLICE, _MOST_SLICES)
        for number in range(slices):
            execute(f"""
                INSERT INTO repeated SELECT hash(key) AS key_hash FROM sent
                WHERE key_hash % {slices} = {number}
                GROUP BY 1 HAVING count(*) > 1 OR count("row") = 0""")
        if not self.rows("FROM repeated LIMIT 1"):
            return False
        execute("CREATE TABLE contested AS FROM sent WHERE hash(key) IN (FROM repeated)")
        return True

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
        names = self.spool.layout.schema.names
        for rows in in_chunks(rows for file in table.files for rows in table.chunks(file, names)):
            self.database.register("known", self._digests(self._aliased(rows), "_key AS key"))
            self.database.execute("""
                UPDATE fates SET fate = 'dropped' FROM known
                WHERE fate = 'repeat' AND fates.key = known.key AND fates.digest = known.digest""")


def _aliases(layout: Layout) -> list[str]:
    return [f"c{index}" for index in range(len(layout.columns))]


def _digest_query(layout: Layout, beside: str, source: str) -> str:
    """`filled` has a 1 for each field that has a value, or had one before an earlier update."""
    columns = _aliases(layout)
    # Times as numbers: formatting them would cost more than all the rest.
    values = [
        f"epoch_us({alias})" if column.kind == "date-time" else alias
        for alias, column in zip(columns, layout.columns, strict=True)
    ]
    marks = [
        f"CASE WHEN {alias} IS NOT NULL THEN '1'"
        " WHEN _emptied IS NULL AND _rescued IS NULL THEN '0'"
        f" WHEN list_contains(try(json_keys(_rescued)), {sql_text(column.field)}) THEN '1'"
        f" WHEN list_contains(_emptied::JSON::VARCHAR[], {sql_text(column.field)}) THEN '1'"
        " ELSE '0' END"
        for alias, column in zip(columns, layout.columns, strict=True)
    ]
    filled = "NULL::VARCHAR" if layout.append_only else f"concat({', '.join(marks)})"
    content = f"json_array({', '.join(values)}, _rescued, _absent)"
    return f"SELECT {beside}, unhex(md5({content})) AS digest, {filled} AS filled FROM {source}"
