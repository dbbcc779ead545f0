"""Landing one run: batches of records in, a plan of table changes out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from pdpp_pipeline.home.durable import remove_folder
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.protocol.batch import Batch, Rejection
from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.store.account import StreamLanding
from pdpp_pipeline.store.lake.absence import keys_by_year, update_missing
from pdpp_pipeline.store.lake.chunks import CHUNK_BYTES
from pdpp_pipeline.store.lake.delta import delta_schema
from pdpp_pipeline.store.lake.layout import Layout
from pdpp_pipeline.store.lake.merge import Merge
from pdpp_pipeline.store.lake.plan import STAGED_FILES, Plan, TableChange
from pdpp_pipeline.store.lake.resolution import Databases, Resolution
from pdpp_pipeline.store.lake.rows import year_of
from pdpp_pipeline.store.lake.spool import StreamSpool
from pdpp_pipeline.store.lake.tables import REJECTED, REJECTED_SCHEMA, SIDES, Tables, folder_of
from pdpp_pipeline.store.lake.threads import Background
from pdpp_pipeline.store.lake.writer import FileWriter

FIRST_POSITIONS = 5


class Landing:
    def __init__(
        self,
        tables: Tables,
        staging: Path,
        layouts: Mapping[str, Layout],
        run_id: str,
        sought_keys: Mapping[str, set[str]],
    ) -> None:
        """`sought_keys` are those of open gaps: the plan says which of them arrived."""
        self._tables, self._staging, self._layouts, self._run_id = tables, staging, layouts, run_id
        self._sought = sought_keys
        self._found: dict[str, set[str]] = {stream: set() for stream in sought_keys}
        self._spools: dict[str, StreamSpool] = {}
        self._streams: dict[str, StreamLanding] = {}
        self._background, self._held_bytes = Background(), 0
        remove_folder(staging)
        staging.mkdir(parents=True)
        self._rejected = FileWriter(staging / STAGED_FILES / REJECTED, REJECTED_SCHEMA)

    def add(self, batch: Batch) -> None:
        for stream, records in batch.records.items():
            self._spool(stream).add(records)
            if stream in self._sought:
                self._found[stream] |= self._sought[stream].intersection(records.keys)
        for stream, piece in batch.rows:  # None of their streams has sought keys.
            self._spool(stream).add_typed(piece)
        self._write_when_full(batch.size)
        if batch.rejections:
            self._reject(batch.rejections)

    def _write_when_full(self, more_bytes: int) -> None:
        self._held_bytes += more_bytes
        # A sparse record is far larger as a row than as a line.
        typed_bytes = sum(spool.typed_bytes for spool in self._spools.values())
        if max(self._held_bytes, typed_bytes) >= CHUNK_BYTES:
            self._held_bytes = 0
            self._background.start(partial(_in_turn, [s.detach() for s in self._spools.values()]))

    def plan(
        self, sequence: int, full_within: Mapping[str, TimeRange], with_key_sets: bool
    ) -> Plan:
        """Write the new files. `full_within` has the streams that were collected from nothing."""
        changes = []
        if files := self._rejected.close():
            changes.append(TableChange(REJECTED, delta_schema(REJECTED_SCHEMA), files))
        self._background.close()
        for spool in self._spools.values():
            spool.close()
        with ExitStack() as stack:
            databases = Databases(self._staging / "spill", stack)
            for stream in self._layouts:
                changes += self._changes(stream, databases, full_within.get(stream), with_key_sets)
        found = {stream: sorted(keys) for stream, keys in self._found.items()}
        plan = Plan(sequence, changes, self._streams, found)
        plan.save(self._staging)
        return plan

    def _changes(
        self, stream: str, databases: Databases, full_within: TimeRange | None, with_key_sets: bool
    ) -> Iterator[TableChange]:
        layout, live = self._layouts[stream], self._tables.live(stream)
        if stream not in self._spools and full_within is not None and live.files:
            self._spool(stream).close()
        if stream in self._spools:
            resolution = Resolution(self._spools[stream], live, databases)
            try:
                yield from self._merge(resolution, full_within, with_key_sets)
            except duckdb.Error:  # Its words for a damaged file need not name the file.
                for table in (live, *(self._tables.side(stream, side) for side in SIDES)):
                    table.read_through()
                raise
        elif not live.exists:
            yield TableChange(folder_of(stream), delta_schema(layout.schema, layout, True), [])

    def _merge(
        self, resolution: Resolution, full_within: TimeRange | None, with_key_sets: bool
    ) -> Iterator[TableChange]:
        stream = resolution.spool.layout.stream
        landing = self._streams.setdefault(stream, StreamLanding())
        merge = Merge(resolution, self._tables, self._staging, self._run_id)
        merge.count(landing)
        if with_key_sets:
            landing.keys_by_year = keys_by_year(resolution)
        missing = self._tables.side(stream, "missing")
        if change := update_missing(
            resolution, missing, full_within, landing, self._staging, self._run_id
        ):
            yield change
        yield from merge.write()

    def _spool(self, stream: str) -> StreamSpool:
        if stream not in self._spools:
            folder = self._staging / "spool" / table_name(stream)
            self._spools[stream] = StreamSpool(self._layouts[stream], self._run_id, folder)
        return self._spools[stream]

    def _reject(self, rejections: list[Rejection]) -> None:
        for rejection in rejections:
            layout = self._layouts.get(rejection.stream)
            time = rejection.data.get(layout.time_field or "") if layout else None
            landing = self._streams.setdefault(rejection.stream, StreamLanding())
            landing.year(year_of(time)).rejected += 1
            landing.lost += rejection.is_loss
            if rejection.is_loss and len(landing.first_lost) < FIRST_POSITIONS:
                landing.first_lost.append(rejection.at)
        rows = [
            (r.stream, r.reason, r.message, r.record.decode(errors="replace"), self._run_id, *r.at)
            for r in rejections
        ]
        columns = [list(column) for column in zip(*rows, strict=True)]
        self._rejected.write(pa.table(columns, schema=REJECTED_SCHEMA))


def _in_turn(jobs: list[Callable[[], None]]) -> None:
    for job in jobs:
        job()
