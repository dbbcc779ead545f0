"""What is wrong in each Parquet file. Files never change, so each is read once."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pdpp_pipeline.checks.findings import FIRST_PLACES, first_places
from pdpp_pipeline.checks.rules import BAD_FORMAT, RESCUED, WRONG_TYPE, rules_of
from pdpp_pipeline.checks.schema import broken_rules
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.protocol.schemas import validator
from pdpp_pipeline.protocol.times import parse_date, parse_instant
from pdpp_pipeline.store.lake.chunks import in_chunks
from pdpp_pipeline.store.lake.delta import DamagedTable, DataFile, Table
from pdpp_pipeline.store.lake.digests import file_stamp
from pdpp_pipeline.store.lake.layout import Layout
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.ledger.summaries import remembered

_VERSION = 1  # Raise it when a summary of the same file would come out differently.
_MARKS = ["_run_id", "_offset", "_rescued", "_absent", "_emptied"]
_FILE = "_year"  # The number of a row's file, under a name that no declared column can have.
_decode_rescued = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Issue(msgspec.Struct, array_like=True):
    check: str
    kind: str
    field: str | None
    count: int = 0
    places: list[Place] = []


class RunFill(msgspec.Struct, array_like=True):
    """The rows that one run has in a file, and in how many of them each field is empty."""

    rows: int = 0
    empty: dict[str, int] = {}


class FileSummary(msgspec.Struct):
    year: int
    rows: int = 0
    runs: dict[str, RunFill] = {}
    issues: list[Issue] = []

    def note(self, check: str, kind: str, field: str | None, rows: pa.Table) -> None:
        same = (i for i in self.issues if (i.check, i.kind, i.field) == (check, kind, field))
        if (issue := next(same, None)) is None:
            self.issues.append(issue := Issue(check, kind, field))
        order = [("_run_id", "ascending"), ("_offset", "ascending")]
        first = rows.select(["_run_id", "_offset"]).sort_by(order).slice(0, FIRST_PLACES)
        places = [Place(row["_run_id"], row["_offset"]) for row in first.to_pylist()]
        issue.count += rows.num_rows
        issue.places = first_places([*issue.places, *places])


def file_summaries(
    connection: Connection, stream: Stream, layout: Layout, table: Table
) -> list[FileSummary]:
    files = {file.path: file for file in table.files}
    rules = hashlib.sha256(json.dumps([_VERSION, stream.schema]).encode()).hexdigest()[:16]
    summaries = remembered(
        connection.home,
        connection.name,
        f"files {table.path.name}",
        {path: f"{rules} {file_stamp(table, file)}" for path, file in files.items()},
        FileSummary,
        lambda paths: summarize(stream, layout, table, [files[path] for path in paths]),
    )
    return list(summaries.values())


def summarize(
    stream: Stream, layout: Layout, table: Table, files: list[DataFile]
) -> dict[str, FileSummary]:
    summaries = [FileSummary(file.year or 0) for file in files]
    footers = [_read_footer(table, file, layout) for file in files]
    has_nulls = {name for footer in footers for name, nulls in footer.nulls.items() if nulls != 0}
    # A column is read only if a rule could fail on it: long texts rarely need to be.
    rules = [
        rule
        for rule in rules_of(stream, layout)
        if rule.needs_values or rule.column in has_nulls or rule.column not in footers[0].nulls
    ]
    wanted = {rule.column for rule in rules} & set(layout.schema.names) | set(_MARKS)

    def chunks() -> Iterator[pa.Table]:
        for index, (file, footer) in enumerate(zip(files, footers, strict=True)):
            for chunk in table.chunks(file, sorted(wanted | footer.to_count)):
                rescued = _Rescued(layout, chunk)
                _note_chunk(summaries[index], layout, chunk, footer, rescued)
                columns = {name: chunk[name] for name in sorted(wanted - {"_rescued", "_emptied"})}
                yield pa.table(columns | rescued.columns | {_FILE: pa.repeat(index, len(chunk))})

    for rows in in_chunks(chunks()):  # pandera costs by the call, so small files go together.
        # Most rules only read a column of marks, which is all null where nothing is wrong.
        relevant = [
            r for r in rules if r.column in has_nulls or rows[r.column].null_count < len(rows)
        ]
        for rule, mask in broken_rules(relevant, rows, layout.schema):
            broken = rows.select([_FILE, "_run_id", "_offset"]).filter(mask)
            for index in broken[_FILE].unique().to_pylist():
                own = broken.filter(pc.equal(broken[_FILE], index))
                summaries[index].note(rule.check, rule.kind, rule.field, own)
    for summary, footer in zip(summaries, footers, strict=True):
        _add_footer_nulls(summary, layout, footer)
    return {file.path: summary for file, summary in zip(files, summaries, strict=True)}


@dataclass(frozen=True)
class _Footer:
    rows: int
    nulls: dict[str, int | None]  # By declared column; None where the footer does not say.
    is_one_run: bool

    @property
    def to_count(self) -> set[str]:
        """The columns whose nulls cannot be shared out among the runs without reading them."""
        return {
            name
            for name, nulls in self.nulls.items()
            if nulls is None or not (self.is_one_run or nulls in (0, self.rows))
        }


def _read_footer(table: Table, file: DataFile, layout: Layout) -> _Footer:
    try:
        metadata = pq.read_metadata(table.path / file.path)
    except (OSError, pa.ArrowException) as error:
        raise DamagedTable(table.path, error) from None
    if metadata.num_columns != len(layout.schema):
        raise DamagedTable(table.path, f"{file.path} has other columns than its table")
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    nulls: dict[str, int | None] = {}
    for index, column in enumerate(layout.columns):
        found = [group.column(index).statistics for group in groups]
        # For a list, the footer counts empty lists and null items too.
        known = not column.is_list and all(s is not None and s.has_null_count for s in found)
        nulls[column.name] = sum(s.null_count for s in found) if known else None
    runs = [g.column(layout.schema.get_field_index("_run_id")).statistics for g in groups]
    is_one_run = all(runs) and len({end for s in runs for end in (s.min, s.max)}) == 1
    return _Footer(metadata.num_rows, nulls, is_one_run)


class _Rescued:
    """What a chunk's _rescued column holds, by field."""

    def __init__(self, layout: Layout, chunk: pa.Table) -> None:
        self.undeclared: dict[str, list[int]] = {}
        self.misfits: dict[str, list[int]] = {}  # Their column is null, though they had a value.
        marks: dict[str, dict[int, list[str]]] = {WRONG_TYPE: {}, BAD_FORMAT: {}, RESCUED: {}}
        texts = chunk["_rescued"]
        spelled_well = {
            c.field: validator(c.spelling).is_valid for c in layout.columns if c.spelling
        }
        for row, text in enumerate(texts.to_pylist() if texts.null_count < len(texts) else ()):
            for field, raw in _decode_rescued(text).items() if text else ():
                if (column := layout.by_field.get(field)) is None:
                    self.undeclared.setdefault(field, []).append(row)
                    continue
                parse = {"date-time": parse_instant, "date": parse_date}.get(column.kind)
                value = json.loads(bytes(raw)) if parse and bytes(raw).startswith(b'"') else None
                is_in_column = parse is not None and value is not None and parse(value) is not None
                if not is_in_column:
                    self.misfits.setdefault(field, []).append(row)
                    marks[RESCUED].setdefault(row, []).append(field)
                if not is_in_column or (field in spelled_well and not spelled_well[field](value)):
                    kind = WRONG_TYPE if value is None else BAD_FORMAT
                    marks[kind].setdefault(row, []).append(field)
        self.columns = {name: _name_lists(by_row, len(texts)) for name, by_row in marks.items()}


