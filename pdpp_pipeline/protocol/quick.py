"""The quick way to read a RECORD. What it refuses is left to `decoding`."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec

from pdpp_pipeline.protocol.batch import Records
from pdpp_pipeline.protocol.decoding import UnreadableLine, check_depth
from pdpp_pipeline.protocol.keys import KeyRule, UnusableKey
from pdpp_pipeline.protocol.report import Position

Value = TypeVar("Value")
_SHALLOW_LEVELS = 5
_LEVELS_ABOVE_A_VALUE = 2  # The message, and its data.
_NOT_PLAIN = (
    msgspec.DecodeError,
    UnicodeDecodeError,
    RecursionError,
    UnreadableLine,
    UnusableKey,
    KeyError,  # A stream that needs a closer look.
    TypeError,  # An `Overlong`.
    AttributeError,  # The same.
)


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


def sift(
    lines: list[Any],
    start: Position,
    rules: Mapping[str, KeyRule],
    into: Mapping[str, Records],
    max_depth: int,
) -> Iterator[Position]:
    """The hot loop: adds the plain records of the streams in `rules`, and yields at other lines."""
    targets = {name: (rule.single_field, rule.key, into[name]) for name, rule in rules.items()}
    decode_shallow, offset = shallow_decoder(max_depth), start.offset
    for number, line in enumerate(lines, start.line):
        try:
            try:
                record = decode_shallow(line)
            except msgspec.ValidationError:
                record = decode_deep(line, max_depth)
            field, key_of, records = targets[record.stream]
            key, data = record.key, record.data
            deleted = record.op == "delete"
            if not (type(key) is str and key and key == data.get(field)):  # type: ignore[arg-type]
                key = key_of(key, data, deleted)
                if key != record.key and type(record.key) is not list:
                    raise KeyError  # To be noted as a departure.
        except _NOT_PLAIN:
            yield Position(number, offset)
            if not rules:  # The caller has emptied them.
                targets = {}
        else:
            records.keys.append(key)
            records.offsets.append(offset)
            records.emitted_at.append(record.emitted_at)
            records.data.append(None if deleted else data)
        offset += len(line)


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
