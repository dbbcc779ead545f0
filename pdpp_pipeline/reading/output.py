"""A query's rows as JSON, CSV or text, without holding them all."""

import base64
import csv
import io
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa
from duckdb import DuckDBPyRelation

from pdpp_pipeline.home.text import spreadsheet_text
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.store.lake import duck

_BATCH_ROWS = 16_384
_encode = msgspec.json.Encoder(decimal_format="number").encode


def json_rows(relation: DuckDBPyRelation) -> Iterator[dict[str, Any]]:
    """JSON columns are nested as they are, so no number in them is rounded on the way."""
    names = _distinct(relation.columns)
    is_json = [str(kind) == "JSON" for kind in relation.types]
    for row in _rows(relation):
        yield {
            name: msgspec.Raw(value) if nested and value is not None else value
            for name, nested, value in zip(names, is_json, row, strict=True)
        }


def json_pieces(relation: DuckDBPyRelation) -> Iterator[bytes]:
    opening = b"["
    for row in json_rows(relation):
        # Raw, these three end a line for some readers.
        line = (
            _encode(row).replace(b"\xe2\x80\xa8", b"\\u2028").replace(b"\xe2\x80\xa9", b"\\u2029")
        )
        yield opening + line.replace(b"\xc2\x85", b"\\u0085")
        opening = b",\n "
    yield b"[]\n" if opening == b"[" else b"]\n"


def csv_pieces(relation: DuckDBPyRelation, guard_formulas: bool) -> Iterator[bytes]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in chain([relation.columns], text_rows(relation)):
        writer.writerow(
            spreadsheet_text(v) if guard_formulas and isinstance(v, str) else v for v in row
        )
        yield buffer.getvalue().encode()
        buffer.seek(0)
        buffer.truncate()


def text_rows(relation: DuckDBPyRelation) -> Iterator[list[Any]]:
    """Numbers stay numbers, and null stays None."""
    for row in _rows(relation):
        yield list(map(_text, row))


def _rows(relation: DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    """Only Arrow output streams. DuckDB still makes the Python values, since it knows its types."""
    with duck.scratch() as converter:
        for batch in relation.to_arrow_reader(_BATCH_ROWS):
            names = [f"c{index}" for index in range(batch.num_columns)]
            yield from converter.from_arrow(pa.table(batch.columns, names=names)).fetchall()


def _text(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return format_instant(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return _encode(value).decode() if isinstance(value, bool | list | tuple | dict) else value


def _distinct(names: list[str]) -> list[str]:
    """An object cannot hold one name twice, and no column may be lost."""
    distinct: list[str] = []
    for name in names:
        candidate, number = name, 0
        while candidate in distinct:
            number += 1
            candidate = f"{name}_{number}"
        distinct.append(candidate)
    return distinct
