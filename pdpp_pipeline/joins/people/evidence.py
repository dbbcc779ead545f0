"""What the sources say of each address and account, summed up."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import duckdb
import pyarrow as pa

from pdpp_pipeline.joins.events import EVENT, events_of
from pdpp_pipeline.joins.meanings import Meaning
from pdpp_pipeline.joins.memo import Memo
from pdpp_pipeline.joins.model import Inputs, leaving_out_damage
from pdpp_pipeline.joins.people.names import Name, Spelling, full_name, is_relayed, is_role
from pdpp_pipeline.joins.timeline import union_of
from pdpp_pipeline.store.lake import duck

EMAIL, PHONE, CARD = "email", "phone", "contact"
ACCOUNT = Meaning(
    "account",
    required={"kind": "text", "id": "text"},
    optional={
        "name": "text",
        "emails": "texts",
        "phones": "texts",
        "workspace": "text",
        "is_owner": "boolean",
        "automated": "boolean",
    },
)
CONTACT = Meaning("contact", {}, optional={"name": "text", "emails": "texts", "phones": "texts"})
_SEEN = """epoch_us(min(occurred_at)) AS first, epoch_us(max(occurred_at)) AS last,
    min(collected) AS collected"""
_MOST_NAMES_COMPARED = 20


@dataclass(slots=True)
class Activity:
    sent: int = 0
    received: int = 0
    first: int | None = None  # Microseconds since 1970.
    last: int | None = None

    def add(self, other: "Activity") -> None:
        self.sent, self.received = self.sent + other.sent, self.received + other.received
        if other.first is not None and other.last is not None:
            self.first = other.first if self.first is None else min(self.first, other.first)
            self.last = other.last if self.last is None else max(self.last, other.last)


@dataclass(eq=False)
class Identity:
    """An address, a number or an account. A contact card is one too, until the tables are made."""

    kind: str
    value: str
    collected: str  # When the first run that told of it began.
    connections: set[str] = field(default_factory=set)
    activity: Activity = field(default_factory=Activity)
    own_names: Counter[str] = field(default_factory=Counter)  # As it calls itself.
    called: Counter[str] = field(default_factory=Counter)  # As others do.
    listed: list["Identity"] = field(default_factory=list)  # By its profile, or its card.
    workspace: str | None = None
    is_bot: bool = False
    automated_events: int = 0
    owner_because: str | None = None

    @property
    def subject(self) -> str:
        """What a decision calls it."""
        return subject_of(self.kind, self.value)

    @property
    def is_profile(self) -> bool:
        return self.kind not in (EMAIL, PHONE)

    @property
    def handle(self) -> str:
        return self.value.rpartition("@")[0] if self.kind == EMAIL else self.value

    @property
    def domain(self) -> str | None:
        return self.value.rpartition("@")[2] if self.kind == EMAIL else None

    @cached_property
    def names(self) -> list[Name]:
        """Its full names, the commonest first."""
        for texts in (self.own_names, self.called):
            ranked = sorted(texts, key=lambda text: (-texts[text], text))
            if found := list(dict.fromkeys(filter(None, map(full_name, ranked)))):
                return found
        return []

    def spelling_of(self, name: Name) -> Spelling:
        if self.kind in (PHONE, CARD):
            return Spelling.NONE
        spelling = name.spelling_in(self.handle)
        has_own_domain = self.domain and self.domain.split(".")[0].endswith(name.family)
        return Spelling.FULLY if spelling and has_own_domain else spelling

    @cached_property
    def is_shared(self) -> bool:
        """Several people write from it, or it passes on what others wrote."""
        if self.kind != EMAIL:
            return False
        pairs = combinations(self.names[:_MOST_NAMES_COMPARED], 2)
        is_relay = bool(self.own_names) and all(map(is_relayed, self.own_names))
        is_several = is_relay or not all(a.has_the_given_name_of(b) for a, b in pairs)
        return is_several and not any(map(self.spelling_of, self.names))

    @cached_property
    def is_automated(self) -> bool:
        """It stands for no one person."""
        if self.is_bot or self.is_shared or 0 < self.activity.sent == self.automated_events:
            return True
        return self.kind == EMAIL and is_role(self.handle.partition("+")[0])


@dataclass
class Evidence:
    database: duckdb.DuckDBPyConnection
    events: list[str] = field(default_factory=list)  # SQL, of the streams that name accounts.
    profiles: list[dict[str, Any]] = field(default_factory=list)  # Accounts' and contacts' rows.
    identities: dict[tuple[str, str], Identity] = field(default_factory=dict)
    owner: Activity = field(default_factory=Activity)  # Events of theirs that name no account.
    authored: int = 0
    undated: int = 0

    def identity(self, kind: str, value: str, connection: str, collected: str) -> Identity:
        key = kind, value.lower()
        if (found := self.identities.get(key)) is None:
            found = self.identities[key] = Identity(
                kind, key[1] if kind == EMAIL else value, collected
            )
        found.connections.add(connection)
        found.collected = min(found.collected, collected)
        return found

    def on_one_event(self, groups: Iterable[Iterable[Identity]]) -> list[set[Identity]]:
        """The members of one group that an event names together, as author or recipients."""
        rows = [
            {"number": number, "account_kind": each.kind, "account": each.value.lower()}
            for number, group in enumerate(groups)
            for each in group
        ]
        if not rows:
            return []
        self.database.register("members", pa.Table.from_pylist(rows))
        found = self.database.sql(f"""
            SELECT DISTINCT account_kind, list_sort(list_distinct(list(account))) FROM (
                SELECT row, account_kind, unnest(list_append(recipients, author)) AS account
                FROM ({union_of(self.events)}) WHERE len(recipients) > 0
            ) JOIN members USING (account_kind, account)
            GROUP BY row, account_kind, number HAVING min(account) <> max(account)""").fetchall()
        return [{self.identities[kind, value] for value in values} for kind, values in found]


def subject_of(kind: str, value: str) -> str:
    return f"{kind}:{value.lower()}"


def gather(inputs: Inputs) -> Evidence:
    evidence = Evidence(inputs.database)
    for source in inputs.sources:
        if source.meaning == EVENT:
            with leaving_out_damage(source, inputs.problems):
                events = events_of(source).select(duck.parquet)
                _add_events(evidence, inputs.memo, source.stream.connection.name, events)
    accounts, contacts = inputs.rows(ACCOUNT).to_pylist(), inputs.rows(CONTACT).to_pylist()
    evidence.profiles = accounts + contacts
    for row in accounts:
        if row["kind"] and row["id"]:
            _add_account(evidence, row)
    for row in contacts:
        _add_profile(evidence, CARD, f"{row['connection']}.{row['stream']}.{row['key']}", row)
    return evidence


def _add_events(evidence: Evidence, memo: Memo, connection: str, events: str) -> None:
    by_author = f"""
        SELECT account_kind, nullif(author, ''), min(author_spelling), author_name, from_owner,
            count(*), count(*) FILTER (automated), count(*) - count(occurred_at), {_SEEN}
        FROM ({events}) GROUP BY account_kind, author, author_name, from_owner ORDER BY ALL"""
    by_recipient = f"""
        SELECT account_kind, account, name, count(*), {_SEEN} FROM (
            SELECT account_kind, unnest(recipients) AS account, unnest(recipient_names) AS name,
                occurred_at, collected
            FROM ({events})
        ) WHERE account <> '' GROUP BY ALL"""
    queries = by_author, by_recipient
    # The files that a query names never change, so its text stands for all that it reads.
    summaries = memo.tables(
        ("authors", "recipients"),
        queries,
        lambda: [evidence.database.sql(query).to_arrow_table() for query in queries],
    )
    authors, recipients = (list(zip(*t.to_pydict().values(), strict=True)) for t in summaries)
    if recipients or any(author for _, author, *_ in authors):
        evidence.events.append(events)
    for kind, author, value, name, from_owner, count, automated, undated, *seen, run in authors:
        evidence.undated += undated
        evidence.authored += count if author or from_owner else 0
        if not author:
            evidence.owner.add(Activity(count, 0, *seen) if from_owner else Activity())
            continue
        identity = evidence.identity(kind, value, connection, run)
        identity.activity.add(Activity(count, 0, *seen))
        identity.automated_events += automated
        if name and name.lower() != author:
            identity.own_names[name] += count
        if from_owner and not (name and is_relayed(name)):
            identity.owner_because = "you sent from it"
    for kind, account, name, count, *seen, run in recipients:
        identity = evidence.identity(kind, account, connection, run)
        identity.activity.add(Activity(0, count, *seen))
        if name and name.lower() != account:
            identity.called[name] += count


def _add_account(evidence: Evidence, row: dict[str, Any]) -> None:
    identity = _add_profile(evidence, row["kind"], row["id"].strip(), row)
    identity.workspace = row["workspace"] or identity.workspace
    identity.is_bot |= bool(row["automated"])
    if row["is_owner"]:
        identity.owner_because = "it is the account that was collected"


def _add_profile(evidence: Evidence, kind: str, value: str, row: dict[str, Any]) -> Identity:
    place = row["connection"], row["collected"]
    identity = evidence.identity(kind, value, *place)
    if row["name"]:
        identity.own_names[row["name"]] += 1
    listed: dict[str, list[str]] = {PHONE: []}
    listed[EMAIL] = [text.strip() for text in row["emails"] or () if text and "@" in text]
    for text in filter(None, row["phones"] or ()):
        if len(digits := re.sub(r"\D", "", text)) >= 7:  # Fewer is an extension, or a short code.
            listed[PHONE].append("+" * text.lstrip().startswith("+") + digits)
    identity.listed += [evidence.identity(k, v, *place) for k in listed for v in listed[k]]
    return identity
