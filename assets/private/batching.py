"""Writing many events to SQLite at little cost.

Dagster makes an engine for each statement, and up to three transactions for each event.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
import sqlalchemy as sa
from dagster._core.events import ASSET_EVENTS
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable as _CHECKS
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as _EVENTS
from dagster._core.storage.event_log.sqlite.sqlite_event_log import (
    INDEX_SHARD_NAME,
    SqliteEventLogStorage,
)

from pdpp_pipeline.assets.private.databases import make_shard, new_engine

_Type = dg.DagsterEventType
_INDEXED = {*ASSET_EVENTS, _Type.ASSET_CHECK_EVALUATION}
_MAY_WAIT = {*_INDEXED, _Type.STEP_OUTPUT, _Type.HANDLED_OUTPUT}
_SCHEMA_PROBES = ("has_table", "has_asset_key_col", "has_secondary_index")


@contextmanager
def batched_writes(instance: dg.DagsterInstance, on: bool = True) -> Iterator[None]:
    """The events of assets wait for the end, or for any other use of the event log.

    SQLite's files stay open meanwhile, and a run's page follows only when they close.
    """
    storage = instance.event_log_storage
    if not isinstance(storage, SqliteEventLogStorage):
        yield
        return
    writer: _Writer = vars(storage).get("_writer") or _Writer(storage)
    before = writer.is_batching
    writer.batch(on)
    try:
        yield
    finally:
        writer.batch(before)


class _Writer:
    """Takes over a storage's `store_event` and `_connect`."""

    def __init__(self, storage: SqliteEventLogStorage) -> None:
        self._storage, self._store_at_once = storage, storage.store_event
        self.is_batching = False
        self._waiting: list[dg.EventLogEntry] = []
        self._open: dict[str, sa.Connection] = {}
        self._engine = functools.lru_cache(maxsize=4)(self._new_engine)
        replaced = vars(storage)
        replaced.update(_writer=self, _connect=self._connect, store_event=self._store)
        replaced.update({name: functools.cache(getattr(storage, name)) for name in _SCHEMA_PROBES})
        has_index_columns = storage.has_asset_key_index_cols()
        replaced["_has_asset_key_index_cols_on_connection"] = lambda _: has_index_columns

    def batch(self, on: bool) -> None:
        try:
            self._flush()
        finally:
            self.is_batching = on
            while self._open and not on:
                self._open.popitem()[1].close()

    def _store(self, event: dg.EventLogEntry) -> None:
        if self.is_batching and event.dagster_event_type in _MAY_WAIT:
            self._waiting.append(event)
        else:
            self._store_at_once(event)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sa.Connection]:
        self._flush()
        with self._storage._db_lock:
            if (sql := self._open.pop(shard, None)) is None:
                sql = self._engine(shard).connect()
                # Safe under WAL. What a power cut takes of the last events is reported again.
                sql.exec_driver_sql("PRAGMA synchronous = NORMAL")
                sql.commit()
            try:
                with sql.begin():
                    yield sql
            finally:
                if self.is_batching:
                    self._open[shard] = sql
                else:
                    sql.close()

    def _flush(self) -> None:
        """As `store_event` would: to each run's own file, and then to the index."""
        events, self._waiting = self._waiting, []
        rows = [self._storage._event_to_row(event) for event in events]
        for run_id in {event.run_id for event in events}:
            with self._connect(run_id) as sql:
                sql.execute(_EVENTS.insert(), [row for row in rows if row["run_id"] == run_id])
        pairs = zip(events, rows, strict=True)
        if indexed := [pair for pair in pairs if pair[0].dagster_event_type in _INDEXED]:
            self._index(indexed)

    def _index(self, events: list[tuple[dg.EventLogEntry, dict[str, Any]]]) -> None:
        storage, insert = self._storage, _EVENTS.insert()
        of_assets: dict[int, dg.EventLogEntry] = {}
        checks = []
        with self._connect(INDEX_SHARD_NAME) as sql:
            for event, row in events:
                event_id = sql.execute(insert, row).lastrowid
                if event.dagster_event_type == _Type.ASSET_CHECK_EVALUATION:
                    checks.append(_check_row(event, event_id, row))
                else:
                    of_assets[event_id] = event
            if checks:
                sql.execute(_CHECKS.insert(), checks)
            storage._store_asset_event_tags(sql, list(of_assets.values()), list(of_assets))
            last = {
                (event.get_dagster_event().asset_key, event.dagster_event_type): event_id
                for event_id, event in of_assets.items()
            }
            for event_id in sorted(last.values()):
                storage._store_asset_event(sql, of_assets[event_id], event_id)

    def _new_engine(self, shard: str) -> sa.Engine:
        engine = new_engine(self._storage.conn_string_for_shard(shard))
        if shard not in self._storage._initialized_dbs:
            make_shard(self._storage, shard, engine)
            self._storage._initialized_dbs.add(shard)
        return engine


def _check_row(event: dg.EventLogEntry, event_id: int, row: dict[str, Any]) -> dict[str, Any]:
    """A new row. Whoever reports a check that its run had planned removes the plan first."""
    evaluation = event.get_dagster_event().asset_check_evaluation_data
    target = evaluation.target_materialization_data
    return {
        "asset_key": evaluation.asset_key.to_string(),
        "check_name": evaluation.check_name,
        "partition": evaluation.partition,
        "run_id": event.run_id,
        "execution_status": "SUCCEEDED" if evaluation.passed else "FAILED",
        "evaluation_event": row["event"],
        "evaluation_event_timestamp": row["timestamp"],
        "evaluation_event_storage_id": event_id,
        "materialization_event_storage_id": target.storage_id if target else None,
    }
