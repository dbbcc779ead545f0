"""One connection's conversation streams, and reading a few of their rows from a large lake."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import duckdb

from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.joins.conversations import MESSAGE
from pdpp_pipeline.joins.events import EVENT
from pdpp_pipeline.joins.meanings import SQL_TYPES, Expressions, Meaning
from pdpp_pipeline.joins.sources import Source
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.layout import Layout
from pdpp_pipeline.store.stored_stream import StoredStream

Row = dict[str, Any]


@dataclass(frozen=True)
class _Opened(StoredStream):
    """Opened once, so that all the queries of a read see one version of the table."""

    years: Collection[int] | None = None  # Only their files, and those of rows with no time.

    @cached_property
    def _opened(self) -> tuple[Table, Layout]:
        live, layout = super().open()
        if self.years is not None:
            live = copy(live)
            live.files = [file for file in live.files if not file.year or file.year in self.years]
        return live, layout

    def open(self) -> tuple[Table, Layout]:
        return self._opened


class Conversations:
    def __init__(self, joined: Joined, name: str, database: duckdb.DuckDBPyConnection) -> None:
        self.joined, self.database = joined, database
        self.connection = joined.connections[name]
        self._sources = [s for s in joined.sources if s.stream.connection.name == name]

    def of(self, meaning: Meaning) -> list[Source]:
        return [source for source in self._sources if source.meaning == meaning]

    @cached_property
    def messages(self) -> list[Source]:
        """Also the streams that declare no `message`, if their events share threads."""
        events = {source.stream.name: source for source in self.of(EVENT)}
        own = {source.stream.name: source.declared for source in self.of(MESSAGE)}
        for name, event in events.items():
            primary_key = self.connection.manifest.streams[name].primary_key
            if (thread := event.declared.get("thread")) and (thread,) != primary_key:
                own.setdefault(name, {})
        return [
            self._message(name, events[name].declared if name in events else {}, declared)
            for name, declared in own.items()
        ]

    def _message(self, stream: str, event: Row, own: Row) -> Source:
        expressions, declared = Expressions(self.connection, stream), event | own
        roles = {
            role: expressions.of(declared[role], kind)
            if role in declared
            else f"NULL::{SQL_TYPES[kind]}"
            for role, kind in MESSAGE.roles.items()
        }
        is_event, condition = (
            expressions.of(each["where"], "boolean") if "where" in each else "true"
            for each in (event, own)
        )
        return Source(
            StoredStream(self.connection, stream),
            MESSAGE,
            roles | {"is_event": is_event},
            condition,
            tuple(expressions.lookups),
            declared,
        )


def in_years(source: Source, role: str, years: Collection[int] | None) -> Source:
    """Leaves out other years' files, if the role is the time by which the stream is filed."""
    stream, declared = source.stream, source.declared.get(role)
    first = declared[0] if isinstance(declared, list) else declared
    is_filed_by_it = stream.declared and first and first == stream.declared.consent_time_field
    return replace(
        source, stream=_Opened(stream.connection, stream.name, years if is_filed_by_it else None)
    )


def select(
    database: duckdb.DuckDBPyConnection, source: Source, columns: str, where: str, **values: Any
) -> list[Row]:
    """`columns` and `where` can name the roles, `key`, `run_id` and `position`."""
    query = f"""
        SELECT {columns} FROM (
            SELECT source._key AS key, source._run_id AS run_id, source._offset AS position,
                {source.columns}
            {source.tables(database)} WHERE {source.condition}
        ) WHERE {where}"""
    return list(database.sql(query, params=values).to_arrow_table().to_pylist())


def rows_with(
    database: duckdb.DuckDBPyConnection, source: Source, role: str, values: Iterable[str]
) -> list[Row]:
    """Whole rows. First their places alone, so that no text is read for any other row."""
    if not (wanted := list(values)):
        return []
    where = f"{quoted(role)} IN (SELECT unnest($wanted))"
    places = select(database, source, "position", where, wanted=wanted)
    positions = [row["position"] for row in places]
    return rows_at(database, source, positions, where, wanted=wanted) if positions else []


def rows_at(
    database: duckdb.DuckDBPyConnection,
    source: Source,
    positions: list[int],
    where: str,
    **values: Any,
) -> list[Row]:
    """A file is in the order of its trace, so a position leads to one row group."""
    near = f"position IN ({', '.join(map(str, positions))})"
    return select(database, source, "*", f"{near} AND {where} ORDER BY run_id, position", **values)
