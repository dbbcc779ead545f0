"""Opening and making Dagster's SQLite files. It would load all its migrations for each."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import dagster as dg
import sqlalchemy as sa
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage
from dagster._core.storage.runs.sqlite.sqlite_run_storage import SqliteRunStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string

_SCHEMA = "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite_%'"
_REVISION = "SELECT version_num FROM alembic_version"


def instance_for_a_run(folder: Path) -> dg.DagsterInstance:
    """It has runs and events, but nothing of schedules and sensors."""
    reference = InstanceRef.from_dir(str(folder))
    usual = InstanceRef.config_defaults(str(folder))["storage"]
    if reference.storage_data != usual or reference.custom_instance_class_data:
        return dg.DagsterInstance.from_ref(reference)
    return dg.DagsterInstance.from_ref(_ForARun._make(reference))


class _ForARun(InstanceRef):
    storage = schedule_storage = defs_state_storage = None

    @property
    def run_storage(self) -> SqliteRunStorage:
        assert self.run_storage_data is not None
        folder = self.run_storage_data.config_dict["base_dir"]
        if is_made(Path(folder, "runs.db")):
            return _RunStorage(create_db_conn_string(folder, "runs"))
        return _RunStorage.from_local(folder)


class _RunStorage(SqliteRunStorage):
    @cached_property
    def _engine(self) -> sa.Engine:
        return new_engine(self._conn_string)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as sql:
            yield sql


def new_engine(address: str) -> sa.Engine:
    """It remembers compiled statements, and holds no file open."""
    options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False}
    return sa.create_engine(address, poolclass=sa.NullPool, connect_args=options)


def is_made(path: Path) -> bool:
    """Its revision is the last that is written to a new database."""
    if not path.exists():
        return False
    with closing(_connect(path)) as database:
        try:
            return database.execute(_REVISION).fetchone() is not None
        except sqlite3.OperationalError:
            return False


def make_shard(storage: SqliteEventLogStorage, shard: str, engine: sa.Engine) -> None:
    """A run's own file of events has the same tables as the index."""
    path, index = (Path(storage.path_for_shard(name)) for name in (shard, "index"))
    if not path.exists() and is_made(index):
        _copy_schema(index, path)
    elif not is_made(path):
        storage._initdb(engine)


def _copy_schema(source: Path, target: Path) -> None:
    with closing(_connect(source)) as database:
        statements = [sql for (sql,) in database.execute(_SCHEMA)]
        revisions = database.execute(_REVISION).fetchall()
    with closing(_connect(target)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("BEGIN IMMEDIATE")
        if not database.execute(_SCHEMA).fetchall():  # Or another process has begun to make it.
            for statement in statements:
                database.execute(statement)
            database.executemany("INSERT INTO alembic_version VALUES (?)", revisions)
        database.commit()


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=SQLITE_BUSY_TIMEOUT_SECONDS)
