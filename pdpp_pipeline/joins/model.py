"""What a join is: some meanings in, some tables out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.joins.cache import Check
from pdpp_pipeline.joins.decisions import Decision
from pdpp_pipeline.joins.meanings import SQL_TYPES, Meaning
from pdpp_pipeline.joins.memo import Memo
from pdpp_pipeline.joins.sources import Source
from pdpp_pipeline.store.journal import key_digest

__all__ = ["Built", "Check", "Inputs", "Join", "leaving_out_damage"]


@dataclass(frozen=True)
class Inputs:
    home: Home
    database: duckdb.DuckDBPyConnection  # An empty one, for this build alone.
    connections: Mapping[str, Connection]
    sources: list[Source]
    decisions: list[Decision]  # The oldest first.
    memo: Memo
    problems: list[str] = field(default_factory=list)

    def rows(self, meaning: Meaning) -> pa.Table:
        """`connection`, `stream`, `key`, `collected` and each role, from all its streams."""
        types = dict.fromkeys(("connection", "stream", "key", "collected"), "VARCHAR")
        types |= {role: SQL_TYPES[kind] for role, kind in meaning.roles.items()}
        nulls = ", ".join(f"NULL::{kind} AS {quoted(name)}" for name, kind in types.items())
        tables = [self.database.sql(f"SELECT {nulls} LIMIT 0").to_arrow_table()]
        for source in self.sources:
            if source.meaning == meaning:
                with leaving_out_damage(source, self.problems):
                    rows = self.database.sql(source.select(self.database)).to_arrow_table()
                    tables.append(rows.cast(tables[0].schema))
        return pa.concat_tables(tables)

    def digest(self, subject: str) -> str:
        """As a decision holds it."""
        return key_digest(self.home, subject)

    def digest_sql(self, subject: str) -> str:
        return f"sha256({sql_text(f'{self.home.id}:')} || ({subject}))"


@dataclass(frozen=True)
class Built:
    tables: Mapping[str, pa.Table]
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What the tables lack, for every answer.


@dataclass(frozen=True)
class Join:
    name: str
    version: int  # Raise it when the same inputs would give other tables.
    meanings: tuple[Meaning, ...]
    tables: Mapping[str, pa.Schema]  # A name that starts with an underscore gets no view.
    descriptions: Mapping[str, str]  # By table.
    checks: Mapping[str, tuple[str, str]]  # Each one's table and description.
    build: Callable[[Inputs], Built]


@contextmanager
def leaving_out_damage(source: Source, problems: list[str]) -> Iterator[None]:
    """One stream that cannot be read hides no other. DuckDB's own words could quote a value."""
    try:
        yield
    except (PdppError, duckdb.Error) as error:
        if isinstance(error, duckdb.OutOfMemoryException | duckdb.InterruptException):
            raise
        name = source.stream.connection.name
        problems.append(
            f"{source.stream} cannot be read ({type(error).__name__}), and is left out. Check the"
            f" disk's free space, then run `pdpp audit {name}` and `pdpp rebuild {name}`."
        )
