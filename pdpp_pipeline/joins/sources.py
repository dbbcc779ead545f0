"""The streams that have a meaning, by their manifest's declaration or by pdpp.toml's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import duckdb
import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.settings.connection import Connection, suggestion
from pdpp_pipeline.joins.meanings import SQL_TYPES, Expressions, Lookup, Meaning, WrongValue
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.layout import layout_of
from pdpp_pipeline.store.stored_stream import StoredStream

MANIFEST_KEY = "x_pdpp_meanings"
# When the first run that told of a row's key began, as text that sorts. It needs `first_runs`.
COLLECTED = "coalesce(first_run.began, split_part(source._run_id, '-', 3))"
_Declared = dict[str, dict[str, dict[str, Any] | bool]]


@dataclass(frozen=True)
class Source:
    """One stream in one meaning."""

    stream: StoredStream
    meaning: Meaning
    roles: dict[str, str]  # SQL for each role of the meaning.
    condition: str
    lookups: tuple[Lookup, ...]
    declared: dict[str, Any]

    @property
    def streams(self) -> list[StoredStream]:
        """All that it reads."""
        others = dict.fromkeys(lookup.stream for lookup in self.lookups)
        return [self.stream, *(StoredStream(self.stream.connection, name) for name in others)]

    @property
    def recipe(self) -> list[Any]:
        lookups = [(lookup.stream, lookup.key, lookup.value) for lookup in self.lookups]
        return [str(self.stream), self.meaning.name, self.roles, self.condition, lookups]

    def stamp(self) -> list[Any]:
        """Changes whenever its rows may have."""
        return [self.recipe, [stream.last_commit() for stream in self.streams]]

    def select(self, database: duckdb.DuckDBPyConnection) -> str:
        place = f"""{sql_text(self.stream.connection.name)} AS connection,
            {sql_text(self.stream.name)} AS stream, source._key AS key,
            {COLLECTED} AS collected"""
        tables = f"{self.tables(database)} {self.first_runs()}"
        return f"SELECT {place}, {self.columns} {tables} WHERE {self.condition}"

    def first_runs(self) -> str:
        """A join to follow `tables`, for the rows that have earlier versions."""
        paths = self.stream.tables.side(self.stream.name, "versions").paths
        versions = duck.parquet(paths) if paths else "(SELECT '' AS _key, '' AS _run_id LIMIT 0)"
        return f"""LEFT JOIN (SELECT _key, min(split_part(_run_id, '-', 3)) AS began
            FROM {versions} GROUP BY ALL) AS first_run ON first_run._key = source._key"""

    @property
    def columns(self) -> str:
        return ", ".join(f"{sql} AS {quoted(role)}" for role, sql in self.roles.items())

    def tables(self, database: duckdb.DuckDBPyConnection) -> str:
        """A FROM clause, in which the stream is called `source`."""
        joined = (
            f"""LEFT JOIN ({self.looked_up(database, lookup)}) AS lookup_{number}
                ON lookup_{number}.key = {lookup.key}"""
            for number, lookup in enumerate(self.lookups)
        )
        return f"FROM ({live_rows(database, self.stream)}) AS source {' '.join(joined)}"

    def looked_up(self, database: duckdb.DuckDBPyConnection, lookup: Lookup) -> str:
        rows = live_rows(database, StoredStream(self.stream.connection, lookup.stream))
        return f"SELECT _key AS key, {lookup.value} AS value FROM ({rows}) AS source"


def live_rows(database: duckdb.DuckDBPyConnection, stream: StoredStream) -> str:
    """In the manifest's columns. One that the table lacks until its next sync is null."""
    assert stream.declared is not None
    (live, stored), wanted = stream.open(), layout_of(stream.declared)
    types = dict(
        zip(
            wanted.schema.names, database.from_arrow(wanted.schema.empty_table()).types, strict=True
        )
    )
    cells = {name: name if live.paths else "NULL" for name in ("_key", "_run_id", "_offset")}
    for column in wanted.columns:
        old = stored.by_field.get(column.field) if live.paths else None
        cells[column.name] = quoted(old.name) if old else "NULL"
        if old and column.kind == "json" and old.kind != "json":
            cells[column.name] = f"to_json({quoted(old.name)})"
    columns = ", ".join(f"TRY_CAST({c} AS {types[n]}) AS {quoted(n)}" for n, c in cells.items())
    return f"SELECT {columns} {f'FROM {duck.parquet(live.paths)}' if live.paths else 'LIMIT 0'}"


