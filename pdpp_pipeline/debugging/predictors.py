"""The condition on another field that best tells a field's null rows from the rest."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import duckdb
from msgspec import Struct

from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.store.lake.layout import Column, Layout

_LONGEST_VALUE, _MOST_VALUES, _FEWEST_ROWS = 80, 4, 2
_WEAKEST, _LEAST_CHI_SQUARED = 0.3, 15  # For each value: many conditions are tried.
_FEWEST_TO_CONFINE = 5
# A field that is null in the same rows is more often a fellow symptom than the cause.
_SYMPTOM_WEIGHT = 0.7
_YEAR_WEIGHT = _NEGATION_WEIGHT = 0.99


class Predictor(Struct):
    field: str
    values: list[str]
    condition: str
    rows: int  # Those that meet the condition,
    nulls: int  # and the nulls among them.
    strength: float  # The phi coefficient: 1 is a perfect split.
    sentence: str


class _Candidate(NamedTuple):
    field: str
    values: list[str]
    condition: str
    rows: int
    nulls: int
    weight: float = 1


def best_predictor(
    database: duckdb.DuckDBPyConnection, layout: Layout, target: Column, rows: int, nulls: int
) -> Predictor | None:
    """Of the view `live`. None when nothing does better than chance would."""
    search = _Search(database, f"{quoted(target.name)} IS NULL", rows, nulls)
    candidates = list(search.undeclared(layout))
    for column in layout.columns:
        if column is not target and (column.field,) != layout.primary_key:
            candidates += [*search.by_value(column), *search.by_presence(column)]
    best = max(
        filter(search.is_telling, candidates),
        key=lambda candidate: search.strength(candidate) * candidate.weight,
        default=None,
    )
    if best is None:
        return None
    elsewhere = nulls - best.nulls
    within = "every row" if best.nulls == best.rows else f"{best.nulls:,} of the {best.rows:,} rows"
    rest = f"{elsewhere:,} of the other {rows - best.rows:,}" if elsewhere else "no other"
    sentence = f"null in {within} where {best.condition}, and in {rest}"
    return Predictor(*best[:5], round(search.strength(best), 3), sentence)


class _Search:
    def __init__(
        self, database: duckdb.DuckDBPyConnection, is_null: str, rows: int, nulls: int
    ) -> None:
        self._database, self._is_null, self._rows, self._nulls = database, is_null, rows, nulls

    def strength(self, candidate: _Candidate) -> float:
        rows, nulls = self._rows, self._nulls
        spread = candidate.rows * (rows - candidate.rows) * nulls * (rows - nulls)
        excess = candidate.nulls * rows - candidate.rows * nulls
        return excess / math.sqrt(spread) if spread else 0

    def is_telling(self, candidate: _Candidate) -> bool:
        if candidate.rows == candidate.nulls == self._nulls < self._rows:
            return candidate.rows >= _FEWEST_ROWS
        strength = self.strength(candidate)
        needed = _LEAST_CHI_SQUARED * max(len(candidate.values), 1)
        # Rare nulls correlate weakly with anything, but may still all lie in one small group.
        holds_all = candidate.nulls == self._nulls >= _FEWEST_TO_CONFINE
        is_strong = strength >= _WEAKEST or (holds_all and 2 * candidate.rows <= self._rows)
        return is_strong and self._rows * strength**2 >= needed

    def by_value(self, column: Column) -> Iterator[_Candidate]:
        if column.is_list or column.kind == "json":
            return
        field, name = column.field, quoted(column.name)
        value, verb, weight = f"{name}::VARCHAR", "is", 1.0
        if column.kind in ("date-time", "date"):
            value, verb, weight = f"year({name})::VARCHAR", "is in", _YEAR_WEIGHT
        groups = self._groups(f"CASE WHEN length({value}) <= {_LONGEST_VALUE} THEN {value} END")
        values, rows, nulls = list[str](), 0, 0
        for text, more_rows, more_nulls in groups[:_MOST_VALUES]:
            values, rows, nulls = [*values, text], rows + more_rows, nulls + more_nulls
            shown = " or ".join(map(_shown, values))
            yield _Candidate(field, values, f"{field} {verb} {shown}", rows, nulls, weight)
        for text, rows, nulls in groups[-1:]:
            condition = f"{field} {verb.replace('is', 'is not')} {_shown(text)}"
            rest = self._rows - rows, self._nulls - nulls
            yield _Candidate(field, [text], condition, *rest, weight * _NEGATION_WEIGHT)

    def by_presence(self, column: Column) -> Iterator[_Candidate]:
        field = column.field
        state = f"if({quoted(column.name)} IS NULL, 'is null', 'has a value')"
        for text, rows, nulls in self._groups(state):
            yield _Candidate(field, [], f"{field} {text}", rows, nulls, _SYMPTOM_WEIGHT)

    def undeclared(self, layout: Layout) -> Iterator[_Candidate]:
        """A field that comes where this one goes is often the same one, renamed."""
        for field, rows, nulls in self._groups("unnest(json_keys(_rescued))"):
            if field not in layout.by_field:
                yield _Candidate(field, [], f"the undeclared field {field} is sent", rows, nulls)

    def _groups(self, value: str) -> list[tuple[str, int, int]]:
        """The values with the most nulls beyond their share, then the one with the fewest."""
        excess = f"nulls - n * {self._nulls / self._rows!r}::DOUBLE"
        query = f"""
            SELECT max(({excess}, value, n, nulls), {2 * _MOST_VALUES}),
                   min(({excess}, value, n, nulls))
            FROM (SELECT value, count(*) AS n, count(*) FILTER (is_null) AS nulls
                  FROM (SELECT {value} AS value, {self._is_null} AS is_null FROM live)
                  WHERE value IS NOT NULL GROUP BY value HAVING n >= {_FEWEST_ROWS})"""
        ((most, fewest),) = self._database.execute(query).fetchall()
        return [group[1:] for group in dict.fromkeys([*most, fewest])] if most else []


def _shown(value: str) -> str:
    return value if value.strip() else f'"{value}"'
