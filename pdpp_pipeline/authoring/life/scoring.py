"""How right the joined people are, against a life's truth."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import duckdb

from pdpp_pipeline.authoring.life.money.scoring import Tally

_Account = tuple[str, ...]


def score_people(database: duckdb.DuckDBPyConnection, truth: dict[str, Any]) -> Tally:
    """By pairs of addresses and accounts. A join to a list or a relay is a false one."""
    query = "SELECT list([kind, value]) FROM identities WHERE kind <> 'phone' GROUP BY person_id"
    found = _pairs(accounts for (accounts,) in database.sql(query).fetchall())
    true = _pairs(truth["people"])
    return Tally(right=len(found & true), found=len(found), true=len(true))


def _pairs(people: Iterable[list[list[str]]]) -> set[tuple[_Account, _Account]]:
    return {pair for each in people for pair in combinations(sorted(map(tuple, each)), 2)}