def _name_lists(by_row: dict[int, list[str]], count: int) -> pa.Array:
    if not by_row:
        return pa.nulls(count, pa.string())
    texts = [json.dumps(by_row[row]) if row in by_row else None for row in range(count)]
    return pa.array(texts, pa.string())


def _note_chunk(
    summary: FileSummary, layout: Layout, chunk: pa.Table, footer: _Footer, rescued: _Rescued
) -> None:
    places, run_ids = chunk.select(["_run_id", "_offset"]), chunk["_run_id"]
    summary.rows += chunk.num_rows
    for run_id, count in _tally(run_ids).items():
        summary.runs.setdefault(run_id, RunFill()).rows += count
    for column in layout.columns:
        empty: Counter[str] = Counter()
        if column.name in footer.to_count:
            empty.update(_tally(run_ids.filter(chunk[column.name].is_null())))
        if column.field in rescued.misfits:
            empty.subtract(_tally(run_ids.take(rescued.misfits[column.field])))
        for run_id, count in empty.items():
            counts = summary.runs[run_id].empty
            counts[column.field] = counts.get(column.field, 0) + count
    for field, rows in rescued.undeclared.items():
        summary.note("no_undeclared_fields", "undeclared", field, places.take(rows))
    for text in chunk["_emptied"].unique().drop_null().to_pylist():
        for field in json.loads(text):
            emptied = places.filter(pc.equal(chunk["_emptied"], text))
            summary.note("fields_populated", "emptied", field, emptied)


def _add_footer_nulls(summary: FileSummary, layout: Layout, footer: _Footer) -> None:
    for column in layout.columns:
        if (nulls := footer.nulls[column.name]) and column.name not in footer.to_count:
            for run in summary.runs.values():
                share = nulls if footer.is_one_run else run.rows
                run.empty[column.field] = run.empty.get(column.field, 0) + share


def _tally(values: pa.ChunkedArray) -> dict[str, int]:
    return {entry["values"]: entry["counts"] for entry in values.value_counts().to_pylist()}
