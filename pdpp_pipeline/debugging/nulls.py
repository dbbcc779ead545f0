"""Why a field is null: in which way, since which run, and where to see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import duckdb
from msgspec import Struct

from pdpp_pipeline.debugging.predictors import Predictor, best_predictor
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import quoted, sql_text, table_name
from pdpp_pipeline.home.settings.connection import Connection, suggestion
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import DamagedTable, Table
from pdpp_pipeline.store.lake.layout import Column, layout_of
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces.store import sequence_of

Cause = Literal["absent", "sent_as_null", "rescued"]
CAUSES: dict[Cause, str] = {
    "absent": "The record did not have the field.",
    "sent_as_null": "The connector sent null.",
    "rescued": "The value did not fit the column, and is kept in _rescued.",
}
_SAMPLES = 3
_SMALLEST_JUMP, _SMALLEST_FACTOR, _STANDARD_ERRORS = 0.2, 3, 3


class Sample(Struct):
    cause: Cause
    key: str
    run_id: str
    offset: int


class RunShare(Struct):
    """The rows that a run wrote, and how many of those were null and still are."""

    run_id: str
    rows: int
    nulls: int


class NullReport(Struct, kw_only=True):
    connection: str
    stream: str
    field: str
    rows: int
    nulls: int = 0
    absent: int = 0
    sent_as_null: int = 0
    rescued: int = 0
    emptied: int = 0  # Of the nulls, those that had a value until an update.
    began_in: str | None = None
    runs: list[RunShare] = []
    predictor: Predictor | None = None
    samples: list[Sample] = []
    sparse: str | None = None  # The manifest's reason why the field may be empty.

    @property
    def headline(self) -> str:
        if not self.rows:
            return f"{self.connection}.{self.stream} has no rows."
        if not self.nulls:
            return f"{self.field} is null in none of {counted(self.rows, 'row')}."
        return f"{self.field} is null in {self.nulls:,} of {counted(self.rows, 'row')}."

    @property
    def onset(self) -> str:
        index = [run.run_id for run in self.runs].index(self.began_in or "")
        run, earlier = self.runs[index], self.runs[:index]
        then = f"{run.nulls:,} of the {counted(run.rows, 'row')} that it wrote"
        if not earlier:
            return f"It began with the first run that sent any row, {run.run_id}: {then}."
        nulls, rows = sum(r.nulls for r in earlier), sum(r.rows for r in earlier)
        return f"It began in {run.run_id}: {then}, against {nulls:,} of {rows:,} before."

    @property
    def remarks(self) -> list[str]:
        if not self.nulls:
            return []
        if self.predictor is not None:
            pattern = f"It is {self.predictor.sentence}."
        elif self.nulls == self.rows:
            pattern = "No row has a value, so no other field can tell them apart."
        else:
            pattern = "No other field predicts it."
        remarks = [pattern, self.onset]
        if self.emptied:
            remarks.append(
                f"An update took the value from {counted(self.emptied, 'row')}. What was there is"
                f" in {self.connection}.{table_name(self.stream)}__versions."
            )
        return remarks + ([f"The manifest allows it: {self.sparse}"] if self.sparse else [])


def stream_named(connection: Connection, name: str) -> Stream:
    """By its own name, or by its table's."""
    streams = connection.manifest.streams
    if found := streams.get(name) or {table_name(n): s for n, s in streams.items()}.get(name):
        return found
    raise UsageError(f"{connection.name} has no stream {name!r}. {suggestion(name, streams)}")


def why_null(connection: Connection, stream_name: str, field: str) -> NullReport:
    stream = stream_named(connection, stream_name)
    tables = Tables(connection.home.lake / connection.name)
    live = tables.live(stream.name)
    layout = live.layout or layout_of(stream)
    column = layout.by_field.get(field) or {c.name: c for c in layout.columns}.get(field)
    with _database(connection, live) as database:
        if column is None:
            raise _unknown_field(database, live, stream, field)
        reason = stream.fields.get(column.field, {}).get("x_pdpp_sparse")
        report = NullReport(
            connection=connection.name,
            stream=stream.name,
            field=column.field,
            rows=live.rows,
            sparse=reason if isinstance(reason, str) else None,
        )
        if live.files:
            database.execute(f"CREATE VIEW live AS FROM {duck.parquet(live.paths)}")
            _split_by_cause(database, column, report)
        if report.nulls:
            # An append-only stream's versions are repeats that never were rows.
            versions = None if layout.append_only else tables.side(stream.name, "versions")
            report.runs = _shares(database, column, versions)
            report.began_in = _onset(report.runs)
            report.predictor = best_predictor(database, layout, column, report.rows, report.nulls)
    return report


