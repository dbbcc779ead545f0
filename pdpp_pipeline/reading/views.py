"""The home as SQL: a schema for each connection, the joined tables, and the owner's views."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow as pa

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import CONNECTION_NAME, TRACE, quoted, sql_text, table_name
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.joins.tables import DESCRIPTIONS, SCHEMA, Joined, use_joined_schema
from pdpp_pipeline.reading.own_views import OwnView, create, own_views
from pdpp_pipeline.store.lake import duck, tables
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.layout import VERSION_COLUMNS, VISIBLE_COLUMNS, Layout, layout_of
from pdpp_pipeline.store.traces import archive

Source = tuple[list[Path], pa.Schema, str]  # The files, their schema, and the select list.
_LISTS_TABLES = re.compile(r"\bshow\s|information_schema|duckdb_|pg_catalog", re.IGNORECASE)
_STRINGS_AND_COMMENTS = re.compile(r"""("[^"]*")|'[^']*'|--[^\n]*|/\*.*?\*/""", re.DOTALL)


def open_database(
    home: Home, query: str | None = None, joined: Joined | None = None
) -> duckdb.DuckDBPyConnection:
    """A snapshot. Given a query, only the tables that it could name are opened."""
    database = duck.connect()
    database.execute(f"SET temp_directory = {sql_text(str(home.writable / 'staging' / 'sql'))}")
    try:
        configured = load_connections(home)
    except UsageError:
        configured = {}  # The tables explain themselves.
    names = {*configured, *(path.name for path in home.lake.glob("*/"))}
    opens_all = query is None or bool(_LISTS_TABLES.search(query))
    own, text = (own_views(home), "") if opens_all else _with_own_views(home, query or "")
    across = list(DESCRIPTIONS) if opens_all else joined_tables_in(text)
    named = {name for name in names if name in text}
    opens_all = opens_all or not (named or across or own)
    for name in sorted(filter(CONNECTION_NAME.fullmatch, names if opens_all else named)):
        connection = configured.get(name)
        wanted = None if opens_all else text
        add_schema(
            database, home, name, connection if isinstance(connection, Connection) else None, wanted
        )
    for table in across:
        try:
            joined = joined or Joined(home)
            joined.add_views(database, [table])
        except (PdppError, OSError, duckdb.Error) as error:
            if not opens_all and isinstance(error, PdppError | OSError):
                database.close()
                raise
            use_joined_schema(database)
            _add_failing_view(database, f"{SCHEMA}.{table}", f"{table} cannot be made: {error}")
    for view, cause in create(database, own).items():
        advice = "Replace it with CREATE OR REPLACE VIEW, or remove it with DROP VIEW."
        _add_failing_view(database, quoted(view.name), f"{view.path} fails: {cause} {advice}")
    return database


def joined_tables_in(query: str) -> list[str]:
    """A word in a string or a comment names no table, and must not start a build."""
    query = _STRINGS_AND_COMMENTS.sub(r"\1 ", query).lower().replace(f"{SCHEMA}.", " ")
    return [table for table in DESCRIPTIONS if _names(query, table)]


def joined_tables_behind(home: Home, query: str) -> list[str]:
    """Also through the owner's views."""
    return joined_tables_in(_with_own_views(home, query)[1])


def with_table_names(query: str, connections: Iterable[Connection]) -> str:
    """DuckDB ignores case even in quotes, and would take NAME."Items" for NAME.items."""
    safe = {
        (connection.name, quoted(stream + side)): table_name(stream) + side
        for connection in connections
        for stream in connection.manifest.streams
        if table_name(stream) != stream
        for side in ("", *(f"__{side}" for side in tables.SIDES))
    }
    text = query.encode(errors="replace")
    starts = [start for start, _ in duckdb.tokenize(text.decode())] if safe else []
    tokens = [text[a:b].decode() for a, b in pairwise([0, *starts, len(text)])]
    for index in range(2, len(tokens)):
        schema, dot, name = (token.strip() for token in tokens[index - 2 : index + 1])
        if dot == "." and (table := safe.get((schema.strip('"').lower(), name))):
            tokens[index] = tokens[index].replace(name, quoted(table))
    return "".join(tokens) if safe else query


def _names(query: str, table: str) -> bool:
    """With no schema in front. `query` is in lower case."""
    return bool(re.search(rf'(?<![\w.])(?<!\."){re.escape(table)}(?!\w)', query))


def _with_own_views(home: Home, query: str) -> tuple[list[OwnView], str]:
    """Those that the query reads, at any depth; and all their SQL with it, in lower case."""
    text, found, rest = query.lower(), [], own_views(home)
    while named := [view for view in rest if quoted(view.name)[1:-1].lower() in text]:
        found += named
        rest = [view for view in rest if view not in named]
        text += "".join(f"\n{view.sql.lower()}" for view in named)
    return found, text


def _add_failing_view(database: duckdb.DuckDBPyConnection, name: str, cause: str) -> None:
    """One table that cannot be read must not hide the others, nor pass for an empty one."""
    error = f"error({sql_text(cause)})"
    database.execute(f"CREATE VIEW IF NOT EXISTS {name} AS SELECT {error} AS damaged WHERE {error}")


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
        target = f"{quoted(name)}.{quoted(view)}"
        try:
            paths, schema, columns = source()
            rows = duck.parquet(paths) if paths else _empty(database, schema)
            database.execute(f"CREATE VIEW IF NOT EXISTS {target} AS SELECT {columns} FROM {rows}")
        except (PdppError, duckdb.Error) as error:
            cause = f"{name}.{view} cannot be read: {error} Run `pdpp rebuild {name}`."
            _add_failing_view(database, target, cause)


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
