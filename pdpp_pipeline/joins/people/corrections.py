"""Finding a person by what the owner types, and joining, splitting and renaming people."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.joins.decisions import decide
from pdpp_pipeline.joins.people import JOIN
from pdpp_pipeline.joins.people.evidence import subject_of
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.joins.timeline import OWNER

_CHOICES_SHOWN = 8
_PLAIN = "strip_accents(lower({}))".format
# From the most exact. The first that anyone meets decides.
_MATCHES = (
    "id = $who",
    "id IN (SELECT person_id FROM identities WHERE lower(value) = lower($who))",
    f"{_PLAIN('name')} = {_PLAIN('$who')}",
    "is_owner AND lower($who) = 'me'",
    f"contains({_PLAIN('name')}, {_PLAIN('$who')})",
)


@dataclass(frozen=True)
class Found:
    id: str
    name: str


def find_person(database: duckdb.DuckDBPyConnection, who: str) -> Found:
    """By id, address, account, name, or part of a name. It never picks one of several."""
    for condition in _MATCHES if who.strip() else ():
        query = f"SELECT id, name FROM people WHERE {condition} ORDER BY sent_count DESC, id"
        found = [Found(*row) for row in database.execute(query, {"who": who.strip()}).fetchall()]
        if len(found) == 1:
            return found[0]
        if found:
            choices = ", ".join(f"{each.name} ({each.id})" for each in found[:_CHOICES_SHOWN])
            raise UsageError(
                f"{who!r} could be {len(found)} people: {choices}. Give an id or an address."
            )
    raise UsageError(f"No person has the name, address or id {who!r}. See `pdpp people`.")


def join(home: Home, people: Sequence[str]) -> str:
    """The first keeps their id. Naming one person confirms their likely links."""
    found = _decide_about_people(home, people, "join")
    if len(found) == 1:
        return f"All the addresses and accounts of {found[0].name} are confirmed as theirs."
    return f"{' and '.join(each.name for each in found)} are now one person."


def rename(home: Home, who: str, name: str) -> str:
    if not name.strip():
        raise UsageError("The new name is empty. Give one.")
    (found,) = _decide_about_people(home, [who], "rename", name.strip())
    return f"{found.name} is now called {name.strip()}."


def split(home: Home, accounts: Sequence[str]) -> str:
    """Together, they become a person of their own."""
    with Joined(home).open("identities") as database:
        query = "SELECT kind, value, connections FROM identities WHERE lower(value) = lower(?)"
        rows = {text: database.execute(query, [text.strip()]).fetchall() for text in accounts}
    for text, found in rows.items():
        if not found:
            raise UsageError(
                f"{text!r} is no address or account. `pdpp people NAME` lists those of a person."
            )
    found = [row for each in rows.values() for row in each]
    subjects = [subject_of(kind, value) for kind, value, _ in found]
    decide(home, (name for *_, names in found for name in names), JOIN.name, "split", subjects)
    verb = "is" if len(found) == 1 else "are"
    return f"{' and '.join(value for _, value, _ in found)} {verb} now a separate person."


def _decide_about_people(
    home: Home, people: Sequence[str], verb: str, value: str | None = None
) -> list[Found]:
    joined = Joined(home)
    with joined.open("people", "identities") as database:
        found = list(dict.fromkeys(find_person(database, who) for who in people))
        query = "SELECT kind, value, connections FROM identities WHERE person_id = ? ORDER BY ALL"
        rows = [row for each in found for row in database.execute(query, [each.id]).fetchall()]
    subjects = [OWNER] * any(each.id == OWNER for each in found)
    subjects += [subject_of(kind, account) for kind, account, _ in rows]
    connections = {name for *_, names in rows for name in names} or joined.connections
    decide(home, connections, JOIN.name, verb, subjects, value)
    return found
