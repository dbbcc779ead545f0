"""The files that the invented people attach to their mail."""

import math
import struct
import zlib
from functools import cache
from typing import NamedTuple

_WIDTH, _HEIGHT = 480, 270
_SKY, _HILLS = (207, 230, 245), ((126, 160, 183), (84, 130, 120), (45, 94, 74))


class Attachment(NamedTuple):
    name: str
    media_type: str
    content: bytes


@cache
def attachment_for(subject: str) -> Attachment | None:
    match subject:
        case "Photos from the hike":
            return Attachment("ridge.png", "image/png", _ridge())
        case "Cabin weekend":
            return Attachment("packing list.txt", "text/plain", b"Sleeping bag\nMatches\nCards\n")
        case "Invoice export is off by a cent":
            totals = b"invoice,screen,export\n1042,118.40,118.41\n1057,63.75,63.74\n"
            return Attachment("totals.csv", "text/csv", totals)
    return None


def _ridge() -> bytes:
    """Three lines of hills, as a PNG."""
    columns = []
    for x in range(_WIDTH):
        column = [bytes(_SKY)] * _HEIGHT
        for line, colour in enumerate(_HILLS):
            top = round(100 + 55 * line + 24 * math.sin(x / 53 + 2 * line) + 7 * math.sin(x / 17))
            column[top:] = [bytes(colour)] * (_HEIGHT - top)
        columns.append(column)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + b"".join(r) for r in zip(*columns, strict=True))),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
