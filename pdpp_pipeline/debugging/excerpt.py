"""The lines of a trace around one byte, with the offending bytes marked."""

import json
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.text import printable
from pdpp_pipeline.store.traces.store import Trace

_NEIGHBOURS = 3
_NEIGHBOUR_BYTES, _FOCUS_BYTES, _HEX_BYTES = 220, 1500, 16
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{},:]', re.DOTALL)


@dataclass(frozen=True)
class Line:
    number: int
    offset: int
    size: int  # Without its newline.
    before: str
    marked: str = ""
    after: str = ""
    is_focus: bool = False


@dataclass(frozen=True)
class Excerpt:
    lines: list[Line]
    line: int
    offset: int  # Of the marked bytes.
    is_marked: bool  # False when the record lacks the field that was asked for.
    at_end: bool
    hex: list[tuple[str, bool]]  # The bytes around the offset, and which of them is at it.


def excerpt(trace: Trace, offset: int, field: str | None = None) -> Excerpt:
    """With `field`, that field of the record on the line is marked; without, the byte itself."""
    first_number, starts, size = _line_starts(trace, offset)
    if offset > size:
        raise UsageError(f"The trace of {trace.run_id} ends at byte {size:,}.")
    lines, focus, is_marked = [], first_number, field is None
    for number, (start, following) in enumerate(pairwise(starts), first_number):
        length = following - 1 - start
        if not start <= offset < following:
            head = _text(_read(trace, start, min(length, _NEIGHBOUR_BYTES)))
            lines += [Line(number, start, length, head + "…" * (length > _NEIGHBOUR_BYTES))]
            continue
        whole = _read(trace, start, length)
        left = offset - start
        right = left + _character_bytes(whole[left : left + 4])
        if field is not None:
            span = field_span(whole, field)
            left, right = span or (0, 0)
            is_marked = span is not None
        focus, offset = number, start + left
        lines.append(Line(number, start, length, *_window(whole, left, right), is_focus=True))
    if lines and not lines[-1].size and not lines[-1].is_focus and lines[-1].offset == size:
        lines.pop()  # What follows the last newline is no line.
    first = max(offset - _HEX_BYTES // 2, 0)
    around = enumerate(_read(trace, first, _HEX_BYTES), first)
    hexes = [(f"{byte:02x}", at == offset) for at, byte in around]
    return Excerpt(lines, focus, offset, is_marked, offset == size, hexes)


def line_number(trace: Trace, offset: int) -> int:
    first_number, starts, _ = _line_starts(trace, offset)
    return first_number + sum(start <= offset for start in starts) - 1


def field_span(line: bytes, field: str) -> tuple[int, int] | None:
    """Where `"field": value` is in a RECORD's data. Of a repeated key the last counts."""
    keys: list[str | None] = []  # The key that each open container is at.
    text, start, found = None, 0, None
    for token in _TOKEN.finditer(line):
        mark = token[0][:1]
        if mark == b'"':
            text = token
        elif mark in b"{[":
            keys.append(None)
        elif mark == b":" and text and 0 < len(keys) <= 2:
            with suppress(ValueError):
                keys[-1], start = json.loads(text[0]), text.start()
        elif mark != b":" and keys:
            if keys == ["data", field]:
                found = start, token.start()
            keys[-1] = None
            if mark != b",":
                keys.pop()
    return found


def _line_starts(trace: Trace, offset: int) -> tuple[int, list[int], int]:
    """The first line's number; where each line starts, and the one after; the bytes read."""
    earlier, later = deque([0], _NEIGHBOURS + 1), list[int]()
    newlines = position = 0
    for chunk in trace.chunks():
        cut = min(max(offset - position, 0), len(chunk))
        newlines += chunk.count(b"\n", 0, cut)
        found, at = list[int](), cut
        while len(found) <= _NEIGHBOURS and (at := chunk.rfind(b"\n", 0, at)) >= 0:
            found.insert(0, position + at + 1)
        earlier += found
        at = cut - 1
        while len(later) <= _NEIGHBOURS and (at := chunk.find(b"\n", at + 1)) >= 0:
            later.append(position + at + 1)
        position += len(chunk)
        if len(later) > _NEIGHBOURS:
            break
    else:
        later.append(position + 1)
    return newlines + 2 - len(earlier), [*earlier, *later], position


def _read(trace: Trace, start: int, length: int) -> bytes:
    held = bytearray()
    for chunk in trace.chunks(start):
        held += chunk[: length - len(held)]
        if len(held) == length:
            break
    return bytes(held)


def _character_bytes(head: bytes) -> int:
    return len(head.decode(errors="surrogateescape")[:1].encode(errors="surrogateescape"))


def _window(line: bytes, left: int, right: int) -> tuple[str, str, str]:
    first, last = max(left - _FOCUS_BYTES, 0), right + _FOCUS_BYTES
    return (
        "…" * (first > 0) + _text(line[first:left]),
        _text(line[left:right][:_FOCUS_BYTES]) + "…" * (right - left > _FOCUS_BYTES),
        _text(line[right:last]) + "…" * (last < len(line)),
    )


def _text(raw: bytes) -> str:
    return printable(raw.decode(errors="backslashreplace"))
