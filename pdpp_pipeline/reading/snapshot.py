"""A stream as it stood after a given run: its live rows, and the versions that ended later.

Rows come by year and then as they arrived. Files are laid out so, and a page therefore reads one
row group, however large the stream is.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

import duckdb
import pyarrow as pa

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.protocol.decoding import decode_json
from pdpp_pipeline.reading.output import json_rows
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.tokens import Position
from pdpp_pipeline.reading.views import select_list
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.rows import year_of

Row = dict[str, Any]
DELETES = -1  # The "year" of tombstones: they come first.


def sequence_in(column: str = "_run_id") -> str:
    return f"split_part({column}, '-', 2)::BIGINT"


@contextmanager
def reading_of(what: object) -> Iterator[None]:
    """Names what DuckDB failed on."""
    try:
        yield
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise PdppError(
            f"Reading {what} failed: {cause}. Try again; if a table is damaged, run `pdpp rebuild`."
        ) from None


@contextmanager
def scanning(what: object) -> Iterator[duckdb.DuckDBPyConnection]:
    """For one pass over some files, in flat memory."""
    with duck.connect() as database, reading_of(what):
        database.execute("SET enable_external_file_cache = false; SET threads = 1")
        yield database


class Snapshot:
    """Opens the live table first. A landing commits it last, so the others are never behind."""

    def __init__(self, stream: StoredStream) -> None:
        self.stream = stream
        self.live, self.layout = stream.open()

    def page(
        self,
        since: int,
        until: int,
        after: Position | None,
        limit: int,
        condition: str = "true",
        with_deletes: bool = False,
    ) -> tuple[list[tuple[Position, Row]], bool]:
        """What runs after `since` sent and still stood after `until`; and whether there is more."""
        found: list[tuple[Position, Row]] = []
        with scanning(self.stream) as database:
            sent = f"{sequence_in()} BETWEEN {since + 1} AND {until}"
            sources = self._by_year(database, sent, until)
            if with_deletes and (deletes := self._deletes(sent, list(sources.values()))):
                sources[DELETES] = deletes
            for year, source in sorted(sources.items()):
                if after and year < after[0]:
                    continue
                rows = f"FROM ({source}) WHERE {condition}"
                if after and year == after[0]:
                    rows += f" AND ({sequence_in()}, _offset) > ({after[1]}, {after[2]})"
                room = limit - len(found)
                # First the places alone, so that no other column is read for rows off the page.
                places = database.sql(
                    f"SELECT {sequence_in()}, _offset {rows} ORDER BY 1, 2 LIMIT {room + 1}"
                ).fetchall()
                if places[:room]:
                    found += self._fetch(database, year, rows, places[:room])
                if len(places) > room:
                    return found, True
        return found, False

    def _fetch(
        self, database: duckdb.DuckDBPyConnection, year: int, rows: str, places: list[Any]
    ) -> list[tuple[Position, Row]]:
        offsets = [offset for _, offset in places]
        relation = database.sql(f"""
            SELECT {"*" if year == DELETES else select_list(self.layout)} {rows}
            AND _offset BETWEEN {min(offsets)} AND {max(offsets)}
            AND ({sequence_in()}, _offset) <= {tuple(places[-1])}
            ORDER BY {sequence_in()}, _offset""")
        return [
            ((year, sequence, offset), row)
            for (sequence, offset), row in zip(places, json_rows(relation), strict=True)
        ]

    def _by_year(
        self, database: duckdb.DuckDBPyConnection, sent: str, until: int
    ) -> dict[int, str]:
        columns, parts = ", ".join(map(quoted, self.layout.schema.names)), dict[int, list[str]]()
        for year in {file.year or 0 for file in self.live.files}:
            paths = [self.live.path / f.path for f in self.live.files if (f.year or 0) == year]
            parts[year] = [f"SELECT {columns} FROM {duck.parquet(paths)} WHERE {sent}"]
        latest = self.live.last_landed
        if latest > until and (
            paths := self.stream.tables.side(self.stream.name, "versions").paths
        ):
            ended = f"""
                FROM {duck.parquet(paths)} WHERE {sent} AND _ended_by <> 'repeat'
                AND {sequence_in("_ended_run_id")} BETWEEN {until + 1} AND {latest}"""
            for year in self._place_in_years(database, ended):
                keys = f"SELECT key FROM ended_years WHERE year = {year}"
                parts.setdefault(year, []).append(f"SELECT {columns} {ended} AND _key IN ({keys})")
        return {year: " UNION ALL ".join(queries) for year, queries in parts.items()}

    def _place_in_years(self, database: duckdb.DuckDBPyConnection, ended: str) -> set[int]:
        """Versions are not partitioned, so each one's year is found as its landing found it."""
        field = self.layout.time_field
        column = self.layout.by_field.get(field or "")
        time = quoted(column.name) if column else "NULL"
        keys, years = [], []
        for key, value, rescued in database.sql(
            f"SELECT _key, {time}, _rescued {ended}"
        ).iter_rows():
            if value is None and rescued and field:
                value = decode_json(rescued).get(field)
            elif value is not None and column and column.kind == "json":
                value = decode_json(value)
            keys.append(key)
            years.append(value.year if isinstance(value, date) else year_of(value))
        table = {"key": pa.array(keys, pa.string()), "year": pa.array(years, pa.int32())}
        database.register("ended_years", pa.table(table))
        return set(years)

    def _deletes(self, sent: str, present: list[str]) -> str | None:
        """The last tombstone of each key that has not come back."""
        paths = self.stream.tables.side(self.stream.name, "tombstones").paths
        if not paths:
            return None
        last = f"""
            FROM {duck.parquet(paths)} WHERE {sent} QUALIFY
            row_number() OVER (PARTITION BY _key ORDER BY {sequence_in()} DESC, _offset DESC) = 1"""
        back = " UNION ALL ".join(f"SELECT _key FROM ({rows})" for rows in present)
        return f"FROM ({last}) ANTI JOIN ({back}) USING (_key)" if back else last
