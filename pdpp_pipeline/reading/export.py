"""A connection as plain files that need nothing of ours."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyRelation

from pdpp_pipeline import __version__
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.settings.connection import Connection, load_connection
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.reading import output
from pdpp_pipeline.reading.catalog import StreamInfo, list_streams
from pdpp_pipeline.reading.encoding import to_json
from pdpp_pipeline.reading.scope import streams_of
from pdpp_pipeline.reading.snapshot import scanning
from pdpp_pipeline.reading.views import select_list
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.inventory import manifest_of, remove
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.layout import VERSION_COLUMNS
from pdpp_pipeline.store.lake.tables import REJECTED, REJECTED_SCHEMA, TOMBSTONES_SCHEMA
from pdpp_pipeline.store.traces.store import traces_of

EXPORT_VERSION = 1
Format = Literal["parquet", "jsonl", "csv"]
_Part = tuple[str, Table, pa.Schema, str]  # A file's stem, its table and schema, and the columns.


class Export(msgspec.Struct, kw_only=True):
    version: int = EXPORT_VERSION
    release: str = __version__
    connection: str
    exported_at: str
    format: Format
    streams: list[StreamInfo]
    files: dict[str, int] = {}  # The rows of each.
    blobs: int = 0
    damaged_blobs: list[str] = []  # Gone from the home, or no longer the bytes that were stored.


def exportable(home: Home, name: str) -> Connection:
    """The data is the owner's even once its connector is gone: the last run has the manifest."""
    try:
        return load_connection(home, name)
    except UsageError:
        settings = read_config(home).connections.get(name)
        if not isinstance(settings, ConnectionSettings):
            raise
        return Connection(home, name, settings, manifest_of(home, name), [], home.root)


def export(
    connection: Connection,
    folder: Path,
    form: Format = "parquet",
    with_history: bool = False,
    guard_formulas: bool = True,
) -> Export:
    """export.json comes last, so a folder without it is not a whole export."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Name a new one.")
    with committing(connection.home, connection.name):  # All tables as of one run.
        parts, streams = list(_parts(connection, with_history)), list_streams(connection)
    now = format_instant(system_clock())
    report = Export(connection=connection.name, exported_at=now, format=form, streams=streams)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        for stem, table, schema, columns in parts:
            path = folder / f"{stem}.{form}"
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)
            _write(table, schema, columns, path, form, guard_formulas)
            report.files[f"{stem}.{form}"] = table.rows
        _copy_manifests(connection, folder)
        _copy_blobs(connection, folder / "blobs", report)
        write_file(folder / "export.json", msgspec.json.format(msgspec.json.encode(report)))
    except BaseException:
        remove(folder.iterdir())
        raise
    return report


def _parts(connection: Connection, with_history: bool) -> Iterator[_Part]:
    streams = streams_of(connection)
    history: list[_Part] = []
    for stream in streams:
        (live, layout), stem = stream.open(), table_name(stream.name)
        yield stem, live, layout.schema, select_list(layout)
        if with_history:
            versions = stream.tables.side(stream.name, "versions")
            tombstones = stream.tables.side(stream.name, "tombstones")
            columns = select_list(layout, VERSION_COLUMNS)
            history.append((f"{stem}__versions", versions, layout.versions_schema, columns))
            history.append((f"{stem}__tombstones", tombstones, TOMBSTONES_SCHEMA, "*"))
    if with_history:
        history.append((REJECTED, streams[0].tables.rejected(), REJECTED_SCHEMA, "*"))
    yield from ((f"history/{s}", t, schema, c) for s, t, schema, c in history if t.rows)


def _write(
    table: Table, schema: pa.Schema, columns: str, path: Path, form: Format, guard_formulas: bool
) -> None:
    with scanning(table.path) as database, path.open("wb") as file:

        def shown(rows: pa.Table) -> DuckDBPyRelation:
            database.register("chunk", rows)
            return database.sql(f"SELECT {columns} FROM chunk")

        # A row group at a time, since DuckDB holds a whole result in memory.
        chunks = (shown(rows) for stored in table.files for rows in table.chunks(stored))
        if form == "parquet":
            shape = shown(schema.empty_table()).to_arrow_table().schema
            with pq.ParquetWriter(file, shape, compression="zstd") as writer:
                for chunk in chunks:
                    writer.write_table(chunk.to_arrow_table())
        elif form == "csv":
            file.writelines(output.csv_pieces(shown(schema.empty_table()), guard_formulas))
            for chunk in chunks:
                file.writelines(islice(output.csv_pieces(chunk, guard_formulas), 1, None))
        else:
            for chunk in chunks:
                file.writelines(f"{to_json(row)}\n".encode() for row in output.json_rows(chunk))


def _copy_manifests(connection: Connection, folder: Path) -> None:
    """Each earlier one is named for the first run that it applied to."""
    seen = [connection.manifest.document]
    write_file(folder / "manifest.json", json.dumps(seen[0], indent=2).encode())
    for trace in traces_of(connection.home, connection.name):
        path = trace.beside("manifest.json")
        if path.exists() and (document := json.loads(path.read_bytes())) not in seen:
            seen.append(document)
            earlier = folder / "earlier-manifests" / f"{trace.run_id}.json"
            write_file(earlier, json.dumps(document, indent=2).encode())


def _copy_blobs(connection: Connection, folder: Path, report: Export) -> None:
    store = BlobStore(connection.home, connection.name)
    for sha256, uses in store.uses():
        if not _is_intact(store.path(sha256), sha256):
            report.damaged_blobs.append(sha256)
            continue
        folder.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(store.path(sha256), folder / sha256)
        with (folder / "index.jsonl").open("a") as index:
            for stream, key in uses:
                index.write(json.dumps({"sha256": sha256, "stream": stream, "key": key}) + "\n")
        report.blobs += 1


def _is_intact(path: Path, sha256: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
