"""A connection's secrets in Postgres, sealed with the key that only the machines hold."""

import json

import sqlalchemy as sa

from pdpp_pipeline.home.settings.secrets import SecretStore
from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.schema import secrets


class SharedSecrets(SecretStore):
    def __init__(self, cluster: Cluster, connection: str) -> None:
        super().__init__(cluster.home, connection)
        self.cluster, self.connection = cluster, connection

    def get(self, name: str) -> str | None:
        with self.cluster.transaction() as sql:
            sealed = sql.scalar(sa.select(secrets.c.sealed).where(self._is(name)))
        if sealed is None:
            return None
        return str(json.loads(self.cluster.cipher.open(sealed, "secret", self.connection, name)))

    def set(self, name: str, value: str) -> str:
        content = json.dumps(value).encode()  # An argument may hold what UTF-8 cannot.
        sealed = self.cluster.cipher.seal(content, "secret", self.connection, name)
        with self.cluster.transaction() as sql:
            put(sql, secrets, [{"connection": self.connection, "name": name, "sealed": sealed}])
        return "the cluster's database, encrypted"

    def delete(self, name: str) -> None:
        with self.cluster.transaction() as sql:
            sql.execute(secrets.delete().where(self._is(name)))
        super().delete(name)  # Any that this home had before it was copied there.

    def _is(self, name: str) -> sa.ColumnElement[bool]:
        return sa.and_(secrets.c.connection == self.connection, secrets.c.name == name)
