"""Fields that go empty: from some run on, or for one type of record."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, product

import msgspec

from pdpp_pipeline.checks.field_names import has_word
from pdpp_pipeline.checks.findings import FIRST_PLACES, Problem, first_places
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.layout import Column
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.traces.store import sequence_of

_SMALLEST_JUMP = 0.25
_FEWEST_NULLS = 5
_CHANCE = 0.001  # A jump must be less likely than this under the earlier rate.
_POOL_ROWS = 20  # Tiny runs are also judged together, or a trickle would never show.
_MAIN_TEXTS = ("content", "text", "body", "message")
_TYPES_WITH_NO_TEXT = "image|photo|picture|video|audio|voice|sticker|media|file|attachment|delet"
_STRAY_NULLS = 0.05
_MOST_TYPES = 100


class _TypeShare(msgspec.Struct, array_like=True):
    """The rows of one type in one file, and how many of them have no text."""

    type: int
    rows: int
    nulls: int
    places: list[Place]


def null_rate_jumps(stream: StoredStream) -> Iterator[Problem]:
    """Each run's live rows against those of the runs before it.

    History cannot dilute a bad run, and the finding stays until its rows are fixed.
    """
    rows: Counter[str] = Counter()
    empty: dict[str, Counter[str]] = {field: Counter() for field in stream.layout.by_field}
    for summary in stream.summaries:
        for run_id, run in summary.runs.items():
            rows[run_id] += run.rows
            for field, count in run.empty.items():
                empty[field][run_id] += count
    runs = sorted(rows, key=sequence_of)
    for field, nulls in empty.items():
        jumped = _runs_that_jumped(runs, rows, nulls) if nulls.total() >= _FEWEST_NULLS else []
        if not jumped:
            continue
        before = runs[: runs.index(jumped[0])]
        count = sum(nulls[run] for run in jumped)
        rate = count / sum(rows[run] for run in jumped)
        usual = sum(nulls[run] for run in before) / sum(rows[run] for run in before)
        message = f"the null rate of {field} jumped from {usual:.0%} to {rate:.0%} in {jumped[0]}"
        places = _first_nulls(stream, field, next(run for run in jumped if nulls[run]))
        yield Problem("null_rate_jump", message, count, field, places)


def _runs_that_jumped(runs: list[str], rows: Counter[str], nulls: Counter[str]) -> list[str]:
    jumped: list[str] = []
    pool: list[str] = []
    usual_rows = usual_nulls = 0
    for run in runs:
        pooled_rows, pooled_nulls = sum(rows[r] for r in pool), sum(nulls[r] for r in pool)
        if _is_jump(rows[run], nulls[run], usual_rows + pooled_rows, usual_nulls + pooled_nulls):
            jumped.append(run)
            continue
        pool.append(run)
        pooled_rows, pooled_nulls = pooled_rows + rows[run], pooled_nulls + nulls[run]
        if _is_jump(pooled_rows, pooled_nulls, usual_rows, usual_nulls):
            jumped, pool = [*jumped, *pool], []
        elif pooled_rows >= _POOL_ROWS or not usual_rows:
            usual_rows, usual_nulls, pool = usual_rows + pooled_rows, usual_nulls + pooled_nulls, []
    return sorted(jumped, key=sequence_of)


def _is_jump(rows: int, nulls: int, usual_rows: int, usual_nulls: int) -> bool:
    if nulls < _FEWEST_NULLS or not usual_rows:
        return False
    rate, usual = nulls / rows, (usual_nulls + 0.5) / (usual_rows + 1)
    if rate - usual < _SMALLEST_JUMP:
        return False
    # Chernoff's bound on the binomial tail.
    divergence = rate * math.log(rate / usual)
    divergence += (1 - rate) * math.log((1 - rate) / (1 - usual)) if rate < 1 else 0
    return math.exp(-rows * divergence) < _CHANCE


def _first_nulls(stream: StoredStream, field: str, run_id: str) -> list[Place]:
    files = zip(stream.table.paths, stream.summaries, strict=True)
    paths = [path for path, summary in files if run_id in summary.runs]
    query = f"""
        SELECT _run_id, _offset FROM {duck.parquet(paths)}
        WHERE _run_id = {sql_text(run_id)} AND {quoted(stream.layout.by_field[field].name)} IS NULL
          AND NOT coalesce(list_contains(json_keys(_rescued), {sql_text(field)}), false)
        ORDER BY _offset LIMIT {FIRST_PLACES}"""
    with duck.scratch() as database:
        return [Place(*row) for row in database.execute(query).fetchall()]


def nulls_of_one_type(stream: StoredStream) -> Iterator[Problem]:
    """A record's text that one type of record never has, while all other types do.

    It needs no earlier run. Other fields often belong to some types only, and are not judged.
    """
    texts = [c for c in stream.layout.columns if _is_main_text(stream, c)]
    types = [
        c
        for c in stream.layout.columns
        if c.kind == "string" and not c.is_list and has_word(c.field, "type kind subtype")
    ]
    for text, type_ in product(texts, types):
        if (
            text is type_
            or not _FEWEST_NULLS <= stream.rows - stream.filled[text.field] < stream.rows
        ):
            continue
        topic, count = f"types 1 {text.field} {type_.field}", partial(_by_type, text, type_)
        shares = list(chain(*stream.per_file(topic, stream.table, list[_TypeShare], count)))
        rows, nulls = Counter[int](), Counter[int]()
        for share in shares:
            rows[share.type] += share.rows
            nulls[share.type] += share.nulls
        empty = {t for t in rows if nulls[t] == rows[t] >= _FEWEST_NULLS}
        lost = sum(nulls[t] for t in empty)
        others, other_nulls = rows.total() - lost, nulls.total() - lost
        if lost and others >= _FEWEST_NULLS and other_nulls <= _STRAY_NULLS * others:
            places = first_places(at for s in shares if s.type in empty for at in s.places)
            which = "one value" if len(empty) == 1 else f"{len(empty)} values"
            message = f"{text.field} is null in all {lost:,} rows with {which} of {type_.field}"
            yield Problem("null_for_one_type", message, lost, text.field, places)


def _is_main_text(stream: StoredStream, column: Column) -> bool:
    declared = stream.declared
    if column.kind != "string" or column.is_list or declared.is_sparse(column.field):
        return False
    return column.field.lower() in _MAIN_TEXTS or column.field in declared.required


def _by_type(text: Column, type_: Column, files: str) -> dict[int, list[_TypeShare]]:
    """A type is a record's value, so its hash stands for it."""
    kind = quoted(type_.name)
    is_null = f"""{quoted(text.name)} IS NULL
        AND NOT coalesce(list_contains(json_keys(_rescued), {sql_text(text.field)}), false)"""
    query = f"""
        SELECT file_index, md5_number_lower({kind}), count(*), count(*) FILTER ({is_null}),
               min((_run_id, _offset), {FIRST_PLACES}) FILTER ({is_null})
        FROM {files} WHERE NOT regexp_matches(lower({kind}), {sql_text(_TYPES_WITH_NO_TEXT)})
        GROUP BY 1, 2 QUALIFY row_number() OVER (PARTITION BY file_index ORDER BY count(*) DESC)
            <= {_MOST_TYPES}"""
    found: dict[int, list[_TypeShare]] = {}
    with duck.scratch() as database:
        for file, digest, rows, nulls, places in database.execute(query).fetchall():
            share = _TypeShare(digest, rows, nulls, [Place(*place) for place in places or ()])
            found.setdefault(file, []).append(share)
    return found
