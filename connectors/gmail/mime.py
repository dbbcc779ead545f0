"""The parts of a message, as ranges of its bytes.

The standard parser makes a string of every line of every attachment, and gives back neither the
encoded size of a part nor the exact bytes of an attached message.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .decoding import decode_charset, decode_transfer
from .headers import decode_words, main_value, parameters

MAX_DEPTH = 100
_HEADER_LINES = re.compile(rb"(?:[!-9;-~]+[ \t]*:[^\n]*\n?(?:[ \t][^\n]*\n?)*+)*+")
_HEADER = re.compile(rb"^([!-9;-~]+)[ \t]*:([^\n]*(?:\n[ \t][^\n]*)*+)", re.MULTILINE)
_WELL_KNOWN = re.compile(rb"\n(?:Content-Type|From|To|Subject|Date):", re.IGNORECASE)
_LINE_END = re.compile(rb"\r?\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t\r]*(?:\n|\Z)")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)


class Unreadable(Exception):
    """One message cannot become rows. The text completes "The message ..."."""


class Headers:
    """Unfolded, but with their encoded words, which only each header's own syntax can place."""

    def __init__(self, block: bytes) -> None:
        self._values: dict[bytes, list[bytes]] = {}
        for name, value in _HEADER.findall(block):
            self._values.setdefault(name.lower(), []).append(value)

    def all(self, name: str) -> list[str]:
        return [self._text(value) for value in self._values.get(name.encode(), ())]

    def first(self, name: str) -> str:
        values = self._values.get(name.encode())
        return self._text(values[0]) if values else ""

    def _text(self, value: bytes) -> str:
        value = value.replace(b"\r", b"").replace(b"\n", b"").strip()
        try:
            return value.decode()
        except UnicodeDecodeError:  # Old programs wrote headers in the charset of the body.
            return decode_charset(value, self._charset)

    @cached_property
    def _charset(self) -> str | None:
        declared = self._values.get(b"content-type", [b""])[0].decode("latin-1")
        return parameters(declared).get("charset")


@dataclass
class Part:
    """A leaf. An attached message is one, whatever it holds."""

    path: str  # As IMAP numbers it.
    headers: Headers
    media_type: str
    type_parameters: dict[str, str]
    body: memoryview

    @property
    def encoding(self) -> str | None:
        return main_value(self.headers.first("content-transfer-encoding")) or None

    @property
    def disposition(self) -> str:
        return main_value(self.headers.first("content-disposition"))

    @property
    def filename(self) -> str | None:
        given = parameters(self.headers.first("content-disposition")).get("filename")
        return decode_words(given or self.type_parameters.get("name", "")) or None

    @property
    def charset(self) -> str | None:
        return main_value(self.type_parameters.get("charset", "")) or None

    def content(self) -> bytes:
        return decode_transfer(self.body, self.encoding)

    def text(self) -> str:
        return decode_charset(self.content(), self.charset).replace("\r\n", "\n")


def split_headers(raw: bytes, start: int, end: int) -> tuple[Headers, int]:
    """The headers that begin at `start`, and where the body begins."""
    lines = _HEADER_LINES.match(raw, start, end)
    assert lines
    stop = lines.end()
    if blank := _LINE_END.match(raw, stop, end):
        return Headers(raw[start:stop]), blank.end()
    # The line is either a broken one among the headers, or a body with no blank line before it.
    blank = _BLANK_LINE.search(raw, stop, end)
    if blank and _WELL_KNOWN.search(raw, stop, blank.start()):
        return Headers(raw[start : blank.start()]), blank.end()
    return Headers(raw[start:stop]), stop


def parse(raw: bytes) -> tuple[Headers, list[Part]]:
    headers, body = split_headers(raw, 0, len(raw))
    return headers, list(_leaves(raw, headers, body, len(raw), (), "text/plain"))


def _leaves(
    raw: bytes, headers: Headers, start: int, end: int, path: tuple[int, ...], default_type: str
) -> Iterator[Part]:
    if len(path) > MAX_DEPTH:
        raise Unreadable(f"has parts nested over {MAX_DEPTH} deep, the limit")
    declared = headers.first("content-type")
    media_type, details = main_value(declared), parameters(declared)
    if not _MEDIA_TYPE.fullmatch(media_type):
        media_type = default_type
    if media_type.startswith("multipart/"):
        inner_type = "message/rfc822" if media_type == "multipart/digest" else "text/plain"
        ranges = list(_between(details.get("boundary", "").encode(), raw, start, end))
        for number, (first, last) in enumerate(ranges, 1):
            inner, body = split_headers(raw, first, last)
            yield from _leaves(raw, inner, body, last, (*path, number), inner_type)
        if ranges:
            return
        media_type = "text/plain"  # Its boundary never comes, so the body is all there is.
    number_path = ".".join(map(str, path)) or "1"
    yield Part(number_path, headers, media_type, details, memoryview(raw)[start:end])


def _between(boundary: bytes, raw: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The ranges between boundary lines. The closing one may be missing."""
    delimiter = b"\n--" + boundary
    opened = None
    position = max(start - 1, 0)
    while boundary and (found := raw.find(delimiter, position, end)) >= 0:
        position = found + len(delimiter)
        if rest := _AFTER_BOUNDARY.match(raw, position, end):
            if opened is not None:
                yield opened, max(opened, found - (raw[found - 1 : found] == b"\r"))
            if rest[1]:
                return
            opened = rest.end()
    if opened is not None and opened < end:
        yield opened, end
