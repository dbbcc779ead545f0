"""Charsets and transfer encodings as mail really has them. Nothing here fails on bad bytes."""

import binascii
import codecs
import re

from ..kit.text import decode_utf8, well_formed

# Names that Python lacks, and names under which mail programs send a wider charset.
_READ_AS = {
    "ascii": "utf-8",
    "us-ascii": "utf-8",
    "utf8": "utf-8",
    "iso-8859-1": "cp1252",
    "latin1": "cp1252",
    "iso-8859-8-i": "iso-8859-8",
    "iso-8859-8-e": "iso-8859-8",
    "windows-874": "cp874",
    "tis-620": "cp874",
    "cp-850": "cp850",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "x-gbk": "gb18030",
    "ks_c_5601-1987": "cp949",
    "euc-kr": "cp949",
    "shift_jis": "cp932",
    "x-sjis": "cp932",
    "windows-31j": "cp932",
    "iso-2022-jp": "iso2022_jp_ext",
    "unicode-1-1-utf-7": "utf-7",
}
# Python has these too, but they are no charsets, and the first two take quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
_BASE64_LINES = re.compile(rb"[A-Za-z0-9+/=\r\n]*")
_PADDED_PIECE = re.compile(rb"[^=]+=*")
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/]+")


def decode_charset(content: bytes, charset: str | None) -> str:
    name = (charset or "utf-8").strip().lower()
    codec = _READ_AS.get(name, name)
    if codec == "utf-8" or _is_no_charset(codec):
        return decode_utf8(content)
    for attempt in ((codec, "strict"), ("utf-8", "strict"), (codec, "replace")):
        try:
            return well_formed(content.decode(*attempt))  # UTF-7 can spell a lone surrogate.
        except (LookupError, ValueError):
            continue
    return decode_utf8(content)


def _is_no_charset(codec: str) -> bool:
    try:
        return codecs.lookup(codec).name in _NOT_CHARSETS
    except (LookupError, ValueError):
        return True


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
