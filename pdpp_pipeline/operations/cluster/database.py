"""Postgres. No connection outlives its transaction, so forks and restarts do no harm."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from pdpp_pipeline.home.settings.model import ClusterSettings
from pdpp_pipeline.operations.cluster.access import postgres_url
from pdpp_pipeline.operations.cluster.errors import ClusterError
from pdpp_pipeline.operations.cluster.schema import SCHEMA

_NETWORK = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}


class Database:
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._engine = sa.create_engine(
            postgres_url(settings),
            poolclass=sa.NullPool,
            hide_parameters=True,
            use_native_hstore=False,
            connect_args={**_NETWORK, "application_name": "pdpp", "client_encoding": "utf8"},
            execution_options={"schema_translate_map": {None: SCHEMA}},
        )

    @contextmanager
    def transaction(self, one_moment: bool = False) -> Iterator[sa.Connection]:
        # A process that stalls while it holds a row lock is thrown out as its lease runs out.
        patience = round(self._settings.lease_seconds * 1000)
        level = "REPEATABLE READ" if one_moment else "READ COMMITTED"
        try:
            with self._engine.begin() as sql:
                sql.exec_driver_sql(
                    f"SET TRANSACTION ISOLATION LEVEL {level};"
                    f" SET LOCAL idle_in_transaction_session_timeout = {patience}"
                )
                yield sql
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]  # Later lines may quote values.
            raise ClusterError(
                f"Postgres at {self._settings.postgres} failed: {cause}. Check that it runs, and"
                " $PGPASSWORD. Then try again."
            ) from None


def put(sql: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert or replace."""
    if rows:
        statement = insert(table)
        others = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
        keys = list(table.primary_key)
        sql.execute(statement.on_conflict_do_update(index_elements=keys, set_=others), list(rows))
