"""Holding the lake to the counts, sums and balances that the source, or the owner, gave."""

import hashlib
import os
from collections import defaultdict

import duckdb
import msgspec
import pyarrow as pa

from pdpp_pipeline.checks.findings import Outcome, Problem
from pdpp_pipeline.checks.periods import period_text
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.settings.model import OwnerTotal
from pdpp_pipeline.protocol.messages import Period, Total
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.digests import file_stamp
from pdpp_pipeline.store.lake.layout import INSTANT
from pdpp_pipeline.store.lake.values import carefully
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.ledger.summaries import remembered
from pdpp_pipeline.store.ledger.totals import StoredTotal, stored_totals, total_id
from pdpp_pipeline.store.ledger.years import period_of

_MOST_PROBLEMS = 200
_VERSION = 2  # Raise it when the summary of the same totals and files would come out differently.
_CORRECT_TOTAL = "Correct that total where it is stated: in pdpp.toml, or in the connector."
_CHECK_FILES = (
    "A file is probably missing, cut short or out of date. Download that period again, put it with"
    " the connection's other files, and sync. `pdpp totals {name}` shows each total."
)


class JudgedTotal(msgspec.Struct):
    stated: StoredTotal
    found: int | float | None = None
    why_unknown: str | None = None
    holds: bool = False


class TotalsSummary(msgspec.Struct):
    figures: int
    problems: list[Problem]
    count_by_year: dict[int, int]  # What the source says that it has.
    count: int | None


def source_totals(stream: StoredStream) -> Outcome | None:
    """None when no total was given: unknown is not a pass."""
    summary = totals_summary(stream)
    if not summary.figures:
        return None
    for problem in summary.problems:
        if problem.kind == "unknown":
            problem.next_step = _CORRECT_TOTAL
        elif reads_files(stream.connection):
            problem.next_step = _CHECK_FILES
    return Outcome(summary.problems, details={"figures": summary.figures})


def totals_summary(stream: StoredStream) -> TotalsSummary:
    connection = stream.connection
    owners = [total for total in connection.settings.totals if total.stream == stream.name]
    revision = stream.owner.totals_revisions.get(stream.name)
    if not owners and revision is None:
        return TotalsSummary(0, [], {}, None)
    files = [(file.path, file_stamp(stream.table, file)) for file in stream.table.files]
    mark = hashlib.sha256(msgspec.json.encode([_VERSION, revision, owners, files])).hexdigest()
    return remembered(
        connection.home,
        connection.name,
        f"totals {stream.table.path.name}",
        {stream.name: mark},
        TotalsSummary,
        lambda _: {stream.name: _summarize(judge_totals(stream), connection.settings.timezone)},
    )[stream.name]


def judge_totals(stream: StoredStream) -> list[JudgedTotal]:
    connection = stream.connection
    with open_ledger(connection.home, connection.name) as ledger:
        stated = stored_totals(ledger, stream.name)
    stated += [
        _owners(total) for total in connection.settings.totals if total.stream == stream.name
    ]
    judged = [JudgedTotal(entry, entry.observed) for entry in stated]
    by_shape = defaultdict(list)
    for entry in judged:
        total = entry.stated.total
        entry.why_unknown = _why_unknown(stream, total)
        if entry.found is None and entry.why_unknown is None:
            summed = None if total.measure == "count" else total.field
            by_shape[summed, tuple(sorted(total.where)), _time_field(stream, total)].append(entry)
    with duck.scratch(connection.home.staging / f"sql-{os.getpid()}") as database:
        for (summed, where, time_field), entries in by_shape.items():
            _measure(database, stream, entries, summed, where, time_field)
    forgotten = len(Forgotten.of(connection.home, connection.name).key_digests.get(stream.name, ()))
    for entry in judged:
        total = entry.stated.total
        # The source still counts the records that the owner had us forget.
        allowance = forgotten if total.measure == "count" and total.basis == "lake" else 0
        entry.holds = entry.found is not None and (
            entry.stated.is_met_by(entry.found) or 0 < total.value - entry.found <= allowance
        )
    return judged


def _owners(given: OwnerTotal) -> StoredTotal:
    year = period_of(given.year, given.year) if given.year else None
    total = Total(
        given.stream,
        given.count if given.count is not None else given.sum or 0,
        "count" if given.count is not None else "sum",
        given.field,
        where=dict(given.where),
        period=Period(year.since, year.until) if year else None,
        relation="at_least" if given.at_least else "equal",
        label="your total in pdpp.toml",
    )
    return StoredTotal(f"owner_{total_id(total)}", total)


def _time_field(stream: StoredStream, total: Total) -> str | None:
    return (total.period.field or stream.layout.time_field or "") if total.period else None


