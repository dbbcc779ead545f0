"""The lake as SQL: a schema for each connection, and a view for each table."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import CONNECTION_NAME, TRACE, quoted, sql_text, table_name
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.store.lake import duck, tables
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.layout import VERSION_COLUMNS, VISIBLE_COLUMNS, Layout, layout_of
from pdpp_pipeline.store.traces import archive

Source = tuple[list[Path], pa.Schema, str]  # The files, their schema, and the select list.


def open_database(home: Home, query: str | None = None) -> duckdb.DuckDBPyConnection:
    """A snapshot. Given a query, only the tables that it could name are opened."""
    database = duck.connect()
    database.execute(f"SET temp_directory = {sql_text(str(home.staging / 'sql'))}")
    try:
        configured = load_connections(home)
    except UsageError:
        configured = {}  # The tables explain themselves.
    names = {*configured, *(path.name for path in home.lake.glob("*/"))}
    text = (query or "").lower()
    named = {name for name in names if name in text}
    lists_tables = not named or any(
        word in text for word in ("show ", "information_schema", "duckdb_")
    )
    for name in sorted(filter(CONNECTION_NAME.fullmatch, names if lists_tables else named)):
        connection = configured.get(name)
        wanted = None if lists_tables else text
        add_schema(
            database, home, name, connection if isinstance(connection, Connection) else None, wanted
        )
    return database


def add_schema(
    database: duckdb.DuckDBPyConnection,
    home: Home,
    name: str,
    connection: Connection | None,
    query: str | None = None,
) -> None:
    database.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(name)}")
    for view, source in _sources(home, name, connection):
        if query is not None and quoted(view)[1:-1].lower() not in query:
            continue
        target = f"CREATE VIEW IF NOT EXISTS {quoted(name)}.{quoted(view)} AS"
        try:
            paths, schema, columns = source()
            rows = duck.parquet(paths) if paths else _empty(database, schema)
            database.execute(f"{target} SELECT {columns} FROM {rows}")
        except (PdppError, duckdb.Error) as error:
            # One damaged table must not hide the others, nor pass for an empty one.
            cause = sql_text(f"{name}.{view} cannot be read: {error} Run `pdpp rebuild {name}`.")
            database.execute(f"{target} SELECT error({cause}) AS damaged WHERE error({cause})")


def select_list(layout: Layout, more: Iterable[str] = ()) -> str:
    as_json = {"_rescued", *(column.name for column in layout.columns if column.kind == "json")}
    names = [*(column.name for column in layout.columns), *VISIBLE_COLUMNS, *more]
    return ", ".join(
        f"{quoted(n)}::JSON AS {quoted(n)}" if n in as_json else quoted(n) for n in names
    )


def _sources(
    home: Home, name: str, connection: Connection | None
) -> Iterator[tuple[str, Callable[[], Source]]]:
    root = tables.Tables(home.lake / name)
    declared = connection.manifest.streams if connection else {}
    streams = {table_name(stream): stream for stream in declared}
    for path in root.live_folders():
        streams.setdefault(path.name, path.name)

    def stream_source(folder: str, side: tables.Side | None) -> Callable[[], Source]:
        def source() -> Source:
            live = Table(root.root / folder)
            layout = live.layout
            if layout is None and streams[folder] not in declared:
                raise PdppError("its Delta log is gone.")
            layout = layout or layout_of(declared[streams[folder]])
            paths = live.paths if side is None else Table(root.root / f"_{side}" / folder).paths
            return paths, *{
                None: (layout.schema, select_list(layout)),
                "versions": (layout.versions_schema, select_list(layout, VERSION_COLUMNS)),
                "tombstones": (tables.TOMBSTONES_SCHEMA, "*"),
                "missing": (tables.MISSING_SCHEMA, "*"),
            }[side]

        return source

    archives = home.traces / "archive" / name
    readable = "*, try(decode(bytes)) AS text"
    yield TRACE, lambda: (sorted(archives.glob("*.parquet")), archive.SCHEMA, readable)
    yield tables.REJECTED, lambda: (root.rejected().paths, tables.REJECTED_SCHEMA, "*")
    # The safe names first: where two names meet, the one that was made first stands.
    aliases = [(stream, folder) for folder, stream in streams.items() if stream != folder]
    for view, folder in (*((folder, folder) for folder in streams), *aliases):
        yield view, stream_source(folder, None)
        for side in tables.SIDES:
            yield f"{view}__{side}", stream_source(folder, side)


def _empty(database: duckdb.DuckDBPyConnection, schema: pa.Schema) -> str:
    types = database.from_arrow(schema.empty_table()).types
    columns = (
        f"NULL::{kind} AS {quoted(name)}" for name, kind in zip(schema.names, types, strict=True)
    )
    return f"(SELECT {', '.join(columns)} WHERE false)"
