"""Reading a home from Python."""

import dataclasses
import os
import warnings
from collections.abc import Iterable
from datetime import date

import duckdb

from pdpp_pipeline.api.homes import open_home, several
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.joins.gaps import OpenGap, gaps_of
from pdpp_pipeline.joins.tables import DESCRIPTIONS, Joined
from pdpp_pipeline.reading.catalog import Field, Schema, StreamInfo, list_streams, schema_of
from pdpp_pipeline.reading.encoding import parsed
from pdpp_pipeline.reading.pages import Change, Changes, Page, read_changes, read_records
from pdpp_pipeline.reading.scope import Scope
from pdpp_pipeline.reading.search import Coverage, Hit, Hits, Mode, Narrowing, search
from pdpp_pipeline.reading.spending import Spending, read_spending
from pdpp_pipeline.reading.timeline import Event, Timeline, owners_zone, read_timeline, span_of
from pdpp_pipeline.reading.tokens import Expired
from pdpp_pipeline.reading.views import open_database

__all__ = [
    "Change",
    "Changes",
    "Coverage",
    "Event",
    "Expired",
    "Field",
    "Hit",
    "Hits",
    "OpenGap",
    "Page",
    "Reader",
    "Schema",
    "Spending",
    "StreamInfo",
    "Timeline",
]


class Reader:
    """It holds nothing open. Each call sees what has landed by then."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        """The default is PDPP_HOME, or else ./.pdpp-data."""
        self._home = open_home(home)

    @property
    def _scope(self) -> Scope:
        self._home.backend.refresh()
        return Scope(self._home)

    def streams(self, connection: str | None = None) -> list[StreamInfo]:
        """Of one connection, or of all."""
        scope = self._scope
        connections = scope.connections() if connection is None else [scope.connection(connection)]
        return [info for each in connections for info in list_streams(each)]

    def schema(self, stream: str) -> Schema:
        """`stream` is NAME.STREAM, here and below."""
        return schema_of(self._scope.stream(stream))

    def records(
        self,
        stream: str,
        *,
        filters: Iterable[str] = (),
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page:
        """Each later page shows the stream as it was at the first."""
        page = read_records(self._scope.stream(stream), several(filters), limit, cursor)
        return dataclasses.replace(page, data=list(map(parsed, page.data)))

    def changes(self, stream: str, *, since: str | None = None, limit: int = 100) -> Changes:
        """`since` is an earlier result's `next_token`."""
        changes = read_changes(self._scope.stream(stream), since, limit)
        data = [dataclasses.replace(c, record=c.record and parsed(c.record)) for c in changes.data]
        return dataclasses.replace(changes, data=data)

    def search(
        self,
        text: str,
        *,
        within: Iterable[str] = (),
        limit: int = 20,
        mode: Mode = "words",
        person: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        has_attachment: bool = False,
    ) -> Hits:
        """A list, the best first. `within` holds names of connections or streams."""
        narrowing = Narrowing(
            person=person, since=since, until=until, has_attachment=has_attachment
        )
        hits = search(
            self._scope, text, mode=mode, within=several(within), narrowing=narrowing, limit=limit
        )
        if hits.coverage and hits.coverage.model is None:
            warnings.warn(str(hits.coverage), stacklevel=2)
        return hits

    def timeline(
        self,
        first: str | date | None = None,
        last: str | date | None = None,
        *,
        person: str | None = None,
        limit: int = 500,
    ) -> Timeline:
        """The latest events of a day, month or year, or from one to another, as `pdpp timeline`."""
        joined = Joined(self._scope.home)
        zone = owners_zone(joined)
        return read_timeline(joined, span_of(first, last or first, zone), zone, person, limit=limit)

    def spending(
        self,
        first: str | date | None = None,
        last: str | date | None = None,
        *,
        by: str = "month",
    ) -> Spending:
        """By month, year, merchant, category or account, as `pdpp spending`."""
        joined = Joined(self._scope.home)
        return read_spending(joined, span_of(first, last or first, owners_zone(joined)), by)

    def gaps(
        self, table: str, first: str | date | None = None, last: str | date | None = None
    ) -> list[OpenGap]:
        """What a joined table, or NAME.STREAM, lacks in the period, or at any time."""
        joined = Joined(self._scope.home)
        span = span_of(first, last or first, owners_zone(joined))
        if "." in table:
            return gaps_of([self._scope.stream(table)], *span)
        if table not in DESCRIPTIONS:
            raise UsageError(f"There is no table {table!r}. {suggestion(table, DESCRIPTIONS)}")
        return joined.gaps([table], *span)

    def duckdb(self) -> duckdb.DuckDBPyConnection:
        """A new connection in memory, with the views of `pdpp sql`. The caller closes it."""
        joined = Joined(self._scope.home)
        database = open_database(joined.home, joined=joined)
        for problem in joined.problems:
            warnings.warn(f"In the joined tables: {problem}", stacklevel=2)
        return database