def sources_of(
    connection: Connection, meanings: Iterable[Meaning]
) -> Iterator[Source | UsageError]:
    """A wrong declaration is returned as its error, and hides no other."""
    known = {meaning.name: meaning for meaning in meanings}
    try:
        declared = _declared(connection)
    except msgspec.ValidationError as error:
        yield UsageError(
            f"{MANIFEST_KEY} in the manifest of {connection.name} is wrong: {error}. It holds"
            " streams, their meanings, and each meaning's roles; see docs/joins.md."
        )
        return
    only_live = connection.manifest.document.get("x_pdpp_live", {}).get("streams", ())
    for stream, by_meaning in declared.items():
        if stream in only_live and stream not in connection.manifest.streams:
            continue
        for name, roles in by_meaning.items():
            try:
                if roles is not False:
                    yield _source(connection, stream, name, known, {} if roles is True else roles)
            except WrongValue as error:
                in_settings = name in connection.settings.meanings.get(stream, {})
                place = "pdpp.toml" if in_settings else f"{MANIFEST_KEY} of its manifest"
                end = "" if str(error).endswith("?") else "."
                yield UsageError(
                    f"The meaning {name} of {connection.name}.{stream} is wrong: {error}{end}"
                    f" Correct it in {place}."
                )


def _declared(connection: Connection) -> _Declared:
    given = connection.manifest.document.get(MANIFEST_KEY)
    declared = _undeclared(connection) if given is None else msgspec.convert(given, _Declared)
    for stream, by_meaning in connection.settings.meanings.items():
        # A guess gives way to the owner's word on that stream.
        guessed = declared.pop(stream, {})
        own = declared[stream] = {} if given is None and "event" not in by_meaning else guessed
        for name, roles in by_meaning.items():
            earlier = own.get(name)
            if isinstance(earlier, dict) and roles is not False:
                roles = earlier | ({} if roles is True else roles)
            own[name] = roles
    return declared


def _undeclared(connection: Connection) -> _Declared:
    """Where a manifest says nothing, each row that has a time is an event."""
    declared: _Declared = {}
    for name, stream in connection.manifest.streams.items():
        columns = layout_of(stream).by_field
        time = columns.get(stream.consent_time_field or "")
        if time and time.kind != "boolean" and not (time.is_list or stream.x_pdpp_unrecognised):
            searched = StoredStream(connection, name).lexical_fields
            texts = [f for f in searched if f in columns and not columns[f].is_list]
            roles = {"time": time.field, "title": texts[:-1][:1], "text": texts[1:] or texts}
            if searched and stream.query["search"].get("thread_field") in list(columns):
                roles["thread"] = stream.query["search"]["thread_field"]
            declared[name] = {"event": {role: value for role, value in roles.items() if value}}
    return declared


def _source(
    connection: Connection,
    stream: str,
    name: str,
    known: Mapping[str, Meaning],
    declared: dict[str, Any],
) -> Source:
    def hint(word: str, choices: Iterable[str]) -> str:
        return suggestion(word, choices).rstrip(".")

    if stream not in connection.manifest.streams:
        raise WrongValue(f"there is no such stream. {hint(stream, connection.manifest.streams)}")
    if name not in known:
        raise WrongValue(f"there is no such meaning. {hint(name, known)}")
    meaning, expressions = known[name], Expressions(connection, stream)
    roles = {role: f"NULL::{SQL_TYPES[kind]}" for role, kind in meaning.roles.items()}
    roles["where"] = "true"
    for role, value in declared.items():
        if role not in roles:
            raise WrongValue(f"it has no role {role!r}. {hint(role, roles)}")
        try:
            roles[role] = expressions.of(value, meaning.roles.get(role, "boolean"))
        except WrongValue as error:
            raise WrongValue(f"in the role {role}, {error}") from None
    if lacking := [role for role in meaning.required if role not in declared]:
        raise WrongValue(f"it needs the role {' and the role '.join(lacking)}")
    condition = roles.pop("where")
    lookups = tuple(expressions.lookups)
    return Source(StoredStream(connection, stream), meaning, roles, condition, lookups, declared)
