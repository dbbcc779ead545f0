"""A run's records, typed and set aside on disk by stream and year until the run has ended."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pdpp_pipeline.lake.layout import INSTANT, NO_YEAR, Layout
from pdpp_pipeline.lake.rows import emission_times, to_rows
from pdpp_pipeline.protocol.batch import Records

CHUNK_BYTES = 16 * 2**20
# `part` is the year, and `row` the place among that year's rows. A delete has neither.
_KEYS = pa.schema(
    {
        "key": pa.string(),
        "at_offset": pa.int64(),
        "part": pa.int32(),
        "row": pa.int64(),
        "deleted_at": INSTANT,
    }
)


class StreamSpool:
    def __init__(self, layout: Layout, run_id: str, folder: Path) -> None:
        self.layout, self._run_id = layout, run_id
        self.keys_path = folder / "keys.parquet"
        self.rows_by_year: dict[int, int] = defaultdict(int)
        self.deletes = 0
        self._rows_path = folder / "rows.arrow"
        folder.mkdir(parents=True)
        self._rows = pa.ipc.new_file(self._rows_path, layout.schema)
        self._keys = pq.ParquetWriter(
            self.keys_path, _KEYS, compression="none", use_dictionary=False, write_statistics=False
        )
        self._batches_by_year: dict[int, list[int]] = defaultdict(list)
        self._written = 0
        self._pending: list[tuple[pa.RecordBatch, pa.Array]] = []
        self._pending_keys: list[pa.RecordBatch] = []
        self.pending_bytes = 0

    def add(self, records: Records) -> None:
        keys = pa.array(records.keys, pa.string())
        offsets = pa.array(records.offsets, pa.int64())
        emitted_at = emission_times(records.emitted_at)
        data = records.data
        if None in data:
            kept = [record is not None for record in data]
            upserts = pa.array(kept)
            self._add_deletes(*(a.filter(pc.invert(upserts)) for a in (keys, offsets, emitted_at)))
            keys, offsets, emitted_at = (a.filter(upserts) for a in (keys, offsets, emitted_at))
            data = list(compress(data, kept))
        if data:
            rows, years = to_rows(self.layout, self._run_id, keys, offsets, emitted_at, data)  # type: ignore[arg-type]
            self._pending.append((rows, years))
            self.pending_bytes += rows.get_total_buffer_size()

    def flush(self) -> None:
        if self._pending:
            rows = pa.concat_batches([rows for rows, _ in self._pending])
            years = pa.concat_arrays([years for _, years in self._pending])
            for year in pc.unique(years).to_pylist():
                self._write(year, rows.filter(pc.equal(years, year)))
        if self._pending_keys:
            self._keys.write_table(pa.Table.from_batches(self._pending_keys))
        self._pending, self._pending_keys, self.pending_bytes = [], [], 0

    def close(self) -> None:
        self.flush()
        self._rows.close()
        self._keys.close()

    def chunks(self, year: int) -> Iterator[pa.Table]:
        """One year's rows, in trace order. The spool must be closed."""
        with pa.OSFile(str(self._rows_path)) as file:  # Not mapped: that would count as memory.
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            batches = map(reader.get_batch, self._batches_by_year[year])
            yield from in_chunks((pa.Table.from_batches([batch]) for batch in batches), CHUNK_BYTES)

    def _write(self, year: int, rows: pa.RecordBatch) -> None:
        self._rows.write_batch(rows)
        self._batches_by_year[year].append(self._written)
        self._written += 1
        count, first = rows.num_rows, self.rows_by_year[year]
        self.rows_by_year[year] += count
        place = pa.repeat(pa.scalar(year, pa.int32()), count), pa.arange(first, first + count)
        columns = [rows["_key"], rows["_offset"], *place, pa.nulls(count, INSTANT)]
        self._pending_keys.append(pa.record_batch(columns, schema=_KEYS))

    def _add_deletes(self, keys: pa.Array, offsets: pa.Array, emitted_at: pa.Array) -> None:
        count = len(keys)
        self.deletes += count
        place = pa.repeat(pa.scalar(NO_YEAR, pa.int32()), count), pa.nulls(count, pa.int64())
        deletes = pa.record_batch([keys, offsets, *place, emitted_at], schema=_KEYS)
        self._pending_keys.append(deletes)
        self.pending_bytes += deletes.get_total_buffer_size()


def in_chunks(pieces: Iterable[pa.Table], least_bytes: int) -> Iterator[pa.Table]:
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.nbytes
        if size >= least_bytes:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
