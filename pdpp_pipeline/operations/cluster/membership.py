"""A home's tie to its cluster. No home, database or prefix is ever taken for another's."""

import io
import json
import uuid
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import remove_folder
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.settings.model import ClusterSettings
from pdpp_pipeline.home.versions import refuse_newer
from pdpp_pipeline.operations.cluster import schema
from pdpp_pipeline.operations.cluster.cipher import Cipher
from pdpp_pipeline.operations.cluster.database import Database
from pdpp_pipeline.operations.cluster.errors import DamagedObject
from pdpp_pipeline.operations.cluster.record import Record
from pdpp_pipeline.store.ledger import schema as ledger_schema

if TYPE_CHECKING:
    from pdpp_pipeline.operations.cluster.bucket import Bucket

_CLAIM = "cluster.json"
_FOUNDING_LOCK = 0x70647070


class Cluster:
    def __init__(self, home: Home) -> None:
        self.home, self.settings = home, cluster_settings(home)
        home.cluster.mkdir(mode=0o700, exist_ok=True)
        self.cipher, self._database = Cipher.of_the_cluster(), Database(self.settings)

    def transaction(self, one_moment: bool = False) -> AbstractContextManager[sa.Connection]:
        return self._database.transaction(one_moment)

    @cached_property
    def identity(self) -> sa.Row[Any]:
        with self.transaction() as sql:
            found = _identity(sql)
        if found is None:
            raise UsageError(
                f"There is no cluster in {self.settings.postgres} yet. Run `pdpp cluster copy` in"
                " the home that it is to start from."
            )
        refuse_newer(found.version, schema.CLUSTER_VERSION, self.settings.postgres)
        refuse_newer(found.ledger_version, ledger_schema.LEDGER_VERSION, self.settings.postgres)
        self.cipher.open(found.key_check, "check")
        return found

    @cached_property
    def bucket(self) -> "Bucket":
        """Sweeping deletes what the catalog lacks, so the prefix must be this database's own."""
        from pdpp_pipeline.operations.cluster.bucket import Bucket

        bucket = Bucket(self.settings)
        if _claimed_by(bucket) != self.identity.cluster_id:
            raise UsageError(
                f"{self.settings.storage} does not belong to the cluster in"
                f" {self.settings.postgres}. Correct [cluster] in {self.home.config}."
            )
        return bucket

    @property
    def has_joined(self) -> bool:
        joined = Record(self.home.membership).read().get("cluster_id")
        return bool(joined == self.identity.cluster_id)

    def join(self) -> None:
        """From here on, whatever the cluster lacks is discarded from the home."""
        remove_folder(self.home.seen)  # It was of another cluster, or of another time.
        self.home.take_id(self.identity.home_id)
        Record(self.home.membership).write({"cluster_id": self.identity.cluster_id})

    def found(self) -> None:
        """Makes the tables and claims the prefix, unless that is done."""
        from pdpp_pipeline.operations.cluster.bucket import Bucket

        bucket = Bucket(self.settings)
        bucket.create_if_missing()
        is_vacant = _claimed_by(bucket) is None and not bucket.listing("")
        with self.transaction() as sql:
            sql.execute(sa.select(sa.func.pg_advisory_xact_lock(_FOUNDING_LOCK)))
            if _identity(sql) is None:
                if not is_vacant:
                    raise UsageError(
                        f"{self.settings.storage} is not empty, and a new cluster needs a prefix"
                        f" of its own. Choose another in {self.home.config}."
                    )
                self._create_tables(sql)
            is_new = not sql.scalar(sa.select(schema.files.c.path).limit(1))
        if is_vacant and is_new:
            claim = json.dumps({"version": 1, "cluster_id": self.identity.cluster_id}).encode()
            bucket.upload(_CLAIM, io.BytesIO(claim), len(claim))

    def _create_tables(self, sql: sa.Connection) -> None:
        from pdpp_pipeline.operations.cluster.ledger_rows import SHARED_TABLES

        sql.execute(sa.schema.CreateSchema(schema.SCHEMA, if_not_exists=True))
        schema.metadata.create_all(sql)
        ledger_schema.metadata.create_all(sql, SHARED_TABLES)
        sql.execute(
            schema.identity.insert().values(
                version=schema.CLUSTER_VERSION,
                ledger_version=ledger_schema.LEDGER_VERSION,
                cluster_id=uuid.uuid4().hex,
                home_id=self.home.id,
                key_check=self.cipher.seal(b"", "check"),
            )
        )


_clusters: dict[Home, Cluster] = {}


def cluster_of(home: Home) -> Cluster:
    """A home with no data of its own joins on first use."""
    if home not in _clusters:
        cluster = Cluster(home)
        if not cluster.has_joined:
            if any(home.traces.glob("*.run.json")) or any(home.lake.iterdir()):
                raise UsageError(
                    f"{home.root} has data that its cluster may lack. Run `pdpp cluster copy`."
                )
            cluster.join()
        _clusters[home] = cluster
    return _clusters[home]


def cluster_settings(home: Home) -> ClusterSettings:
    if (settings := read_config(home).settings.cluster) is None:
        raise UsageError(
            f"{home.config} has no [cluster] table that can be read. Add it, above the connections."
        )
    return settings


def _identity(sql: sa.Connection) -> sa.Row[Any] | None:
    if not sql.scalar(sa.select(sa.func.to_regclass(f"{schema.SCHEMA}.{schema.identity.name}"))):
        return None
    return sql.execute(sa.select(schema.identity)).one()


def _claimed_by(bucket: "Bucket") -> str | None:
    try:
        return str(json.loads(b"".join(bucket.blocks(_CLAIM)))["cluster_id"])
    except (DamagedObject, ValueError, KeyError, TypeError):
        return None
