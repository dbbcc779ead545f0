"""The owner's corrections to the joined tables. They are kept in the connections' journals."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.store.journal import (
    DECISION_VERSION,
    Action,
    append_action,
    key_digest,
    read_journal,
)


@dataclass(frozen=True)
class Decision:
    verb: str
    subjects: tuple[str, ...]  # Digests, so that no record's value is in the journal.
    value: str | None  # The owner's own words, such as a name.
    at: datetime


def decide(
    home: Home,
    connections: Iterable[str],
    join: str,
    verb: str,
    subjects: Sequence[str],
    value: str | None = None,
) -> None:
    """It goes to each connection that it is about, so it holds while any of them is there."""
    names = sorted(set(connections))
    with ExitStack() as locks:
        for name in names:
            locks.enter_context(locked(home, name))
        action = Action(
            version=DECISION_VERSION,
            action="decide",
            at=system_clock(),
            after_sequence=0,
            join=join,
            verb=verb,
            subjects=tuple(key_digest(home, subject) for subject in subjects),
            value=value,
        )
        for name in names:
            append_action(home, name, action)


def decisions_of(home: Home, connection: str, join: str) -> list[Decision]:
    return [
        Decision(action.verb or "", action.subjects, action.value, action.at)
        for action in read_journal(home, connection)
        if action.join == join
    ]


def count_quoting(home: Home, connection: str, quotes: Callable[[str], bool]) -> int:
    return sum(bool(a.value and quotes(a.value)) for a in read_journal(home, connection))


def drop_quoting(home: Home, connection: str, quotes: Callable[[str], bool]) -> None:
    """Removes the decisions whose words repeat something that is being forgotten."""
    with locked(home, connection):
        kept = [a for a in read_journal(home, connection) if not (a.value and quotes(a.value))]
        write_file(home.journal(connection), msgspec.json.Encoder().encode_lines(kept))
