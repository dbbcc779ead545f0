"""JSON lines out, buffered."""

import time
from typing import Any, BinaryIO, Literal

import msgspec

from .text import well_formed
from .times import iso_from_epoch

Json = dict[str, Any]
Encoded = bytes | msgspec.Raw

_FLUSH_BYTES = 1 << 16
_RECORD = b'{"type":"RECORD","stream":'
_encode = msgspec.json.Encoder().encode


class Total(msgspec.Struct, omit_defaults=True, frozen=True):
    """A total that the lake must meet: one entry of `source_totals` in `docs/protocol.md`."""

    stream: str
    value: int
    measure: Literal["count", "sum", "balance"] = "count"
    field: str | None = None
    opening: int | None = None
    where: Json | None = None
    period: dict[str, str] | None = None
    relation: Literal["equal", "at_least"] = "equal"
    basis: Literal["lake", "run"] = "lake"
    id: str | None = None
    withdrawn: bool = False
    label: str | None = None


def encode(value: object) -> bytes:
    """Minified JSON. Lone surrogates are rare, so they are looked for only after a failure."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_without_surrogates(value))


def _without_surrogates(value: object) -> object:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {_without_surrogates(k): _without_surrogates(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    if isinstance(value, msgspec.Struct):
        fields = _without_surrogates(msgspec.structs.asdict(value))
        assert isinstance(fields, dict)
        return type(value)(**fields)
    return value


def present(**fields: object) -> Json:
    """The fields that have a value: the protocol leaves the others out."""
    return {name: value for name, value in fields.items() if value is not None}


class Wire:
    def __init__(self, out: BinaryIO) -> None:
        self.records = 0
        self._out = out
        self._parts: list[Encoded] = []  # Joined once, so that a record is copied once.
        self._size = 0
        self._stamp = _stamp()

    def record(self, stream: bytes, key: Encoded, data: Encoded, *, delete: bool = False) -> None:
        """Takes encoded parts, so that stored rows go out without being parsed again."""
        end = b',"op":"delete"}\n' if delete else b"}\n"
        self._parts += (_RECORD, stream, b',"key":', key, b',"data":', data, self._stamp, end)
        self._size += len(data)
        self.records += 1
        if self._size >= _FLUSH_BYTES:
            self._flush()

    def send(self, kind: str, /, **fields: object) -> None:
        """Send any other message at once, after the records before it."""
        self._parts += (encode({"type": kind, **present(**fields)}), b"\n")
        self._flush()

    def _flush(self) -> None:
        pending, self._parts, self._size = self._parts, [], 0
        self._out.write(b"".join(pending))
        self._out.flush()
        self._stamp = _stamp()


def _stamp() -> bytes:
    return b',"emitted_at":' + encode(iso_from_epoch(time.time()))
