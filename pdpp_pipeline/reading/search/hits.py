"""What a search returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins.timeline import OWNER
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.reading.facts import Facts
from pdpp_pipeline.reading.search.request import ACCOUNT, Request

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, kw_only=True)
class Hit:
    connection: str
    stream: str
    key: str
    snippet: str
    time: str | None = None
    person_id: str | None = None  # Of who wrote it.
    person: str | None = None
    thread: str | None = None
    title: str | None = None
    part_of: str | None = None  # The key of the message or order whose time and person it has.


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How many of the searched texts have vectors."""

    model: str | None  # None before the first `pdpp index`.
    embedded: int
    texts: int

    def __str__(self) -> str:
        if self.model is None:
            return "There is no index of meanings, so this went by words. `pdpp index` makes one."
        texts = counted(self.texts, "text")
        if self.embedded == self.texts:
            return f"The index of meanings covers {self.embedded:,} of {texts} (100%)."
        return (
            f"The index of meanings covers {self.embedded:,} of {texts}"
            f" ({100 * self.embedded // self.texts}%). The others were found by their words only."
            " `pdpp index` adds them, the newest first."
        )


class Hits(list[Hit]):
    """The best first."""

    def __init__(
        self, hits: Iterable[Hit] = (), notes: Iterable[str] = (), coverage: Coverage | None = None
    ) -> None:
        super().__init__(hits)
        self.notes = list(dict.fromkeys(notes))  # What the search covered and left out.
        self.coverage = coverage  # None in a search by words.


@dataclass(frozen=True)
class Match:
    facts: Facts
    place: int
    snippet: str


def described(request: Request, matches: list[Match]) -> list[Hit]:
    rows = [match.facts.row(match.place) for match in matches]
    people = _people(request, rows)
    hits = []
    for match, row in zip(matches, rows, strict=True):
        stream = match.facts.index.stream
        otherwise = people.get(OWNER) if row["from_owner"] else None
        person_id, person = people.get(row["author"]) or otherwise or (None, None)
        hits.append(
            Hit(
                connection=stream.connection.name,
                stream=stream.name,
                snippet=match.snippet,
                time=_instant(row["time"]),
                person_id=person_id,
                person=person,
                **{name: row[name] for name in ("key", "thread", "title", "part_of")},
            )
        )
    return hits


def _people(request: Request, rows: list[dict[str, Any]]) -> dict[str, tuple[str, str]]:
    """Ids and names, by account. They are looked up now, so that joining two people shows."""
    if not any(row["author"] or row["from_owner"] for row in rows):
        return {}
    query = f"""
        SELECT {ACCOUNT} AS account, id, name FROM identities JOIN people ON id = person_id
        WHERE list_contains(?, account)
        UNION ALL SELECT id, id, name FROM people WHERE is_owner"""
    with request.joined.open("people", "identities") as database:
        found = database.execute(query, [[row["author"] or "" for row in rows]]).fetchall()
    return {account: (person_id, name) for account, person_id, name in found}


def _instant(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    try:
        return format_instant(_EPOCH + timedelta(microseconds=microseconds))
    except OverflowError:  # A number that was no count of seconds.
        return None
