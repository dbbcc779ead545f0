"""What becomes of a record, given what its key held before. This is the rules' one statement.

The lake applies them as SQL. A replay and `pdpp verify` write no table, and apply them in memory.
"""

from collections.abc import Hashable, Mapping
from typing import Literal

Outcome = Literal["inserted", "updated", "unchanged", "deleted"]
Held = Literal["nothing", "tombstone", "same", "different"]

# By what the key held: the outcome of an upsert, and that of a delete.
_MUTABLE: dict[Held, tuple[Outcome, Outcome]] = {
    "tombstone": ("inserted", "unchanged"),
    "nothing": ("inserted", "deleted"),
    "same": ("unchanged", "deleted"),
    "different": ("updated", "deleted"),
}
_APPEND_ONLY: dict[Held, tuple[Outcome, Outcome]] = {
    "nothing": ("inserted", "unchanged"),
    "same": ("unchanged", "unchanged"),
    "different": ("unchanged", "unchanged"),
}


def outcome_sql(append_only: bool, tests: Mapping[Held, str]) -> str:
    """Over a column `deleted`. The first of `tests` that is true says what the key held."""
    rules = _APPEND_ONLY if append_only else _MUTABLE
    branches = (
        f"WHEN {test} THEN if(deleted, '{rules[held][1]}', '{rules[held][0]}')"
        for held, test in tests.items()
    )
    return f"CASE {' '.join(branches)} END"


class KeyStates:
    """What each key of one stream holds, starting from an empty table."""

    def __init__(self, append_only: bool) -> None:
        self._rules = _APPEND_ONLY if append_only else _MUTABLE
        self._contents: dict[Hashable, object] = {}

    def land(self, key: Hashable, content: object) -> Outcome:
        """`content` is the record or a digest of it, and None for a delete."""
        held: Held = "nothing"
        if key in self._contents:
            before = self._contents[key]
            held = "tombstone" if before is None else "same" if before == content else "different"
        outcome = self._rules[held][content is None]
        if outcome != "unchanged":
            self._contents[key] = content
        return outcome
