"""Webhook deliveries in Postgres, since one machine takes them and another lands them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from pdpp_pipeline.home.inbox import Inbox, digest_of
from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.schema import deliveries, refusals
from pdpp_pipeline.protocol.schemas import Json


@dataclass(frozen=True)
class SharedInbox(Inbox):
    cluster: Cluster

    def keep(self, delivery_id: str, document: bytes) -> None:
        sealed = self.cluster.cipher.seal(document, "delivery", self.connection)
        row = {"connection": self.connection, "id": digest_of(delivery_id), "sealed": sealed}
        with self.cluster.transaction() as sql:
            put(sql, deliveries, [row])

    def waiting(self) -> list[int]:
        query = sa.select(deliveries.c.arrival).where(deliveries.c.connection == self.connection)
        with self.cluster.transaction() as sql:
            return sorted(sql.scalars(query))

    def documents(self) -> Iterator[bytes]:
        for arrival in self.waiting():
            query = sa.select(deliveries.c.sealed).filter_by(
                connection=self.connection, arrival=arrival
            )
            with self.cluster.transaction() as sql:
                sealed = sql.scalar(query)
            if sealed is not None:
                yield self.cluster.cipher.open(sealed, "delivery", self.connection)

    def remove(self, landed: Iterable[Json]) -> None:
        is_landed = deliveries.c.id.in_([digest_of(delivery["id"]) for delivery in landed])
        with self.cluster.transaction() as sql:
            sql.execute(deliveries.delete().filter_by(connection=self.connection).where(is_landed))

    @property
    def refused(self) -> int:
        query = sa.select(refusals.c.number).filter_by(connection=self.connection)
        with self.cluster.transaction() as sql:
            return sql.scalar(query) or 0

    def count_refusal(self) -> None:
        first = insert(refusals).values(connection=self.connection, number=1)
        step = {"number": refusals.c.number + 1}
        with self.cluster.transaction() as sql:
            sql.execute(first.on_conflict_do_update(index_elements=["connection"], set_=step))

    def adopt(self, other: Inbox) -> None:
        for document in other.documents():
            self.keep(json.loads(document)["delivery"]["id"], document)
