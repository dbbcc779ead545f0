"""Tokens of the replies that `imaplib` has framed.

IMAPClient's parser refuses a label with a lone `[`, and lets an unrequested FETCH overwrite the
message whose UID equals its sequence number.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..kit.text import decode_utf8

Piece = bytes | tuple[bytes, bytes] | None  # A line, or text that ends in `{size}` and its literal.

_TOKEN = re.compile(rb'"((?:[^"\\]|\\.)*+)"|([()])|([^\s()]+)', re.DOTALL)
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")


def replies(pieces: Iterable[Piece]) -> Iterator[list[Any]]:
    """Each reply as nested lists of bytes. Atoms, strings and literals all look the same."""
    stack: list[list[Any]] = [[]]
    for piece in pieces:
        if piece is None:
            continue
        text = piece[0].rpartition(b"{")[0] if isinstance(piece, tuple) else piece
        for quoted, bracket, atom in _TOKEN.findall(text):
            if bracket == b"(":
                stack.append([])
                stack[-2].append(stack[-1])
            elif not bracket:
                stack[-1].append(atom or _ESCAPE.sub(rb"\1", quoted))
            elif len(stack) > 1:
                stack.pop()
        if isinstance(piece, tuple):
            stack[-1].append(piece[1])
        else:
            yield stack[0]
            stack = [[]]


def fetched(pieces: Iterable[Piece]) -> dict[int, dict[bytes, Any]]:
    """The items of FETCH replies by UID. One without a UID was not asked for."""
    found: dict[int, dict[bytes, Any]] = {}
    for _, values in replies(pieces):
        items = {name.upper(): value for name, value in zip(values[::2], values[1::2], strict=True)}
        if b"UID" in items:
            found.setdefault(int(items[b"UID"]), {}).update(items)
    return found


def label_name(wire: bytes) -> str:
    """From modified UTF-7. A name that is not in it is taken as it is."""
    return _SHIFTED.sub(_unshift, decode_utf8(wire))


def _unshift(shifted: re.Match[str]) -> str:
    if not shifted[1]:
        return "&"
    try:
        return f"+{shifted[1].replace(',', '/')}-".encode().decode("utf-7")
    except UnicodeDecodeError:
        return shifted[0]


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
