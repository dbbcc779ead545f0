"""JSON values into Arrow columns, with nothing coerced.

Each kind has a quick path for a whole column, and falls back to judging value by value.
"""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from pdpp_pipeline.protocol.schemas import TYPE_NAMES, validator
from pdpp_pipeline.protocol.times import parse_date, parse_instant
from pdpp_pipeline.store.lake.layout import Column

# Sorted keys, so that equal values give equal text.
to_json = msgspec.json.Encoder(order="deterministic", decimal_format="number").encode

_NULL = type(None)
_EXACT_IN_A_DOUBLE = 2**53
_PYTHON_TYPES: dict[str, set[type]] = {
    "string": {str, _NULL},
    "integer": {int, _NULL},
    "number": {int, float, _NULL},
    "boolean": {bool, _NULL},
    "date-time": {str, _NULL},
    "date": {str, _NULL},
}
# Stricter than RFC 3339: the shapes that Arrow and Python read alike, with 0 for any digit.
_PLAIN_TIMES = {
    "date": re.compile(rb"0000-00-00"),
    "date-time": re.compile(rb"0000-00-00T00:00:00(\.0{1,6})?(Z|[+-]00:00)"),
}
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_BEYOND_MICROSECONDS = re.compile(r"\.\d{6}\d*[1-9]")


def to_array(column: Column, values: Sequence[Any]) -> tuple[pa.Array, list[int]]:
    """The column, and the rows whose value it cannot hold exactly as it was sent."""
    try:
        array = _quickly(column, values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        array = None
    return (array, []) if array is not None else carefully(column, values)


def carefully(column: Column, values: Sequence[Any]) -> tuple[pa.Array, list[int]]:
    fit = _fitter(column)
    fitted = [None if value is None else fit(value) for value in values]
    is_exact = _exactness(column)
    inexact = [
        row
        for row, value in enumerate(values)
        if value is not None and (fitted[row] is None or not is_exact(value))
    ]
    return pa.array(fitted, column.type), inexact


def _quickly(column: Column, values: Sequence[Any]) -> pa.Array | None:
    types = set(map(type, values))
    if column.kind == "json":
        if not all(_allows(column, found) for found in types - {_NULL}):
            return None
        texts = [None if value is None else to_json(value) for value in values]
        return pa.array(texts, pa.binary()).view(pa.string())
    if column.is_list:
        if not types <= {list, _NULL}:
            return None
        types = set(map(type, chain.from_iterable(filter(None, values))))
    if not types <= _PYTHON_TYPES[column.kind] or column.spelling:
        return None
    if column.kind not in _PLAIN_TIMES:
        # Arrow refuses an integer that its type cannot hold exactly.
        return pa.array(values, column.type)
    times = [value for value in values if value is not None] if _NULL in types else values
    # Arrow refuses a field that is out of range, such as a 30 February.
    is_plain = _are_plain_times(times, _PLAIN_TIMES[column.kind])
    return pa.array(values, pa.string()).cast(column.type) if is_plain else None


def _are_plain_times(texts: Sequence[str], plain: re.Pattern[bytes]) -> bool:
    if not texts:
        return True
    shapes = "\n".join(texts).encode().translate(_DIGITS_TO_ZERO).split(b"\n")
    far_from_the_ends = min(texts) >= "1" and max(texts) < "9"
    return far_from_the_ends and all(map(plain.fullmatch, set(shapes)))


def _allows(column: Column, found: type) -> bool:
    name = "number" if found is Decimal else TYPE_NAMES[found]
    return name in column.json_types or (name == "integer" and "number" in column.json_types)


def _integer(value: Any) -> int | None:
    # JSON Schema counts 7.0 as an integer.
    if type(value) is float and value.is_integer() and abs(value) < _EXACT_IN_A_DOUBLE:
        return int(value)
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def _number(value: Any) -> float | None:
    if type(value) is int and abs(value) < 2**1000 and float(value) == value:
        return float(value)
    return value if type(value) is float else None


_FITTERS: dict[str, Callable[[Any], Any]] = {
    "string": lambda value: value if type(value) is str else None,
    "integer": _integer,
    "number": _number,
    "boolean": lambda value: value if type(value) is bool else None,
    "date-time": lambda value: parse_instant(value) if type(value) is str else None,
    "date": lambda value: parse_date(value) if type(value) is str else None,
}


def _fitter(column: Column) -> Callable[[Any], Any]:
    """A function from a value to what the column holds for it, or to None for a misfit."""
    if column.kind == "json":

        def fit_json(value: Any) -> str | None:
            whole = type(value) is float and value.is_integer()
            fits = _allows(column, int if whole else type(value))
            return to_json(value).decode() if fits else None

        return fit_json
    fit = _FITTERS[column.kind]

    def fit_list(value: Any) -> list[Any] | None:
        if type(value) is not list:
            return None
        items = [None if item is None else fit(item) for item in value]
        return items if items.count(None) == sum(item is None for item in value) else None

    return fit_list if column.is_list else fit


def _exactness(column: Column) -> Callable[[Any], bool]:
    """A time that fits its column may still have lost nanoseconds, or a spelling that matters."""
    if column.kind not in _PLAIN_TIMES:
        return lambda _: True
    spelled_well = validator(column.spelling).is_valid if column.spelling else lambda _: True
    return lambda value: not _BEYOND_MICROSECONDS.search(value) and spelled_well(value)
