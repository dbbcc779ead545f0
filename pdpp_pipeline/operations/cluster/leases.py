"""Locks that end by themselves. Only the database's clock counts."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from pdpp_pipeline.operations.cluster.errors import ClusterError, LeaseLost
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.schema import leases

_NOW = sa.func.clock_timestamp()
_LONG_AGO = sa.func.to_timestamp(0)
IS_LIVE = leases.c.expires > _NOW


@dataclass(frozen=True)
class LeaseStatus:
    token: int = 0
    is_live: bool = False
    revision: int = 0
    unfinished: bool = False


def lease_statuses(sql: sa.Connection, name: str | None = None) -> dict[str, LeaseStatus]:
    query = sa.select(
        leases.c.name, leases.c.token, IS_LIVE, leases.c.revision, leases.c.unfinished
    )
    rows = sql.execute(query if name is None else query.where(leases.c.name == name))
    return {row[0]: LeaseStatus(*row[1:]) for row in rows}


def lease_status(sql: sa.Connection, name: str) -> LeaseStatus:
    return lease_statuses(sql, name).get(name, LeaseStatus())


class Lease:
    def __init__(self, cluster: Cluster, name: str, before: LeaseStatus) -> None:
        self.name, self.token, self.before = name, before.token + 1, before
        self.is_lost = False
        self._cluster, self._released = cluster, threading.Event()
        self._is_mine = sa.and_(leases.c.name == name, leases.c.token == self.token)
        threading.Thread(target=self._beat, daemon=True).start()

    @classmethod
    def take(cls, cluster: Cluster, name: str, dead_token: int | None = None) -> "Lease | None":
        """None while it is another's. `dead_token` is of a holder that is known to have died."""
        first = {"name": name, "token": 0, "expires": _LONG_AGO, "revision": 0, "unfinished": False}
        with cluster.transaction() as sql:
            if not lease_statuses(sql, name):
                sql.execute(insert(leases).values(first).on_conflict_do_nothing())
            row = sa.select(leases.c.name).where(leases.c.name == name)
            if not sql.scalar(row.with_for_update(skip_locked=True)):
                return None
            before = lease_status(sql, name)
            if before.is_live and before.token != dead_token:
                return None
            mine = {"token": before.token + 1, "expires": _term(cluster), "unfinished": True}
            sql.execute(leases.update().where(leases.c.name == name).values(mine))
        return cls(cluster, name, before)

    @contextmanager
    def fenced(self) -> Iterator[sa.Connection]:
        """A transaction under the lease's row lock: nobody can take over until it has ended."""
        renewal = leases.update().where(self._is_mine).values(expires=_term(self._cluster))
        with self._cluster.transaction() as sql:
            if not sql.execute(renewal.where(IS_LIVE)).rowcount:
                self.is_lost = True
                raise LeaseLost(self.name)
            yield sql
            sql.execute(renewal)  # The heartbeat could not get at the row meanwhile.

    def renew(self) -> None:
        with self.fenced():
            pass

    def next_revision(self, sql: sa.Connection) -> int:
        step = leases.update().where(self._is_mine).values(revision=leases.c.revision + 1)
        return int(sql.execute(step.returning(leases.c.revision)).scalar_one())

    def release(self, unfinished: bool) -> None:
        ended = {"expires": _LONG_AGO, "unfinished": unfinished}
        self._end(leases.update().where(self._is_mine).values(ended))

    def remove(self) -> None:
        """For a name that will not be leased again."""
        self._end(leases.delete().where(self._is_mine))

    def _end(self, statement: sa.Executable) -> None:
        self._released.set()
        with suppress(ClusterError), self._cluster.transaction() as sql:  # Or else it runs out.
            sql.execute(statement)

    def _beat(self) -> None:
        while not (self._released.wait(self._cluster.settings.lease_seconds / 4) or self.is_lost):
            with suppress(ClusterError):  # Postgres may be back before the lease has run out.
                self.renew()


def _term(cluster: Cluster) -> sa.ColumnElement[Any]:
    return _NOW + timedelta(seconds=cluster.settings.lease_seconds)
