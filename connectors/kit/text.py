"""Bytes as text: the one place that decides their encoding.

`json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart, for any text. A statistical detector
is not used: it takes short Windows-1252 or UTF-8 text for UTF-16, and keys are made from the text.
"""

import codecs
import io
from json import detect_encoding

_STRAY_BYTES = "pdpp_cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error(_STRAY_BYTES, _as_cp1252)


def decode_text(content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32. Bytes that are not UTF-8 are read as Windows-1252."""
    return content.decode(detect_encoding(content), _STRAY_BYTES)


def decode_utf8(content: bytes) -> str:
    """`decode_text`, for bytes that are known not to be UTF-16 or UTF-32."""
    return content.decode("utf-8", _STRAY_BYTES)


def open_text(stream: io.BufferedReader) -> io.TextIOWrapper:
    """`decode_text` as a stream. Line endings are left as they are, which `csv` needs."""
    return io.TextIOWrapper(stream, detect_encoding(stream.peek(4)), _STRAY_BYTES, newline="")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold, by U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