@contextmanager
def _database(connection: Connection, live: Table) -> Iterator[duckdb.DuckDBPyConnection]:
    with duck.scratch(connection.home.staging / "sql") as database:
        try:
            yield database
        except duckdb.Error as error:
            if not duck.means_damage(error):
                raise
            raise DamagedTable(live.path, "a file is damaged") from None


def _is_rescued(field: str) -> str:
    return f"list_contains(json_keys(_rescued), {sql_text(field)})"


def _unknown_field(
    database: duckdb.DuckDBPyConnection, live: Table, stream: Stream, field: str
) -> UsageError:
    query = f"SELECT count(*) FROM {duck.parquet(live.paths)} WHERE {_is_rescued(field)}"
    if live.files and (count := database.execute(query).fetchall()[0][0]):
        return UsageError(
            f"The manifest does not declare {field!r}, so it has no column. Its values are in"
            f" _rescued, in {counted(count, 'row')}. Declare it, and it becomes one."
        )
    return UsageError(f"{stream.name} has no field {field!r}. {suggestion(field, stream.fields)}")


def _split_by_cause(
    database: duckdb.DuckDBPyConnection, column: Column, report: NullReport
) -> None:
    def listed_in(marks: str) -> str:
        return f"list_contains({marks}::JSON::VARCHAR[], {sql_text(column.field)})"

    query = f"""
        SELECT CASE WHEN {listed_in("_absent")} THEN 'absent'
                    WHEN {_is_rescued(column.field)} THEN 'rescued' ELSE 'sent_as_null' END,
               count(*), count(*) FILTER ({listed_in("_emptied")}),
               min((_run_id, _offset, _key), {_SAMPLES})
        FROM live WHERE {quoted(column.name)} IS NULL GROUP BY 1 ORDER BY 2 DESC, 1"""
    for cause, count, emptied, firsts in database.execute(query).fetchall():
        setattr(report, cause, count)
        report.nulls += count
        report.emptied += emptied
        report.samples += [Sample(cause, key, run_id, offset) for run_id, offset, key in firsts]


def _shares(
    database: duckdb.DuckDBPyConnection, column: Column, versions: Table | None
) -> list[RunShare]:
    """Earlier versions count, since any update moves a row to a later run."""
    is_null = f"{quoted(column.name)} IS NULL"
    written = f"SELECT _run_id, {is_null} AS is_null FROM live"
    if versions is not None and versions.files:
        written += f"""
            UNION ALL SELECT _run_id, {is_null} FROM {duck.parquet(versions.paths)}
            WHERE NOT {is_null} OR _key IN (SELECT _key FROM live WHERE {is_null})"""
    query = f"SELECT _run_id, count(*), count(*) FILTER (is_null) FROM ({written}) GROUP BY 1"
    shares = [RunShare(*row) for row in database.execute(query).fetchall()]
    return sorted(shares, key=lambda share: sequence_of(share.run_id))


def _onset(runs: list[RunShare]) -> str:
    """The run from which on the rate stands out most from that before, if most nulls came since.

    Where no run does so beyond chance, it is the first with any.
    """
    all_rows, all_nulls = sum(run.rows for run in runs), sum(run.nulls for run in runs)
    best = float(_STANDARD_ERRORS**2), next(run.run_id for run in runs if run.nulls)
    rows = nulls = 0
    for run in runs:
        if rows and 2 * nulls < all_nulls and run.nulls:
            usual, rate = nulls / rows, run.nulls / run.rows
            # By itself, or with all later runs: the nulls may have stopped, or come in a trickle.
            spans = (run.rows, run.nulls), (all_rows - rows, all_nulls - nulls)
            if rate >= min(_SMALLEST_FACTOR * usual, usual + _SMALLEST_JUMP):
                score = max(_chi_squared(rows, nulls, *span) for span in spans)
                best = (score, run.run_id) if score > best[0] else best
        rows, nulls = rows + run.rows, nulls + run.nulls
    return best[1]


def _chi_squared(rows: int, nulls: int, later_rows: int, later_nulls: int) -> float:
    """How far a higher rate in the later rows is beyond chance."""
    rise, rate = (
        later_nulls / later_rows - nulls / rows,
        (nulls + later_nulls) / (rows + later_rows),
    )
    return rise**2 / (rate * (1 - rate) * (1 / rows + 1 / later_rows)) if rise > 0 else 0
