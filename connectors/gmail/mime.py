"""The parts of a message, as ranges of its bytes.

The standard parser makes a string of every line of every attachment, and gives back neither the
encoded size of a part nor the exact bytes of an attached message. `fast-mail-parser` gives
no encoded size and no part number either.
"""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .decoding import decode_charset, decode_transfer
from .headers import decode_words, main_value, parameters

Range = tuple[int, int]

MAX_DEPTH = 100
# In place of a media type, for the text before and after the parts of a multipart.
PREAMBLE, EPILOGUE = "preamble", "epilogue"
_MAX_UNKNOWN_BYTES = 8 << 20
_NOT_SPACE = re.compile(rb"\S")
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

    def lines(self, but: re.Pattern[bytes]) -> Iterator[str]:
        """`name: value` for each header whose name, in lower case, the pattern does not match."""
        for name, values in self._values.items():
            if not but.fullmatch(name):
                for value in values:
                    yield f"{name.decode()}: {decode_words(self._text(value))}"

    def _text(self, value: bytes) -> str:
        value = value.replace(b"\r", b"").replace(b"\n", b"").strip()
        if b"\x1b$" in value:  # ISO-2022-JP as it is, with no encoded word around it.
            return decode_charset(value, "iso-2022-jp")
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
    """A leaf of the MIME tree. An attached message is one, whatever it holds."""

    path: str  # As IMAP numbers it.
    headers: Headers
    media_type: str
    type_parameters: dict[str, str]
    body: memoryview
    alternatives: tuple[int, ...] | None = None  # The path of the multipart/alternative around it.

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

    def as_text(self) -> str | None:
        """Its text whatever its type, or base64 if it is binary. None if it is too large."""
        if len(self.body) > _MAX_UNKNOWN_BYTES:
            return None
        content = self.content()
        binary = b"\0" in content and not self.charset
        return base64.b64encode(content).decode() if binary else self.text()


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
    return headers, list(_leaves(raw, headers, body, len(raw)))


def _leaves(
    raw: bytes,
    headers: Headers,
    start: int,
    end: int,
    path: tuple[int, ...] = (),
    default_type: str = "text/plain",
    alternatives: tuple[int, ...] | None = None,
) -> Iterator[Part]:
    if len(path) > MAX_DEPTH:
        raise Unreadable(f"has parts nested over {MAX_DEPTH} deep, the limit")
    declared = headers.first("content-type")
    media_type, details = main_value(declared), parameters(declared)
    if not _MEDIA_TYPE.fullmatch(media_type):
        media_type = default_type
    number_path = ".".join(map(str, path)) or "1"
    if media_type.startswith("multipart/"):
        inner_type = "message/rfc822" if media_type == "multipart/digest" else "text/plain"
        if media_type == "multipart/alternative" and alternatives is None:
            alternatives = path
        preamble, ranges, epilogue = _split(details.get("boundary", "").encode(), raw, start, end)
        for number, (first, last) in enumerate(ranges, 1):
            inner, body = split_headers(raw, first, last)
            yield from _leaves(raw, inner, body, last, (*path, number), inner_type, alternatives)
        if ranges:
            for name, (first, last) in ((PREAMBLE, preamble), (EPILOGUE, epilogue)):
                if _NOT_SPACE.search(raw, first, last):
                    yield Part(number_path, Headers(b""), name, {}, memoryview(raw)[first:last])
            return
        media_type = "text/plain"  # Its boundary never comes, so the body is all there is.
    yield Part(number_path, headers, media_type, details, memoryview(raw)[start:end], alternatives)


def _split(boundary: bytes, raw: bytes, start: int, end: int) -> tuple[Range, list[Range], Range]:
    """What is before, between and after the boundary lines. The closing one may be missing."""
    delimiter = b"\n--" + boundary
    ranges, opened, epilogue = [], start, (end, end)
    position = max(start - 1, 0)
    while boundary and (found := raw.find(delimiter, position, end)) >= 0:
        position = found + len(delimiter)
        if rest := _AFTER_BOUNDARY.match(raw, position, end):
            ranges.append((opened, max(opened, found - (raw[found - 1 : found] == b"\r"))))
            opened = rest.end()
            if rest[1]:
                opened, epilogue = end, (opened, end)
                break
    if opened < end or not ranges:
        ranges.append((opened, end))
    return ranges[0], ranges[1:], epilogue
