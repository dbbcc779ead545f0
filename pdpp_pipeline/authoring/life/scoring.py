"""Holds the joined tables of an invented life to its truth."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from duckdb import DuckDBPyConnection as Database

_SPENDING = """SELECT strftime(date, '%Y-%m'), -sum(amount) FROM payments
    WHERE kind IN ('purchase', 'refund', 'fee') GROUP BY ALL"""
_CHARGES = """SELECT account, date::TEXT, amount, l.key
    FROM payments JOIN payment_links AS l ON payment_id = id WHERE source = 'order' AND in_bank"""
_ONLY_IN_BANK = "SELECT account, date::TEXT, amount FROM payments WHERE NOT in_budget"
_ONLY_IN_BUDGET = """SELECT key, account, amount FROM payments
    WHERE NOT in_bank AND description <> 'Starting Balance'"""
_MERCHANTS = "SELECT account, date::TEXT, amount, description, merchant FROM payments WHERE in_bank"


@dataclass(frozen=True)
class Tally:
    right: int = 0
    found: int = 0
    true: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.right + other.right, self.found + other.found, self.true + other.true)

    @property
    def precision(self) -> float:
        return self.right / self.found if self.found else 1

    @property
    def recall(self) -> float:
        return self.right / self.true if self.true else 1


def _tally(found: Iterable[Iterable[Any]], true: Iterable[Iterable[Any]]) -> Tally:
    ours, theirs = Counter(map(tuple, found)), Counter(map(tuple, true))
    return Tally((ours & theirs).total(), ours.total(), theirs.total())


def score_payments(db: Database, truth: Mapping[str, Any]) -> dict[str, Tally]:
    """Equal rows of one day are interchangeable, and so are an entry and its double."""
    cash = set(truth["cash"])
    only_in_budget = db.sql(_ONLY_IN_BUDGET).fetchall()
    true_merchants = {(*row[:3], *row[3].split()): row[4] for row in truth["merchants"]}
    both = Counter(
        (row[4], true_merchants[key])
        for row in db.sql(_MERCHANTS).fetchall()
        if (key := (*row[:3], *row[3].split())) in true_merchants
    )
    ours, theirs = Counter[str](), Counter[str]()
    for (found, true), count in both.items():
        ours[found] += count
        theirs[true] += count
    groups: list[Counter[Any]] = [both, ours, theirs]
    return {
        "months": _tally(db.sql(_SPENDING).fetchall(), truth["spending"].items()),
        "charges": _tally(db.sql(_CHARGES).fetchall(), truth["charges"]),
        "only in the bank": _tally(db.sql(_ONLY_IN_BANK).fetchall(), truth["only_in_bank"]),
        "only in the budget": _tally(
            ([key] if key in cash else rest for key, *rest in only_in_budget),
            [[key] for key in cash] + [[row[1], row[3]] for row in truth["entered_twice"]],
        ),
        "merchants, by pairs": Tally(
            *(sum(n * (n - 1) // 2 for n in each.values()) for each in groups)
        ),
    }


def score_people(db: Database, truth: Mapping[str, Any]) -> Tally:
    """By pairs of addresses and accounts. A join to a list or a relay is a false one."""

    def pairs(people: Iterable[list[list[str]]]) -> list[tuple[Any, Any]]:
        return [pair for each in people for pair in combinations(sorted(map(tuple, each)), 2)]

    query = "SELECT list([kind, value]) FROM identities WHERE kind <> 'phone' GROUP BY person_id"
    return _tally(pairs(each for (each,) in db.sql(query).fetchall()), pairs(truth["people"]))
