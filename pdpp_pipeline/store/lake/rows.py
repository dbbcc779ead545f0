"""Records into the rows of a stream's table."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain, compress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.protocol.batch import Records
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of
from pdpp_pipeline.store.lake.layout import INSTANT, NO_YEAR, Column, Layout
from pdpp_pipeline.store.lake.values import to_array, to_json

RECORDS_WORTH_TYPING = 1000  # Arrow costs by the call, and a pipe brings few records at a time.
_EMITTED_AT = Column("emitted_at", "_emitted_at", "date-time")


class Typed(NamedTuple):
    upserts: tuple[pa.RecordBatch, pa.Array] | None  # The rows, and the year of each.
    deletes: list[pa.Array] | None  # Their keys, offsets and times.


def typed(layout: Layout, run_id: str, records: Records) -> Typed:
    marks = [
        pa.array(records.keys, pa.string()),
        pa.array(records.offsets, pa.int64()),
        _emission_times(records.emitted_at),
    ]
    data: list[Any] = records.data
    deletes = None
    if not all(data):
        kept = [record is not None for record in data]
        upserts = pa.array(kept)
        deletes = [column.filter(pc.invert(upserts)) for column in marks]
        marks, data = [column.filter(upserts) for column in marks], list(compress(data, kept))
    return Typed(_to_rows(layout, run_id, marks, data) if data else None, deletes)


def _to_rows(
    layout: Layout, run_id: str, marks: list[pa.Array], data: list[Json]
) -> tuple[pa.RecordBatch, pa.Array]:
    keys, offsets, emitted_at = marks
    count = len(data)
    rescued: dict[int, Json] = defaultdict(dict)
    values, absent = _transpose(layout, data, rescued)
    arrays = {}
    for column, column_values in zip(layout.columns, values, strict=True):
        arrays[column.field], inexact = to_array(column, column_values)
        for row in inexact:
            rescued[row][column.field] = column_values[row]
    system = [
        keys,
        pa.repeat(run_id, count),
        offsets,
        emitted_at,
        _sparse_json(rescued, count),
        _sparse_json(absent, count),
        pa.nulls(count, pa.string()),
    ]
    rows = pa.record_batch([*arrays.values(), *system], schema=layout.schema)
    return rows, _years(layout, arrays.get(layout.time_field or ""), data)


def _emission_times(values: Sequence[Any]) -> pa.Array:
    """Whole runs share a few values, so each is read once. An unusable one becomes null."""
    if not set(map(type, values)) <= {str}:
        return pa.array([moment_of(value) for value in values], INSTANT)
    encoded = pa.array(values, pa.string()).dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    times, inexact = to_array(_EMITTED_AT, distinct)
    if inexact:
        times = pa.array([moment_of(value) for value in distinct], INSTANT)
    return times.take(encoded.indices)


def year_of(value: Any) -> int:
    moment: datetime | None = moment_of(value)
    return moment.astimezone(UTC).year if moment else NO_YEAR


def _transpose(
    layout: Layout, data: list[Json], rescued: dict[int, Json]
) -> tuple[list[Sequence[Any]], dict[int, list[str]]]:
    """Each column's values, and the fields that each row lacks. Undeclared ones are rescued."""
    declared = layout.by_field
    order = list(data[0])
    if declared.keys() == set(order) and list(chain.from_iterable(data)) == order * len(data):
        cells = list(chain.from_iterable(map(dict.values, data)))
        return [cells[order.index(field) :: len(order)] for field in declared], {}
    absent = {}
    shapes: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
    for row, record in enumerate(data):
        if (shape := tuple(record)) not in shapes:
            lacking = [field for field in declared if field not in record]
            shapes[shape] = lacking, [field for field in record if field not in declared]
        lacking, undeclared = shapes[shape]
        if lacking:
            absent[row] = lacking
        if undeclared:
            rescued[row] = {field: record[field] for field in undeclared}
    return [[record.get(field) for record in data] for field in declared], absent


def _sparse_json(by_row: dict[int, Any], count: int) -> pa.Array:
    if not by_row:
        return pa.nulls(count, pa.string())
    texts = [to_json(by_row[row]) if row in by_row else None for row in range(count)]
    return pa.array(texts, pa.binary()).view(pa.string())


def _years(layout: Layout, times: pa.Array | None, data: list[Json]) -> pa.Array:
    field = layout.time_field
    if field is None:
        return pa.repeat(pa.scalar(NO_YEAR, pa.int32()), len(data))
    if times is None or not pa.types.is_temporal(times.type):
        return pa.array([year_of(record.get(field)) for record in data], pa.int32())
    # Without its zone, so that Arrow needs no time zone database.
    naive = times.view(pa.timestamp("us")) if times.type == INSTANT else times
    years = pc.year(naive).cast(pa.int32())
    if not years.null_count:
        return years
    # A rescued time still places its row.
    unknown = years.is_null()
    written = [year_of(data[row].get(field)) for row in pc.indices_nonzero(unknown).to_pylist()]
    return pc.replace_with_mask(years, unknown, pa.array(written, pa.int32()))
