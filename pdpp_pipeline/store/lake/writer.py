"""Rows into Parquet files of bounded size."""

import secrets
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pdpp_pipeline.home.durable import sync_path
from pdpp_pipeline.store.lake.chunks import CHUNK_BYTES, FILE_BYTES, FILE_ROWS, PAGE_BYTES
from pdpp_pipeline.store.lake.delta import DataFile, year_folder

_NEVER_REPEATS = ("_key", "_offset")


class BufferedParquet:
    """Given a path, pyarrow would make a system call for each header of each page."""

    def __init__(self, path: Path, schema: pa.Schema, **options: Any) -> None:
        self._file = buffered_file(path)
        self._writer = pq.ParquetWriter(self._file, schema, **options)

    def write(self, rows: pa.Table) -> None:
        self._writer.write_table(rows)

    def close(self) -> None:
        self._writer.close()
        self._file.close()


def buffered_file(path: Path) -> pa.NativeFile:
    return pa.output_stream(path, compression=None, buffer_size=2**16)


class FileWriter:
    """Writes under `folder`, with the paths that the files will have in their table."""

    def __init__(self, folder: Path, schema: pa.Schema, year: int | None = None) -> None:
        self._folder, self._schema, self._year = folder, schema, year
        self._files: list[DataFile] = []
        self._writer: BufferedParquet | None = None
        self._path = ""
        self._held: list[pa.Table] = []
        self._held_bytes = self._rows = self._bytes = 0

    def write(self, rows: pa.Table) -> None:
        if rows.num_rows:
            self._held.append(rows if rows.schema == self._schema else rows.cast(self._schema))
            self._held_bytes += rows.nbytes
        if self._held_bytes >= CHUNK_BYTES // 2:
            self._write_held()

    def close(self) -> list[DataFile]:
        self._write_held()
        self._close_file()
        return self._files

    def _write_held(self) -> None:
        if not self._held:
            return
        rows = pa.concat_tables(self._held)
        self._writer = self._writer or self._open_file(rows)
        self._writer.write(rows)
        self._rows += rows.num_rows
        self._bytes += self._held_bytes
        self._held, self._held_bytes = [], 0
        if self._bytes >= FILE_BYTES or self._rows >= FILE_ROWS:
            self._close_file()

    def _open_file(self, first: pa.Table) -> BufferedParquet:
        name = f"part-{secrets.token_hex(12)}.zstd.parquet"
        self._path = name if self._year is None else f"{year_folder(self._year)}/{name}"
        path = self._folder / self._path
        path.parent.mkdir(parents=True, exist_ok=True)
        repetitive = _repetitive_columns(first)
        texts = [f.name for f in self._schema if f.type == pa.string() and f.name not in repetitive]
        return BufferedParquet(
            path,
            self._schema,
            compression="zstd",
            compression_level=2,  # A third quicker than 3, for files that are 1% larger.
            use_dictionary=repetitive,
            # Text packs better, and sooner, with no lengths between its values.
            column_encoding=dict.fromkeys(texts, "DELTA_LENGTH_BYTE_ARRAY")
            | {"_offset": "DELTA_BINARY_PACKED"},
            data_page_size=PAGE_BYTES,
            write_page_checksum=True,
        )

    def _close_file(self) -> None:
        if self._writer is not None:
            self._writer.close()
            path = self._folder / self._path
            sync_path(path)
            self._files.append(DataFile(self._path, self._rows, path.stat().st_size, self._year))
            self._writer, self._rows, self._bytes = None, 0, 0


def _repetitive_columns(rows: pa.Table) -> list[str]:
    """Building a dictionary for values that never repeat only costs time."""
    sample = rows.slice(0, 512)
    return [
        field.name
        for field in rows.schema
        if field.name not in _NEVER_REPEATS
        and not pa.types.is_list(field.type)
        and len(sample[field.name].unique()) <= sample.num_rows // 2
    ]
