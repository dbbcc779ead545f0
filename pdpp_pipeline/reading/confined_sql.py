"""SQL from an agent. DuckDB gets no file system at all: Arrow reads the live rows for it."""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.dataset

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import quoted, table_name
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.encoding import to_json
from pdpp_pipeline.reading.output import json_rows
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.views import joined_tables_in, select_list, with_table_names
from pdpp_pipeline.store.lake import duck

MOST_ROWS, MOST_CHARACTERS, MOST_SECONDS = 1000, 200_000, 30.0
# Some of the others have effects, even in a SELECT.
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_CONFINEMENT = """
    SET temp_directory = '';
    SET memory_limit = '1GB';
    SET allow_persistent_secrets = false;
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""


def confined_database(
    streams: Iterable[StoredStream], joined: Joined | None = None, tables: Iterable[str] = ()
) -> duckdb.DuckDBPyConnection:
    database, numbers = duck.connect(), count()

    def scan(paths: list[Path], schema: pyarrow.Schema | None = None) -> str:
        name = f"_rows_{next(numbers)}"
        database.register(name, pyarrow.dataset.dataset(list(map(str, paths)), schema, "parquet"))
        return name

    for stream in streams:
        live, layout = stream.open()
        schema = quoted(stream.connection.name)
        database.execute(f"""
            CREATE SCHEMA IF NOT EXISTS {schema};
            CREATE VIEW {schema}.{quoted(table_name(stream.name))} AS
            SELECT {select_list(layout)} FROM {scan(live.paths, layout.schema)}""")
    if joined:
        joined.add_views(database, tables, scan)
    database.execute(_CONFINEMENT)
    return database


def run_select(
    streams: Iterable[StoredStream],
    query: str,
    seconds: float = MOST_SECONDS,
    joined: Joined | None = None,
) -> dict[str, Any]:
    streams = list(streams)
    query = with_table_names(query, {s.connection.name: s.connection for s in streams}.values())
    across, text = joined_tables_in(query) if joined else [], query.lower()
    named = [s for s in streams if s.connection.name in text and table_name(s.name) in text]
    with (
        confined_database(named or ([] if across else streams), joined, across) as database,
        _interrupting(database, seconds) as is_late,
    ):
        try:
            query = _without_semicolons(query)
            _require_plain_select(database, query)
            return _first_rows(database.sql(query).limit(MOST_ROWS + 1))
        except duckdb.Error as error:
            if is_late.is_set():
                raise UsageError(f"The query was stopped after {seconds:g} s. Narrow it.") from None
            raise UsageError(str(error)) from None


@contextmanager
def _interrupting(database: duckdb.DuckDBPyConnection, seconds: float) -> Iterator[threading.Event]:
    """Again and again once the time is up, since DuckDB forgets an interrupt between statements."""
    ended, is_late = threading.Event(), threading.Event()

    def interrupt() -> None:
        while not ended.wait(0.05 if is_late.is_set() else seconds):
            is_late.set()
            database.interrupt()

    (watcher := threading.Thread(target=interrupt)).start()
    try:
        yield is_late
    finally:
        ended.set()
        watcher.join()


def _require_plain_select(database: duckdb.DuckDBPyConnection, query: str) -> None:
    """DuckDB serializes nothing but SELECTs, and runs nothing to do so."""
    ((serialized,),) = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    tree = json.loads(serialized)
    if tree.get("error_type") == "parser":
        raise UsageError(f"Parser Error: {tree['error_message']}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise UsageError("Only one SELECT statement is allowed: the data is read-only.")
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "")
            if name.lower() not in _TABLE_FUNCTIONS:
                raise UsageError(
                    f"The table function {name} is not allowed. Select from NAME.STREAM, or from"
                    f" {', '.join(_TABLE_FUNCTIONS)}."
                )


def _without_semicolons(query: str) -> str:
    """It becomes a subquery, so that a limit can stop it: DuckDB holds a whole result."""
    text = query.encode(errors="replace")
    for start, kind in reversed(duckdb.tokenize(text.decode())):
        if kind != duckdb.token_type.comment and text[start : start + 1] != b";":
            break
        text = text[:start]
    return text.decode()


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def _first_rows(relation: duckdb.DuckDBPyRelation) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    size = 0
    for row in json_rows(relation):
        size += len(to_json(row))
        if len(rows) == MOST_ROWS or size > MOST_CHARACTERS:
            return {"data": rows, "truncated": True}
        rows.append(row)
    return {"data": rows, "truncated": False}