def _why_unknown(stream: StoredStream, total: Total) -> str | None:
    columns, time_field = stream.layout.by_field, _time_field(stream, total)
    summed = [] if total.measure == "count" else [total.field or ""]
    if time_field == "":
        return "it is for a period, and the stream has no time"
    for field in (*total.where, *summed, *([time_field] if time_field else ())):
        if field not in columns or columns[field].is_list:
            return f"the stream has no plain field {field!r}"
    if summed and columns[summed[0]].kind not in ("integer", "number"):
        return f"{summed[0]} is not a number"
    for field, value in total.where.items():
        if value is not None and not carefully(columns[field], [value])[0][0].is_valid:
            return f"its value for {field} is not of that field's type"
    return None


def _measure(
    database: duckdb.DuckDBPyConnection,
    stream: StoredStream,
    entries: list[JudgedTotal],
    summed: str | None,
    where: tuple[str, ...],
    time_field: str | None,
) -> None:
    """All the totals of one shape in one pass over the columns that they need."""
    totals, columns = [entry.stated.total for entry in entries], stream.layout.by_field
    stated = {"number": pa.arange(0, len(totals))}
    picked, conditions = ["1 AS one"], ["true"]
    for index, field in enumerate(where):
        stated[f"w{index}"] = carefully(columns[field], [t.where[field] for t in totals])[0]
        picked.append(f"{quoted(columns[field].name)} AS w{index}")
        conditions.append(f"stated.w{index} IS NOT DISTINCT FROM stored.w{index}")
    if time_field:
        since, until = zip(*((total.period or Period()).bounds for total in totals), strict=True)
        stated |= {"since": pa.array(since, INSTANT), "until": pa.array(until, INSTANT)}
        column = columns[time_field]
        name, is_epoch = quoted(column.name), column.kind in ("integer", "number")
        time = f"try(to_timestamp({name}))" if is_epoch else f"TRY_CAST({name} AS TIMESTAMPTZ)"
        # A rescued time, such as one with no zone, still places its row.
        written = f"TRY_CAST(_rescued::JSON->>{sql_text(_pointer(time_field))} AS TIMESTAMPTZ)"
        picked.append(f"coalesce({time}, {written}) AS moment")
        conditions.append(
            "moment >= coalesce(since, '-infinity') AND moment < coalesce(until, 'infinity')"
        )
    found: dict[int, int | float] = {}
    if stream.table.files:
        amount = quoted(columns[summed].name) if summed else "1"
        files = duck.parquet(stream.table.paths)
        rows = f"SELECT {', '.join(picked)}, {amount} AS amount FROM {files}"
        database.register("stated", pa.table(stated))
        query = f"""SELECT number, coalesce(sum(amount), 0) FROM stated
                    JOIN ({rows}) stored ON {" AND ".join(conditions)} GROUP BY number"""
        found = dict(database.execute(query).fetchall())
    for number, (entry, total) in enumerate(zip(entries, totals, strict=True)):
        entry.found = found.get(number, 0) + (total.opening if total.measure == "balance" else 0)


def _pointer(field: str) -> str:
    return "/" + field.replace("~", "~0").replace("/", "~1")


def _summarize(judged: list[JudgedTotal], timezone: str) -> TotalsSummary:
    failed = [entry for entry in judged if not entry.holds]
    problems = [_problem(entry, timezone) for entry in failed[:_MOST_PROBLEMS]]
    summary = TotalsSummary(len(judged), problems, {}, None)
    if more := len(failed) - len(summary.problems):
        summary.problems.append(Problem("disagrees", f"{more:,} more totals disagree", more))
    for total in (entry.stated.total for entry in judged):
        if total.measure == "count" and total.basis == "lake" and not total.where:
            if total.period is None:
                summary.count = int(total.value)
            elif (year := _whole_year(total.period)) is not None:
                summary.count_by_year[year] = int(total.value)
    return summary


def _whole_year(period: Period) -> int | None:
    since = period.bounds[0]
    is_whole = since is not None and period.bounds == period_of(since.year, since.year).bounds
    return since.year if since and is_whole and period.field is None else None


def _problem(entry: JudgedTotal, timezone: str) -> Problem:
    """Counts may be shown. Sums and balances are the owner's money, so `pdpp totals` has those."""
    stated, total = entry.stated, entry.stated.total
    places = [Place(stated.run_id, stated.offset or 0)] if stated.run_id else []
    year = _whole_year(total.period) if total.period else None
    scope = f" for {year or period_text(total.period.bounds, timezone)}" if total.period else ""
    scope += f" for one {' and '.join(total.where)}" if total.where else ""
    source = f" ({total.label})" if total.label else ""
    count = 1
    if entry.found is None:
        message = f"a total{source} cannot be judged: {entry.why_unknown}"
    elif total.measure == "count":
        least = "at least " if total.relation == "at_least" and total.basis == "lake" else ""
        verb = "landed" if total.basis == "lake" else "were covered"
        message = (
            f"the source has {least}{total.value:,}{scope}{source}, but {entry.found:,} {verb}"
        )
        count = int(abs(total.value - entry.found))
    else:
        message = f"the {total.measure} of {total.field}{scope} differs from the source's{source}"
    kind = "unknown" if entry.found is None else "disagrees"
    return Problem(
        kind, message, count, total.field, places, {year: count} if year else {}, stated.id
    )
