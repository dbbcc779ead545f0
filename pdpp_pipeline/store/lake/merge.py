"""One stream's resolved records into new files: live rows, earlier versions and tombstones."""

import threading
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.home.names import sql_text
from pdpp_pipeline.store.account import StreamLanding
from pdpp_pipeline.store.lake.chunks import leave_out, take
from pdpp_pipeline.store.lake.delta import DataFile, delta_schema, files_to_join
from pdpp_pipeline.store.lake.plan import STAGED_FILES, TableChange
from pdpp_pipeline.store.lake.resolution import Resolution
from pdpp_pipeline.store.lake.tables import TOMBSTONES_SCHEMA, Side, Tables, folder_of
from pdpp_pipeline.store.lake.threads import in_parallel
from pdpp_pipeline.store.lake.values import to_json
from pdpp_pipeline.store.lake.writer import FileWriter

_ROWS_A_BATCH = 65_536
# `was_filled` covers each earlier version since the key's last delete, whichever run sent it.
_MOVES = """
    CREATE TABLE moves AS
    SELECT part, "row", fate, filled, was_filled
    FROM fates LEFT JOIN (
        SELECT key, deletes_before, bit_or(filled::BIT)::VARCHAR AS was_filled
        FROM fates WHERE fate = 'replaced' GROUP BY ALL
    ) USING (key, deletes_before)
    WHERE fate <> 'live' OR filled <> was_filled ORDER BY part, "row"
"""


