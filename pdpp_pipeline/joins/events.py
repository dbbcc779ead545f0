"""Each stream's events, kept in two parts so that a small change costs little.

The base has the stream as it once stood. The changes have the rows that came since, and name the
rows of the base that have gone. When they grow large, a new base is made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

from pdpp_pipeline.home.names import sql_text, table_name
from pdpp_pipeline.joins.cache import Cache, Contents, Folder, digest
from pdpp_pipeline.joins.meanings import Expressions, Meaning
from pdpp_pipeline.joins.sources import COLLECTED, Source, live_rows
from pdpp_pipeline.store.lake import duck

EVENT = Meaning(
    "event",
    required={"time": "instant"},
    optional={
        "kind": "text",
        "title": "text",
        "text": "text",
        "channel": "text",
        "thread": "text",
        "account_kind": "text",
        "author": "text",
        "author_name": "text",
        "original_author": "text",
        "recipients": "texts",
        "recipient_names": "texts",
        "from_owner": "boolean",
        "automated": "boolean",
    },
)
_VERSION = 2
_SNIPPET_CHARACTERS = 200
_MOST_CHANGED = 0.2  # Of the base's rows.
Scan = Callable[[list[Path]], str]  # SQL that reads these Parquet files.
_ROW = "hash(source._run_id, source._offset)"  # A line of a trace: one version of one record.


@dataclass(frozen=True)
class Events:
    source: Source
    base: Folder
    changes: Folder | None

    def select(self, scan: Scan) -> str:
        rows = f"SELECT * FROM {scan([self.base.file('events')])} AS base"
        if self.changes:
            rows = f"""{rows} ANTI JOIN {scan([self.changes.file("gone")])} AS gone USING (row)
                UNION ALL SELECT * FROM {scan([self.changes.file("events")])}"""
        return f"""SELECT {sql_text(self.source.stream.connection.name)} AS connection,
            {sql_text(self.source.stream.name)} AS stream, * FROM ({rows}) WHERE is_event"""


def events_of(source: Source) -> Events:
    """Brought up to date."""
    stream, stamp = source.stream, digest(_VERSION, source.stamp())
    home, place = (
        stream.connection.home,
        ("events", stream.connection.name, table_name(stream.name)),
    )
    bases, changes = Cache(home, *place, "base"), Cache(home, *place, "changes")
    if base := bases.find(stamp):
        return Events(source, base, None)
    if (changed := changes.find(stamp)) and (base := bases.find(str(changed.contents.facts["on"]))):
        return Events(source, base, changed)
    # All is read under the cache's lock, which `forget` waits for.
    with bases.lock, duck.scratch(bases.spill_folder) as database:
        recipe, base = _recipe(database, source), bases.latest()
        if base and base.contents.facts["recipe"] == recipe and _compare(database, source, base):
            on = base.path.name
            changed = changes.get(stamp, lambda path: _write_changes(database, source, on, path))
            if changed.contents.facts["on"] == on:
                return Events(source, base, changed)

        def write_base(path: Path) -> Contents:
            rows = _write(database, _select(database, source, "true"), path / "events.parquet")
            return Contents(facts={"recipe": recipe, "rows": rows})

        return Events(source, bases.get(stamp, write_base), None)


def _recipe(database: duckdb.DuckDBPyConnection, source: Source) -> str:
    """All that a row's event depends on, but for the row."""
    summary = "SELECT sum(hash(key, value))::VARCHAR FROM ({})"
    looked_up = [
        database.sql(summary.format(source.looked_up(database, lookup))).fetchall()
        for lookup in source.lookups
    ]
    return digest(_VERSION, source.recipe, source.stream.open()[1].encode(), looked_up)


def _compare(database: duckdb.DuckDBPyConnection, source: Source, base: Folder) -> bool:
    """Lists the rows that came and went as `changed`. True when they are few."""
    database.execute(f"""
        CREATE TABLE changed AS SELECT row, live.run, live.run IS NULL AS is_gone
        FROM (SELECT {_ROW} AS row, _run_id AS run FROM ({live_rows(database, source.stream)})
              AS source) AS live
        FULL JOIN (SELECT row FROM {duck.parquet([base.file("events")])}) AS base USING (row)
        WHERE live.row IS NULL OR base.row IS NULL""")
    ((count,),) = database.sql("SELECT count(*) FROM changed").fetchall()
    return bool(count <= _MOST_CHANGED * int(base.contents.facts["rows"]))


def _write_changes(
    database: duckdb.DuckDBPyConnection, source: Source, base: str, path: Path
) -> Contents:
    runs = database.sql("SELECT DISTINCT run FROM changed WHERE NOT is_gone").fetchall()
    # The runs narrow the scan, so that no other row's text is read.
    condition = f"""source._run_id IN ({", ".join(sql_text(run) for (run,) in runs) or "NULL"})
        AND {_ROW} IN (SELECT row FROM changed)"""
    _write(database, _select(database, source, condition), path / "events.parquet")
    _write(database, "SELECT row FROM changed WHERE is_gone", path / "gone.parquet")
    return Contents(facts={"on": base})


def _select(database: duckdb.DuckDBPyConnection, source: Source, condition: str) -> str:
    """A row that is no event is kept without its values, so that it is not read again."""
    stream = source.stream
    all_day = Expressions(stream.connection, stream.name).has_no_clock_time(source.declared["time"])
    rows = f"""
        SELECT {_ROW} AS row, source._key AS key, {COLLECTED} AS collected, {source.columns},
            {all_day} AS all_day, coalesce({source.condition}, false) AS is_event
        {source.tables(database)} {source.first_runs()} WHERE {condition}"""
    author = "coalesce(original_author, author)"
    return f"""
        SELECT row, is_event, key, collected, time AS occurred_at,
            all_day, coalesce(kind, {sql_text(stream.name)}) AS kind, channel,
            CASE WHEN thread IS NOT NULL THEN concat_ws(':', channel, thread) END AS thread,
            left(title, {_SNIPPET_CHARACTERS}) AS title,
            CASE WHEN is_event THEN left(text, {_SNIPPET_CHARACTERS}) END AS snippet,
            coalesce(account_kind, 'email') AS account_kind,
            lower(trim({author})) AS author, trim({author}) AS author_spelling,
            CASE WHEN lower({author}) = lower(author) THEN author_name END AS author_name,
            list_transform(recipients, lambda each: lower(trim(each))) AS recipients,
            recipient_names, coalesce(from_owner, false) AS from_owner,
            coalesce(automated, false) AS automated
        FROM ({rows})"""


def _write(database: duckdb.DuckDBPyConnection, query: str, path: Path) -> int:
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 32768"
    ((rows,),) = database.execute(f"COPY ({query}) TO {sql_text(str(path))} ({options})").fetchall()
    return int(rows)
