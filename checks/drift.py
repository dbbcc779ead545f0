"""Drift between runs: fields that go empty, and keys that go away."""

import math
from collections import Counter
from collections.abc import Iterator

from pdpp_pipeline.checks.findings import FIRST_PLACES, Outcome, Problem
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.ledger.streams import FullCollection, Place, missed_by_incremental_runs
from pdpp_pipeline.store.ledger.summaries import remembered
from pdpp_pipeline.store.traces.store import sequence_of

_SMALLEST_JUMP = 0.25
_FEWEST_NULLS = 5
_CHANCE = 0.001  # A jump must be less likely than this under the earlier rate.
_POOL_ROWS = 20  # Tiny runs are also judged together, or a trickle would never show.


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


def volume_steady(stream: StoredStream) -> Outcome:
    outcome, full = Outcome(), stream.facts.last_full
    if not any(facts.total.inserted for facts in stream.owner.facts.values()):
        step = (
            "If it has not been synced yet, run `pdpp sync {name}`. If it has, check that its"
            " settings lead to your files or your account."
        )
        message = "the connection has never had a row"
        outcome.problems.append(Problem("never_had_a_row", message, 0, next_step=step))
    if missing := _missing_keys(stream):
        outcome.problems.append(missing)
        if full and _keys_churned(full, stream.rows):
            missing.kind = "keys_churned"
            missing.message += f", while {full.inserted:,} new ones came: the keys churn"
            missing.next_step = (
                "The rows are probably doubled. Find what the keys depend on, such as the time"
                " zone or a file's path, and make it stable."
            )
    if full and full.found_what_was_missed:
        outcome.notes.append(missed_by_incremental_runs(stream.name, full))
        outcome.details["missed_by_incremental_runs"] = full
    return outcome


def _keys_churned(full: FullCollection, rows: int) -> bool:
    """Most old keys went and about as many new ones came: the same records under other names."""
    about_as_many = 2 * min(full.inserted, full.missing) >= max(full.inserted, full.missing, 1)
    return about_as_many and 2 * full.missing >= rows - full.inserted


def _missing_keys(stream: StoredStream) -> Problem | None:
    table = stream.owner.tables.side(stream.name, "missing")
    if not table.files or stream.declared.source_forgets:
        return None

    def count(_: list[str]) -> dict[str, Problem]:
        keys = duck.parquet(table.paths)
        first = f"SELECT _run_id, _offset FROM {keys} ORDER BY ALL LIMIT {FIRST_PLACES}"
        with duck.scratch() as database:
            by_year = dict(
                database.execute(f"SELECT year, count(*) FROM {keys} GROUP BY 1").fetchall()
            )
            places = [Place(*row) for row in database.execute(first).fetchall()]
        total = sum(by_year.values())
        years = sorted(year for year in by_year if year)
        span = f" of {years[0]}{f' to {years[-1]}' if len(years) > 1 else ''}" if years else ""
        message = f"a full collection lacked {counted(total, 'earlier key')}{span}"
        return {stream.name: Problem("keys_missing", message, total, None, places, by_year)}

    home, name = stream.connection.home, stream.connection.name
    marks = {stream.name: " ".join(file.path for file in table.files)}
    return remembered(home, name, f"missing {table.path.name}", marks, Problem, count)[stream.name]
