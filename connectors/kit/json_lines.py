"""JSON lines as a program that may crash writes them: split on `\\n` alone, and read leniently."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import IO, Any, Generic, TypeVar

import msgspec

from .screens import screen
from .shapes import Shape, Unknown
from .text import decode_text
from .wire import Json, encode

Line = TypeVar("Line")

LINE_LIMIT = 64 << 20
TOO_LONG = b"(a line over the limit)\n"  # Stands in for it.
_BATCH_BYTES = 1 << 18
_NOT_JSON = (ValueError, RecursionError)  # msgspec's errors are ValueErrors too.


def line_batches(file: IO[bytes]) -> Iterator[list[bytes]]:
    """Lines with their `\\n`. Only the very last may lack it."""
    while block := file.read(_BATCH_BYTES):
        lines = io.BytesIO(block).readlines()
        if not block.endswith(b"\n"):
            lines[-1] += file.readline(LINE_LIMIT + 1 - len(lines[-1]))
            if len(lines[-1]) > LINE_LIMIT:
                rest, lines[-1] = lines[-1], TOO_LONG
                while rest and not rest.endswith(b"\n"):
                    rest = file.readline(_BATCH_BYTES)
        is_last = not lines[-1].endswith(b"\n")
        yield lines
        if is_last:
            return  # What the writer adds from now on is the rest of that line.


def parse_object(line: bytes) -> Json | None:
    """Takes a BOM, lone surrogates, raw control characters and bytes that are not UTF-8."""
    try:
        value = msgspec.json.decode(line)
    except _NOT_JSON:
        try:
            value = _well_formed(json.loads(decode_text(line), strict=False))
        except _NOT_JSON:
            return None
    return value if isinstance(value, dict) else None


def whole_objects(line: bytes, opening: str) -> Iterator[Json]:
    """The records that survive in a damaged line. Past a fault, one must start with `opening`."""
    text, at = decode_text(line.replace(b"\0", b"")), 0
    decode = json.JSONDecoder().raw_decode
    while 0 <= at < len(text):
        try:
            value, at = decode(text, at)
            if isinstance(value, dict):
                yield _well_formed(value)
        except _NOT_JSON:
            at = text.find(opening, at + 1)


def _well_formed(value: object) -> Any:
    return msgspec.json.decode(encode(value))


class LineFormat(Generic[Line]):
    """Decodes lines into a Struct whose fields all have defaults.

    A line that does not fit goes through `repair`. Then each field of a wrong type is dropped.
    `shape` names all that a line may hold, whether it is used or not.
    """

    def __init__(
        self,
        line_type: type[Line],
        *,
        repair: Callable[[Json], Json] = dict,
        salvage_from: str | None = None,
        shape: Shape | None = None,
    ) -> None:
        self.decode = msgspec.json.Decoder(line_type).decode
        self._repair, self._opening, self._shape = repair, salvage_from, shape

    @cached_property
    def _screen(self) -> Callable[[bytes], object]:
        return screen(self._shape) if self._shape else len

    def unknown(self, lines: list[bytes], first: int) -> dict[int, list[Unknown]]:
        """What the shape does not name, by line number. Damaged lines have gaps instead."""
        found, fits = {}, self._screen
        for number, line in enumerate(lines, first):
            try:
                fits(line)
            except _NOT_JSON:
                assert self._shape
                whole = parse_object(line)
                values = list(self._salvaged(line)) if whole is None else whole
                if parts := self._shape.unknown(values):
                    found[number] = parts
        return found

    def parse(self, line: bytes) -> Line | None:
        try:
            return self.decode(line)
        except _NOT_JSON:
            value = parse_object(line)
            return None if value is None else self._convert(value)

    def salvage(self, line: bytes) -> list[Line]:
        return [self._convert(value) for value in self._salvaged(line)]

    def _salvaged(self, line: bytes) -> Iterable[Json]:
        return whole_objects(line, self._opening) if self._opening else ()

    def _convert(self, value: Json) -> Line:
        fields = self._repair(value).items()
        return self.decode(encode({name: item for name, item in fields if self._fits(name, item)}))

    def _fits(self, name: str, item: object) -> bool:
        try:
            self.decode(encode({name: item}))
        except _NOT_JSON:
            return False
        return True


def text_or_none(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()
