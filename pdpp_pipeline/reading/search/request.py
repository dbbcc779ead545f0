"""What one search is asked for, and which rows that leaves."""

import sqlite3
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.joins.people.corrections import find_person
from pdpp_pipeline.joins.sources import Source
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.joins.timeline import OWNER
from pdpp_pipeline.reading.facts import Facts, Mask, conversation_sources, facts_of
from pdpp_pipeline.reading.index import Inform, StreamIndex
from pdpp_pipeline.reading.scope import Scope, StoredStream
from pdpp_pipeline.reading.timeline import owners_zone, span_of

ACCOUNT = "kind || ':' || lower(value)"  # Of a row of `identities`, as the facts spell it.


@dataclass(frozen=True, kw_only=True)
class Narrowing:
    person: str | None = None  # An id, address or name. They wrote it, or were sent it.
    since: str | date | None = None  # A day, month or year, in the owner's zone.
    until: str | date | None = None  # It is included.
    has_attachment: bool = False


class Request:
    def __init__(
        self,
        scope: Scope,
        streams: list[StoredStream],
        narrowing: Narrowing,
        limit: int,
        inform: Inform,
    ) -> None:
        self.scope, self.streams, self.limit, self.inform = scope, streams, limit, inform
        self.notes: list[str] = []
        self.is_narrowed = any(vars(narrowing).values())
        self._needs_attachment = narrowing.has_attachment
        self._sources: dict[str, list[Source]] = {}
        since, until = narrowing.since or None, narrowing.until or None
        self._span = (
            span_of(since, until, owners_zone(self.joined)) if since or until else (None, None)
        )
        self._person = self._accounts_of(narrowing.person) if narrowing.person else None

    @cached_property
    def joined(self) -> Joined:
        return Joined(self.scope.home, self.scope.names)

    def facts(self, index: StreamIndex, db: sqlite3.Connection) -> Facts:
        connection = index.stream.connection
        if connection.name not in self._sources:
            self._sources[connection.name] = conversation_sources(connection)
        return facts_of(index, db, self._sources[connection.name])

    def allowed(self, facts: Facts) -> Mask | None:
        """None when all rows are."""
        if not self.is_narrowed:
            return None
        table, allowed = facts.table, np.ones(len(facts.table), bool)
        for moment, test in zip(self._span, (pc.greater_equal, pc.less), strict=True):
            if moment:
                microseconds = int(moment.timestamp()) * 10**6
                allowed &= test(table["time"], microseconds).fill_null(False).to_numpy()
        if self._needs_attachment:
            allowed &= table["has_attachment"].to_numpy()
        if self._person:
            allowed &= _involving(table, *self._person)
        return allowed

    def _accounts_of(self, who: str) -> tuple[str, pa.Array]:
        with self.joined.open("people", "identities") as database:
            person = find_person(database, who).id
            query = f"SELECT {ACCOUNT} FROM identities WHERE person_id = ?"
            accounts = [account for (account,) in database.execute(query, [person]).fetchall()]
        return person, pa.array(accounts, pa.string())


def _involving(facts: pa.Table, person: str, accounts: pa.Array) -> Mask:
    involved = np.array(pc.is_in(facts["author"], accounts))
    if person == OWNER:
        involved |= facts["from_owner"].to_numpy()
    recipients = facts["recipients"]
    is_theirs = pc.is_in(pc.list_flatten(recipients), accounts)
    involved[pc.list_parent_indices(recipients).filter(is_theirs).to_numpy()] = True
    return involved