class Merge:
    def __init__(self, resolution: Resolution, tables: Tables, staging: Path, run_id: str) -> None:
        self._resolution, self._staging, self._run_id = resolution, staging, run_id
        self._layout = resolution.spool.layout
        self._versions = FileWriter(self._folder("versions"), self._layout.versions_schema)
        self._versions_turn = threading.Lock()
        stream = self._layout.stream
        resolution.resolve(
            partial(tables.side, stream, "versions"), partial(tables.side, stream, "tombstones")
        )

    def count(self, landing: StreamLanding) -> None:
        rows = self._resolution.rows
        for part in self._resolution.spool.parts:
            landing.year(part.year).inserted += part.rows
            landing.year(part.year).growth += part.rows
        for year, outcome, deleted, count in rows(
            "SELECT year, outcome, deleted, count(*) FROM outcomes"
            " WHERE at_offset >= 0 GROUP BY ALL"
        ):
            account = landing.year(year)
            account.inserted -= 0 if deleted else count
            setattr(account, outcome, getattr(account, outcome) + count)
            landing.ignored_deletes += count if deleted and self._layout.append_only else 0
        for year, fate, count in rows(
            "SELECT year, fate, count(*) FROM fates WHERE fate <> 'live' GROUP BY ALL"
        ):
            landing.year(year).growth -= count
            landing.differing_repeats += count if fate == "repeat" else 0

    def write(self) -> Iterator[TableChange]:
        """The live table's change comes last, so that a reader never misses a version."""
        layout, resolution = self._layout, self._resolution
        resolution.database.execute(_MOVES)
        tombstones = self._write_tombstones()
        resolution.drop("outcomes", "fates")
        stale = [
            part for (part,) in resolution.rows("SELECT DISTINCT part FROM moves WHERE part < 0")
        ]
        stale = sorted({*stale, *self._small_files(dict(self._batches_of_parts(stale)))})
        added = list(chain(*in_parallel(self._write_parts, self._batches_of_parts(stale))))
        if files := self._versions.close():
            schema = delta_schema(layout.versions_schema, layout)
            yield TableChange(folder_of(layout.stream, "versions"), schema, files)
        if tombstones:
            schema = delta_schema(TOMBSTONES_SCHEMA)
            yield TableChange(folder_of(layout.stream, "tombstones"), schema, tombstones)
        if added or stale or not resolution.live.exists:
            schema = delta_schema(layout.schema, layout, by_year=True)
            removed = [resolution.file_of(part) for part in stale]
            yield TableChange(folder_of(layout.stream), schema, added, removed)

    def _small_files(self, years: Collection[int]) -> Iterator[int]:
        """A year that is written anyway takes them in, or each small run would slow the next."""
        files = self._resolution.live.files
        joined = {f for year, own in files_to_join(files).items() if year in years for f in own}
        return (-1 - number for number, file in enumerate(files) if file in joined)

    def _batches_of_parts(self, stale: list[int]) -> list[tuple[int, list[int]]]:
        """Each year's stale files with its first new part, and each further part alone."""
        resolution = self._resolution
        first: dict[int, list[int]] = {}
        further = []
        for number in sorted(stale, reverse=True):
            first.setdefault(resolution.file_of(number).year or 0, []).append(number)
        dropped = dict(
            resolution.rows("SELECT part, count(*) FROM moves WHERE fate = 'dropped' GROUP BY 1")
        )
        for number, part in enumerate(resolution.spool.parts):
            if dropped.get(number) == part.rows:
                continue
            if max(first.setdefault(part.year, []), default=-1) < 0:
                first[part.year].append(number)
            else:
                further.append((part.year, [number]))
        return sorted([*first.items(), *further])

    def _write_parts(self, job: tuple[int, list[int]]) -> list[DataFile]:
        year, parts = job
        live = FileWriter(self._folder(None), self._layout.schema, year)
        for part in parts:
            for chunk, moves in self._resolution.chunks(part, "moves"):
                rows = chunk.read()
                self._keep_versions(rows, moves)
                rows = self._survivors(rows, moves)
                live.write(rows)
        return live.close()

    def _folder(self, side: Side | None) -> Path:
        return self._staging / STAGED_FILES / folder_of(self._layout.stream, side)

    def _survivors(self, rows: pa.Table, moves: pa.Table) -> pa.Table:
        stays = pc.equal(moves["fate"], "live")
        if (refilled := moves.filter(stays)).num_rows:
            rows = self._mark_emptied(rows, refilled)
        return leave_out(rows, moves["local"].filter(pc.invert(stays)))

    def _mark_emptied(self, rows: pa.Table, moves: pa.Table) -> pa.Table:
        """Note in each updated row the fields that the update took a value from."""
        marks: list[str | None] = [None] * rows.num_rows
        for move in moves.to_pylist():
            emptied = [
                column.field
                for column, before, now in zip(
                    self._layout.columns, move["was_filled"], move["filled"], strict=True
                )
                if before > now
            ]
            marks[move["local"]] = to_json(emptied).decode() if emptied else None
        index = rows.schema.get_field_index("_emptied")
        return rows.set_column(index, "_emptied", pa.array(marks, pa.string()))

    def _keep_versions(self, rows: pa.Table, moves: pa.Table) -> None:
        ended = moves.filter(pc.invert(pc.is_in(moves["fate"], pa.array(["live", "dropped"]))))
        if ended.num_rows:
            rows = take(rows, ended["local"])
            rows = rows.append_column("_ended_by", ended["fate"].cast(pa.string()))
            rows = rows.append_column("_ended_run_id", pa.repeat(self._run_id, ended.num_rows))
            with self._versions_turn:
                self._versions.write(rows.combine_chunks())

    def _write_tombstones(self) -> list[DataFile]:
        query = f"""
            SELECT key AS _key, {sql_text(self._run_id)} AS _run_id, at_offset AS _offset,
                   deleted_at AS _emitted_at
            FROM outcomes WHERE outcome = 'deleted' ORDER BY at_offset"""
        writer = FileWriter(self._folder("tombstones"), TOMBSTONES_SCHEMA)
        return write_query(self._resolution, query, writer)


def write_query(resolution: Resolution, query: str, writer: FileWriter) -> list[DataFile]:
    for batch in resolution.database.sql(query).to_arrow_reader(_ROWS_A_BATCH):
        writer.write(pa.Table.from_batches([batch]))
    return writer.close()
