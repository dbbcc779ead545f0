"""Text in the encodings that people's programs save."""

import codecs
import io

_FALL_BACK = "pdpp_cp1252"
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_FALL_BACK, _as_cp1252)


def _codec(head: bytes) -> tuple[str, str]:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding, "replace"
    # UTF-16 without a mark shows as a NUL beside each of its first, ASCII, characters.
    even, odd = head[0:8:2], head[1:8:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le", "replace"
    if odd and all(odd) and not any(even):
        return "utf-16-be", "replace"
    return "utf-8-sig", _FALL_BACK


def decode_text(content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32. Bytes that are not UTF-8 are read as Windows-1252."""
    return content.decode(*_codec(content))


def decode_utf8(content: bytes) -> str:
    """UTF-8, with Windows-1252 for the bytes that are not. It looks for no byte order mark."""
    return content.decode("utf-8", _FALL_BACK)


def open_text(stream: io.BufferedReader) -> io.TextIOWrapper:
    """`decode_text` as a stream. Line endings are left as they are, which `csv` needs."""
    encoding, errors = _codec(stream.peek(8))
    return io.TextIOWrapper(stream, encoding, errors, newline="")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold, by U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
