"""A run's records, typed and set aside on disk by stream and year until the run has ended."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.protocol.batch import Records
from pdpp_pipeline.store.lake.chunks import CHUNK_BYTES, FILE_BYTES, FILE_ROWS, Unread
from pdpp_pipeline.store.lake.layout import INSTANT, NO_YEAR, Layout
from pdpp_pipeline.store.lake.rows import RECORDS_WORTH_TYPING, Typed, typed
from pdpp_pipeline.store.lake.writer import BufferedParquet, buffered_file

_PART_SHARE = 0.8  # Of a file, so that a part's last batch still fits into it.
# `row` is the place in the part. A delete has neither.
_KEYS = pa.schema(
    {
        "key": pa.string(),
        "at_offset": pa.int64(),
        "year": pa.int32(),
        "part": pa.int32(),
        "row": pa.int64(),
        "deleted_at": INSTANT,
    }
)


@dataclass
class Chunk:
    rows: int = 0
    size: int = 0
    batches: list[int] = field(default_factory=list)


@dataclass
class Part:
    """Up to a file's worth of one year's rows, in trace order."""

    year: int
    chunks: list[Chunk] = field(default_factory=lambda: [Chunk()])
    rows: int = 0
    size: int = 0

    @property
    def is_full(self) -> bool:
        return self.rows >= FILE_ROWS * _PART_SHARE or self.size >= FILE_BYTES * _PART_SHARE

    def add(self, batch: int, rows: int, size: int) -> None:
        if self.chunks[-1].size >= CHUNK_BYTES:
            self.chunks.append(Chunk())
        self.chunks[-1].batches.append(batch)
        for whole in (self, self.chunks[-1]):
            whole.rows += rows
            whole.size += size


class StreamSpool:
    def __init__(self, layout: Layout, run_id: str, folder: Path) -> None:
        self.layout, self._run_id = layout, run_id
        self.keys_path = folder / "keys.parquet"
        self.parts: list[Part] = []
        self.deletes = self.typed_bytes = 0
        self._rows_path = folder / "rows.arrow"
        folder.mkdir(parents=True)
        self._rows_sink = buffered_file(self._rows_path)
        self._rows_file = pa.ipc.new_file(self._rows_sink, layout.schema)
        self._keys_file = BufferedParquet(
            self.keys_path, _KEYS, compression="none", use_dictionary=False, write_statistics=False
        )
        self._open_parts: dict[int, int] = {}
        self._batches_written = 0
        self._untyped = Records()
        self._typed: list[tuple[pa.RecordBatch, pa.Array]] = []
        self._typed_deletes: list[pa.RecordBatch] = []

    def add(self, records: Records) -> None:
        self._untyped.extend(records)
        if len(self._untyped.keys) >= RECORDS_WORTH_TYPING:
            self._type()

    def add_typed(self, piece: Typed) -> None:
        self._type()
        self._hold(piece)

    def detach(self) -> Callable[[], None]:
        """The writing of what is held now. Another thread may do it, but only in turn."""
        self._type()
        write = partial(self._write, self._typed, self._typed_deletes)
        self._typed, self._typed_deletes, self.typed_bytes = [], [], 0
        return write

    def close(self) -> None:
        self.detach()()
        self._rows_file.close()
        self._rows_sink.close()
        self._keys_file.close()

    def unread_chunks(self, part: int) -> Iterator[Unread]:
        """The spool must be closed."""
        return (Unread(c.rows, partial(self._read, c)) for c in self.parts[part].chunks)

    def _read(self, chunk: Chunk) -> pa.Table:
        """Each chunk has a map of its own, whose pages count as memory only while it lives."""
        with pa.memory_map(str(self._rows_path)) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            return pa.Table.from_batches(map(reader.get_batch, chunk.batches))

    def _type(self) -> None:
        records, self._untyped = self._untyped, Records()
        if records.keys:
            self._hold(typed(self.layout, self._run_id, records))

    def _hold(self, piece: Typed) -> None:
        if piece.deletes:
            self._add_deletes(*piece.deletes)
        if piece.upserts:
            self._typed.append(piece.upserts)
            self.typed_bytes += piece.upserts[0].get_total_buffer_size()

    def _add_deletes(self, keys: pa.Array, offsets: pa.Array, emitted_at: pa.Array) -> None:
        count = len(keys)
        self.deletes += count
        place = _repeated(NO_YEAR, count), pa.nulls(count, pa.int32()), pa.nulls(count, pa.int64())
        self._typed_deletes.append(
            pa.record_batch([keys, offsets, *place, emitted_at], schema=_KEYS)
        )

    def _write(
        self, upserts: list[tuple[pa.RecordBatch, pa.Array]], deletes: list[pa.RecordBatch]
    ) -> None:
        """In few calls, since a thread has to win the interpreter back after each."""
        keys = deletes
        if upserts:
            rows = pa.concat_batches([rows for rows, _ in upserts])
            years = pa.concat_arrays([years for _, years in upserts])
            upserts.clear()
            counts = sorted((e["values"], e["counts"]) for e in years.value_counts().to_pylist())
            if len(counts) > 1:
                rows = rows.take(pc.sort_indices(years))
            keys = [*deletes, self._write_by_year(rows, counts)]
        if keys:
            self._keys_file.write(pa.Table.from_batches(keys))

    def _write_by_year(self, rows: pa.RecordBatch, counts: list[tuple[int, int]]) -> pa.RecordBatch:
        """Returns the rows' entries for the file of keys."""
        batches, years, parts, places, first = [], [], [], [], 0
        for year, count in counts:
            number = self._open_part(year)
            part = self.parts[number]
            batches.append(rows.slice(first, count))
            years.append(_repeated(year, count))
            parts.append(_repeated(number, count))
            places.append(pa.arange(part.rows, part.rows + count))
            part.add(self._batches_written, count, batches[-1].nbytes)
            self._batches_written += 1
            first += count
        self._rows_file.write_table(pa.Table.from_batches(batches))
        place = map(pa.concat_arrays, (years, parts, places))
        columns = [rows["_key"], rows["_offset"], *place, pa.nulls(first, INSTANT)]
        return pa.record_batch(columns, schema=_KEYS)

    def _open_part(self, year: int) -> int:
        if year not in self._open_parts or self.parts[self._open_parts[year]].is_full:
            self._open_parts[year] = len(self.parts)
            self.parts.append(Part(year))
        return self._open_parts[year]


def _repeated(number: int, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(number, pa.int32()), count)
