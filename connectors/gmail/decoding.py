"""Charsets and transfer encodings as mail really has them. Nothing here fails on bad bytes."""

import binascii
import codecs
import re
from contextlib import suppress
from functools import lru_cache

from ..kit.text import decode_utf8, well_formed

# Labels that Python lacks.
_ALIASES = {
    "iso-8859-8-i": "iso-8859-8",
    "iso-8859-8-e": "iso-8859-8",
    "windows-874": "cp874",
    "windows-949": "cp949",
    "windows-31j": "cp932",
    "cp-850": "cp850",
    "cp50220": "iso-2022-jp",
    "cp50221": "iso-2022-jp",
    "cp51932": "euc-jp",
    "iso-2022-jp-ms": "iso-2022-jp",
    "unicode-1-1-utf-7": "utf-7",
}
# By Python's name for a charset: the wider one that mail programs send under its labels.
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
}
# Python has these too, but they are no charsets, and the first two take quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
_VENDOR, _VENDOR_OR_REPLACE = "pdpp_vendor", "pdpp_vendor_or_replace"
_BASE64_LINES = re.compile(rb"[A-Za-z0-9+/=\r\n]*")
_PADDED_PIECE = re.compile(rb"[^=]+=*")
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/]+")


def decode_charset(content: bytes, charset: str | None) -> str:
    codec = _codec(charset or "utf-8")
    if codec == "utf-8":
        return decode_utf8(content)
    attempts = [(codec, _VENDOR), (codec, _VENDOR_OR_REPLACE)]
    if not content.isascii():  # Else it may be a 7-bit charset, whose escapes are valid UTF-8.
        attempts.insert(1, ("utf-8", "strict"))
    for attempt in attempts:
        try:
            return well_formed(content.decode(*attempt))  # UTF-7 can spell a lone surrogate.
        except (LookupError, ValueError):
            continue
    return decode_utf8(content)


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    label = label.strip().lower().removeprefix("x-")
    try:
        name = codecs.lookup(_ALIASES.get(label, label)).name
    except (LookupError, ValueError):
        return "utf-8"
    return "utf-8" if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


def _vendor_character(error: UnicodeError) -> tuple[str, int]:
    """A two-byte character of a superset that Python has no one codec for.

    These are Windows' additions to ISO-2022-JP and EUC-JP, such as circled digits, and Hong Kong's
    to Big5.
    """
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    first_byte = {"iso2022_jp_ext": 0x21, "euc_jp": 0xA1}.get(error.encoding)
    with suppress(UnicodeDecodeError):
        if error.encoding == "cp950":
            return pair.decode("big5hkscs"), error.start + 2
        if first_byte and len(pair) == 2 and all(0 <= byte - first_byte < 94 for byte in pair):
            return _shift_jis(pair[0] - first_byte, pair[1] - first_byte), error.start + 2
    raise error


def _shift_jis(row: int, cell: int) -> str:
    """Windows' character at this place of the JIS table. Both count from 0."""
    lead, trail = divmod(row * 94 + cell, 188)
    pair = (lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41))
    return bytes(pair).decode("cp932")


def _vendor_character_or_replacement(error: UnicodeError) -> tuple[str | bytes, int]:
    try:
        return _vendor_character(error)
    except UnicodeError:
        return codecs.replace_errors(error)


codecs.register_error(_VENDOR, _vendor_character)
codecs.register_error(_VENDOR_OR_REPLACE, _vendor_character_or_replacement)


def decode_transfer(content: memoryview, encoding: str | None) -> bytes:
    if encoding == "base64":
        return decode_base64(content)
    if encoding == "quoted-printable":
        return binascii.a2b_qp(content)
    return bytes(content)


def decode_base64(content: bytes | memoryview) -> bytes:
    """Padding may be missing, or end each of several pieces. A footer after it is no data."""
    view = memoryview(content)  # An attachment is too large to copy.
    spans = [piece.span() for piece in _PADDED_PIECE.finditer(view)]
    if spans and not _BASE64_LINES.fullmatch(view, spans[0][1]):
        del spans[1:]
    return b"".join([_decode_piece(view[start:end]) for start, end in spans])


def _decode_piece(piece: memoryview) -> bytes:
    try:
        return binascii.a2b_base64(piece)
    except binascii.Error:
        digits = _NOT_BASE64.sub(b"", piece)
        # One character left over is less than a byte.
        return binascii.a2b_base64(digits[: -1 if len(digits) % 4 == 1 else None] + b"==")
