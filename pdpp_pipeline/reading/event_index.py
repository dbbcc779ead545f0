"""The joined `timeline` in SQLite, where a page of it costs the same in a home of any size.

It lies among the joined tables, and is removed with them. Only months that changed are written.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb

from pdpp_pipeline.errors import PdppError, storage_errors
from pdpp_pipeline.home.names import sql_text
from pdpp_pipeline.joins.cache import Cache, digest
from pdpp_pipeline.joins.tables import Joined, joins_behind
from pdpp_pipeline.store.lake import duck

INDEX_VERSION = 1
EVERYONE = ""  # In place of a person's id, in `counts`.
_TABLES = ("timeline", "participants", "people", "identities")
_ROWS_A_BATCH = 8192
_WAIT_SECONDS = 600
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE state (stamp TEXT);
    CREATE TABLE months (month TEXT PRIMARY KEY, checksum TEXT);
    CREATE TABLE events (day TEXT, at INTEGER, id INTEGER, all_day INTEGER, connection TEXT,
        stream TEXT, key TEXT, kind TEXT, person_id TEXT, person TEXT, thread TEXT, title TEXT,
        snippet TEXT);
    CREATE INDEX events_by_time ON events (at, id, connection);
    CREATE INDEX events_by_key ON events (key);
    CREATE INDEX events_by_thread ON events (thread, connection, at);
    CREATE TABLE involved (person_id TEXT, at INTEGER, id INTEGER, connection TEXT, day TEXT,
        PRIMARY KEY (person_id, at, id)) WITHOUT ROWID;
    CREATE TABLE counts (person_id TEXT, unit TEXT, period TEXT, connection TEXT, events INTEGER,
        PRIMARY KEY (person_id, unit, period, connection)) WITHOUT ROWID;
    CREATE TABLE accounts (id TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID;
    INSERT INTO state VALUES ('');
    PRAGMA user_version = {INDEX_VERSION};
    COMMIT;
"""
# Python has no time zone for the very first and last days that a source can name.
_MOMENT = "least(greatest(occurred_at, '0002-01-02'::TIMESTAMPTZ), '9998-12-30'::TIMESTAMPTZ)"
_VIEWS = f"""
    CREATE MACRO day_of(moment) AS timezone({{zone}}, moment)::DATE::VARCHAR;
    CREATE MACRO id_of(connection, stream, key) AS (hash(connection, stream, key) >> 1)::BIGINT;
    CREATE VIEW events AS
        SELECT day_of({_MOMENT}) AS day, epoch_us({_MOMENT}) AS "at",
            id_of(connection, stream, key) AS id, all_day, connection, stream, key, kind,
            person_id, people.name AS person, thread, title, snippet
        FROM timeline LEFT JOIN people ON people.id = person_id;
    CREATE VIEW involved AS
        SELECT person_id, epoch_us({_MOMENT}) AS "at", id_of(connection, stream, key) AS id,
            connection, day_of({_MOMENT}) AS day
        FROM participants"""
_ACCOUNTS = """SELECT value, min(name) FROM identities JOIN people ON id = person_id
    WHERE kind NOT IN ('email', 'phone') GROUP BY ALL"""
_CHECKSUMS = """
    SELECT day[:7], sum(checksum)::VARCHAR FROM (
        SELECT day, hash(events) AS checksum FROM events
        UNION ALL SELECT day, hash(involved) FROM involved
    ) GROUP BY ALL"""
_CHANGED = "substr({}, 1, 7) IN (SELECT value FROM json_each(?1))".format
_COUNTS = f"""
    INSERT INTO counts
    WITH days AS (
        SELECT day, connection, count(*) AS events FROM events WHERE {_CHANGED("day")} GROUP BY 1, 2
    )
    SELECT '{EVERYONE}', 'day', day, connection, events FROM days
    UNION ALL SELECT '{EVERYONE}', 'month', substr(day, 1, 7), connection, sum(events) FROM days
        GROUP BY 3, 4
    UNION ALL SELECT person_id, 'month', substr(day, 1, 7), connection, count(*) FROM involved
        WHERE {_CHANGED("day")} GROUP BY 1, 3, 4"""


@contextmanager
def open_index(joined: Joined, zone: ZoneInfo) -> Iterator[sqlite3.Connection]:
    """Brought up to date. Days and months are those of `zone`."""
    folders = [joined.folder(join) for join in joins_behind("timeline")]
    tables = [(folder.path.name, folder.contents.problems) for folder in folders]
    zones = {name: each.settings.timezone for name, each in joined.connections.items()}
    stamp = digest(tables, zones, zone.key, duckdb.__version__)
    cache = Cache(joined.home, "tables", "all", "timeline_index")
    with storage_errors(joined.home.writable / "joined"), ExitStack() as stack:
        with cache.lock:
            path = cache.spill_folder.with_name("events.sqlite")
            stack.enter_context(_removing_if_damaged(path))
            index = stack.enter_context(closing(_opened(path)))
            if index.execute("SELECT stamp FROM state").fetchone() != (stamp,):
                with duck.scratch(cache.spill_folder) as database, index:
                    _update(index, joined, zone, database)
                    index.execute("UPDATE state SET stamp = ?", [stamp])
        yield index


def _opened(path: Path) -> sqlite3.Connection:
    """A file that is no index of this version is made anew."""
    index = sqlite3.connect(path, timeout=_WAIT_SECONDS)
    with suppress(PdppError), _removing_if_damaged(path):
        if index.execute("PRAGMA user_version").fetchone() == (INDEX_VERSION,):
            return index
    index.close()
    path.unlink(missing_ok=True)
    index = sqlite3.connect(path, timeout=_WAIT_SECONDS)
    index.executescript(_SCHEMA)
    return index


@contextmanager
def _removing_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # Its subclasses have other causes.
            raise
        path.unlink(missing_ok=True)
        raise PdppError("The timeline's index was damaged. Load the page again.") from None


def _update(
    index: sqlite3.Connection, joined: Joined, zone: ZoneInfo, database: duckdb.DuckDBPyConnection
) -> None:
    joined.add_views(database, _TABLES)
    database.execute(_VIEWS.format(zone=sql_text(zone.key)))
    index.execute("DELETE FROM accounts")
    index.executemany("INSERT INTO accounts VALUES (?, ?)", database.sql(_ACCOUNTS).fetchall())
    now = dict(database.execute(_CHECKSUMS).fetchall())
    before = dict(index.execute("SELECT month, checksum FROM months"))
    changed = [month for month in now | before if now.get(month) != before.get(month)]
    if not changed:
        return
    months = [json.dumps(changed)]
    index.execute("PRAGMA cache_size = -64000")
    index.execute(f"DELETE FROM counts WHERE {_CHANGED('period')}", months)
    for table, order in (("events", ""), ("involved", 'ORDER BY person_id, "at"')):
        index.execute(f"DELETE FROM {table} WHERE {_CHANGED('day')}", months)
        query = f"FROM {table} WHERE day[:7] IN (SELECT unnest(?)) {order}"
        for batch in database.sql(query, params=[changed]).to_arrow_reader(_ROWS_A_BATCH):
            # One who is both the author and a recipient is involved once.
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * batch.num_columns)})"
            index.executemany(insert, zip(*(c.to_pylist() for c in batch.columns), strict=True))
    index.execute(_COUNTS, months)
    index.execute("DELETE FROM months")
    index.executemany("INSERT INTO months VALUES (?, ?)", now.items())
