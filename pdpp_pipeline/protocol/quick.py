"""The quick way to read a RECORD. What it refuses is left to `decoding`."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec

from pdpp_pipeline.protocol.decoding import check_depth

Value = TypeVar("Value")
_SHALLOW_LEVELS = 5
_LEVELS_ABOVE_A_VALUE = 2  # The message, and its data.


class Record(msgspec.Struct, Generic[Value], gc=False):
    type: Literal["RECORD"]  # Not a tag, which msgspec would let a message leave out.
    stream: str
    data: dict[str, Value]
    key: Value | None = None
    emitted_at: Value | None = None
    op: Literal["upsert", "delete"] = "upsert"


class _Sealed(Record[Value], forbid_unknown_fields=True, gc=False):
    """msgspec skips an unknown member without looking at its bytes or its depth."""


Decode = Callable[[bytes], Record[Any]]


@cache
def shallow_decoder(max_depth: int) -> Decode:
    """Its type cannot nest past the limit, which is far cheaper than counting brackets."""
    if max_depth < _LEVELS_ABOVE_A_VALUE:
        return lambda line: decode_deep(line, max_depth)
    scalar: Any = str | int | float | bool | None
    value = scalar
    for _ in range(min(_SHALLOW_LEVELS, max_depth - _LEVELS_ABOVE_A_VALUE)):
        value = scalar | list[value] | dict[str, value]  # type: ignore[valid-type]
    return msgspec.json.Decoder(_Sealed[value]).decode  # type: ignore[valid-type]


def decode_deep(line: bytes, max_depth: int) -> Record[Any]:
    """For a record that nests deeply, or has members of the connector's own."""
    check_depth(line, max_depth)
    return msgspec.convert(msgspec.json.decode(line), Record[Any])
