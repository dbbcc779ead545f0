"""The joined tables of some connections: brought up to date, and shown as views."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path

import duckdb

from pdpp_pipeline import __version__
from pdpp_pipeline.errors import PdppError, UsageError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins import timeline
from pdpp_pipeline.joins.cache import Cache, Check, Contents, Folder, digest, write_table
from pdpp_pipeline.joins.decisions import Decision, decisions_of
from pdpp_pipeline.joins.events import EVENT, Events, Scan, events_of
from pdpp_pipeline.joins.gaps import OpenGap, gaps_of
from pdpp_pipeline.joins.meanings import Meaning
from pdpp_pipeline.joins.memo import Memo
from pdpp_pipeline.joins.model import Inputs, Join, leaving_out_damage
from pdpp_pipeline.joins.registry import JOINS, MEANINGS
from pdpp_pipeline.joins.sources import Source, sources_of
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.stored_stream import StoredStream

SCHEMA = "_joined"  # On the search path. No connection's name starts with an underscore.
JOIN_OF = {table: join for join in JOINS for table in join.tables if not table.startswith("_")}
DESCRIPTIONS = timeline.DESCRIPTIONS | {t: join.descriptions[t] for t, join in JOIN_OF.items()}
_GAPS_SHOWN = 5


class Joined:
    """One read's view of the home. Make a new one to see later syncs."""

    def __init__(self, home: Home, names: Iterable[str] | None = None) -> None:
        """With `names`, nothing of any other connection is used, or shown."""
        self.home = home
        self._names = None if names is None else sorted(names)
        self.connections: dict[str, Connection] = {}
        self.sources: list[Source] = []
        self._problems: list[str] = []
        self._built: dict[str, Folder] = {}
        self._unreadable: UsageError | None = None
        try:
            loaded = {} if self._names == [] else load_connections(home, self._names or ())
        except UsageError as error:  # The streams can be read without pdpp.toml, but not joined.
            loaded, self._unreadable = {}, error
        for name, connection in sorted(loaded.items()):
            if isinstance(connection, UsageError):  # Its words may name other connections.
                self._problems.append(
                    f"{name} cannot be loaded, and is left out. `pdpp streams {name}` says why."
                )
                continue
            self.connections[name] = connection
            for source in sources_of(connection, MEANINGS):
                if isinstance(source, Source):
                    self.sources.append(source)
                else:
                    self._problems.append(f"{source} Until then it is left out.")
        self.unusable = list(self._problems)  # Known before any table is read.

    @property
    def problems(self) -> list[str]:
        """What is left out of the tables that have been read, and why."""
        return list(dict.fromkeys(self._problems))

    @contextmanager
    def open(self, *tables: str) -> Iterator[duckdb.DuckDBPyConnection]:
        with duck.connect() as database:
            self.add_views(database, tables)
            yield database

    def add_views(
        self, database: duckdb.DuckDBPyConnection, tables: Iterable[str], scan: Scan = duck.parquet
    ) -> None:
        if self._unreadable:
            raise self._unreadable
        use_joined_schema(database)
        for table in tables:
            query = self._select(table, scan)
            database.execute(f"CREATE VIEW IF NOT EXISTS {SCHEMA}.{quoted(table)} AS {query}")

    def streams_behind(self, tables: Iterable[str]) -> list[StoredStream]:
        """At any depth."""
        return self._streams([m for t in tables for join in joins_behind(t) for m in join.meanings])

    def streams_read_by(self, table: str) -> list[StoredStream]:
        return self.streams_behind([table]) if table in JOIN_OF else self._streams([EVENT])

    def _streams(self, meanings: list[Meaning]) -> list[StoredStream]:
        streams = [s for each in self.sources if each.meaning in meanings for s in each.streams]
        return list({str(stream): stream for stream in streams}.values())

    def gaps(
        self, tables: Iterable[str], since: datetime | None = None, until: datetime | None = None
    ) -> list[OpenGap]:
        return gaps_of(self.streams_behind(tables), since, until)

    def notes(
        self, tables: Iterable[str], since: datetime | None = None, until: datetime | None = None
    ) -> list[str]:
        """What an answer from these tables lacks, in sentences. Call it after reading them."""
        gaps = self.gaps(tables, since, until)
        notes, shown = self.problems, Counter[str]()
        for name, sentence in dict.fromkeys((gap.connection, str(gap)) for gap in gaps):
            shown[name] += 1
            if shown[name] <= _GAPS_SHOWN:
                notes.append(sentence)
        for name, count in shown.items():
            more = counted(count - _GAPS_SHOWN, "more gap")
            notes += [f"{name} has {more}: see `pdpp gaps {name}`."] * (count > _GAPS_SHOWN)
        return notes

    def checks(self, join: Join) -> list[Check]:
        return self.folder(join).contents.checks

    def stamp(self, join: Join) -> str:
        """Changes whenever the join's tables may. It opens no table."""
        sources = [source.stamp() for source in self.sources if source.meaning in join.meanings]
        return digest(__version__, join.version, sources, self._decisions(join))

    def folder(self, join: Join) -> Folder:
        """The join's files, brought up to date."""
        if join.name not in self._built:
            scope = "all" if self._names is None else digest(self._names)
            cache = Cache(self.home, "tables", scope, join.name)
            with storage_errors(self.home.writable / "joined"):
                folder = cache.get(self.stamp(join), lambda path: self._build(join, cache, path))
            self._built[join.name] = folder
            self._problems += folder.contents.problems + folder.contents.notes
        return self._built[join.name]

    @cached_property
    def events(self) -> list[Events]:
        found = []
        for source in self.sources:
            if source.meaning == EVENT:
                with leaving_out_damage(source, self._problems):
                    found.append(events_of(source))
        return found

    def _select(self, table: str, scan: Scan) -> str:
        def stored(name: str) -> str:
            return scan([self.folder(JOIN_OF[name]).file(name)])

        if table in JOIN_OF:
            return f"FROM {stored(table)}"
        events = [each.select(scan) for each in self.events]
        zones = {name: each.settings.timezone for name, each in self.connections.items()}
        payments = stored("payments") if table == "timeline" else None
        return timeline.select(table, events, stored("identities"), payments, zones)

    def _decisions(self, join: Join) -> list[Decision]:
        found: list[Decision] = []
        for name in self.connections:
            try:
                found += decisions_of(self.home, name, join.name)
            except PdppError as error:
                self._problems.append(f"Your corrections for {name} are left out. {error}")
        return sorted(dict.fromkeys(found), key=lambda decision: decision.at)

    def _build(self, join: Join, cache: Cache, path: Path) -> Contents:
        sources = [source for source in self.sources if source.meaning in join.meanings]
        with duck.scratch(cache.spill_folder) as database:
            # A second thread would halve each one's memory, and spend its gain on spilling.
            database.execute("SET threads = 1")
            decisions = self._decisions(join)
            memo = Memo((__version__, join.version), cache.latest(), path)
            inputs = Inputs(self.home, database, self.connections, sources, decisions, memo)
            built = join.build(inputs)
        for name, schema in join.tables.items():
            rows = built.tables[name].select(schema.names).cast(schema)
            write_table(rows, path / f"{name}.parquet")
        return Contents(built.checks, inputs.problems, built.notes)


def use_joined_schema(database: duckdb.DuckDBPyConnection) -> None:
    """Behind `main`, so that a program may still make a table of its own with such a name."""
    database.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}; SET search_path = 'main,{SCHEMA}'")


def joins_behind(table: str) -> list[Join]:
    names = timeline.READS.get(table, (table,))
    return [JOIN_OF[name] for name in names if name in JOIN_OF]
