"""Answering a connector that waits on another machine.

An answer is sealed for that one run, so not even the cluster's key opens what Postgres keeps of
a deleted row.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from pdpp_pipeline.home.backend import Prompts
from pdpp_pipeline.operations.cluster.background import alongside
from pdpp_pipeline.operations.cluster.cipher import Recipient, WrongKey
from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.errors import ClusterError
from pdpp_pipeline.operations.cluster.leases import IS_LIVE, Lease
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.schema import answers, leases, prompts
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.prompts import TOO_LATE
from pdpp_pipeline.runs.process.server import HttpError

_SECONDS_BETWEEN_LOOKS = 0.5


class _Relay:
    def __init__(self, cluster: Cluster, lease: Lease, slot: Prompts) -> None:
        self._cluster, self._lease, self._slot = cluster, lease, slot
        self._recipient, self._is_posted = Recipient(), False
        self._outcomes: dict[str, tuple[int, str | None]] = {}  # For when a commit fails.

    def exchange(self) -> None:
        if self._slot.question is None and not self._is_posted:
            return
        name, self._is_posted = self._lease.name, True
        with self._lease.fenced() as sql:
            new = answers.select().where(answers.c.connection == name, answers.c.status.is_(None))
            for row in sql.execute(new).all():
                if row.id not in self._outcomes:
                    self._outcomes[row.id] = self._take(row.sealed)
                status, refusal = self._outcomes[row.id]
                outcome = {"sealed": b"", "status": status, "refusal": refusal}
                sql.execute(answers.update().where(answers.c.id == row.id).values(outcome))
            if (question := self._slot.question) is None:
                sql.execute(prompts.delete().where(prompts.c.connection == name))
            else:
                posted = json.dumps([question, self._recipient.address.hex()]).encode()
                sealed = self._cluster.cipher.seal(posted, "prompt", name)
                row_values = {"connection": name, "token": self._lease.token, "sealed": sealed}
                put(sql, prompts, [row_values])
        self._is_posted = question is not None

    def _take(self, sealed: bytes) -> tuple[int, str | None]:
        try:
            content = self._cluster.cipher.open(sealed, "answer", self._lease.name)
            self._slot.take(json.loads(self._recipient.open(content)))
        except WrongKey:  # It was for an earlier run.
            return TOO_LATE
        except HttpError as error:
            return error.status, error.message
        return 200, None


@contextmanager
def relaying(cluster: Cluster, lease: Lease, slot: Prompts) -> Iterator[None]:
    relay = _Relay(cluster, lease, slot)

    def follow(ended: threading.Event) -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(_SECONDS_BETWEEN_LOOKS)
            with suppress(ClusterError):
                relay.exchange()

    with lease.fenced() as sql:
        for table in (prompts, answers):  # What a crash left.
            sql.execute(table.delete().where(table.c.connection == lease.name))
    with alongside(follow):
        yield


def posted_question(cluster: Cluster, name: str) -> Json | None:
    with cluster.transaction() as sql:
        posted = _posted(cluster, sql, name)
    return posted[0] if posted else None


def send_answer(cluster: Cluster, name: str, answer: Json) -> tuple[int, str | None]:
    """Waits until the run has looked at it. Returns a status as in HTTP, and any refusal."""
    is_mine = answers.c.id == (answer_id := uuid.uuid4().hex)
    with cluster.transaction() as sql:
        if (posted := _posted(cluster, sql, name)) is None:
            return TOO_LATE
        for_the_run = Recipient.seal_for(posted[1], json.dumps(answer).encode())
        sealed = cluster.cipher.seal(for_the_run, "answer", name)
        sql.execute(answers.insert().values(id=answer_id, connection=name, sealed=sealed))
    try:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS / 2)
            with cluster.transaction(one_moment=True) as sql:
                row = sql.execute(answers.select().where(is_mine)).first()
                if row and row.status is not None:
                    return row.status, row.refusal
                if row is None or _posted(cluster, sql, name) is None:
                    return TOO_LATE
    finally:
        with cluster.transaction() as sql:
            sql.execute(answers.delete().where(is_mine))


def _posted(cluster: Cluster, sql: sa.Connection, name: str) -> tuple[Json, bytes] | None:
    is_held = sa.exists().where(leases.c.name == name, leases.c.token == prompts.c.token, IS_LIVE)
    sealed = sql.scalar(sa.select(prompts.c.sealed).where(prompts.c.connection == name, is_held))
    if sealed is None:
        return None
    question, address = json.loads(cluster.cipher.open(sealed, "prompt", name))
    return question, bytes.fromhex(address)
