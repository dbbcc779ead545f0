"""A connection's secrets in Postgres, sealed with the key that only the machines hold."""

import json
from dataclasses import dataclass

import sqlalchemy as sa

from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.schema import secrets


@dataclass(frozen=True)
class SharedSecrets:
    cluster: Cluster
    connection: str

    def get(self, name: str) -> str | None:
        with self.cluster.transaction() as sql:
            sealed = sql.scalar(sa.select(secrets.c.sealed).where(self._is(name)))
        if sealed is None:
            return None
        return str(json.loads(self.cluster.cipher.open(sealed, "secret", self.connection, name)))

    def set(self, name: str, value: str) -> None:
        content = json.dumps(value).encode()  # An argument may hold what UTF-8 cannot.
        sealed = self.cluster.cipher.seal(content, "secret", self.connection, name)
        with self.cluster.transaction() as sql:
            put(sql, secrets, [{"connection": self.connection, "name": name, "sealed": sealed}])

    def delete(self, name: str) -> None:
        with self.cluster.transaction() as sql:
            sql.execute(secrets.delete().where(self._is(name)))

    def _is(self, name: str) -> sa.ColumnElement[bool]:
        return sa.and_(secrets.c.connection == self.connection, secrets.c.name == name)
