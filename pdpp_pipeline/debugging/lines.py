"""A trace line by line, for tools that look at it and do not judge it."""

from collections.abc import Iterable, Iterator

from pdpp_pipeline.protocol.decoding import UnreadableLine, decode_line, without_surrogates
from pdpp_pipeline.protocol.report import Limits, Position
from pdpp_pipeline.protocol.schemas import Json


def numbered_lines(chunks: Iterable[bytes]) -> Iterator[tuple[Position, bytes]]:
    """Each line keeps its newline, so the lines add up to the trace."""
    number, offset, pieces = 1, 0, list[bytes]()
    for chunk in chunks:
        *complete, rest = chunk.split(b"\n")
        for end in complete:
            line = b"".join([*pieces, end, b"\n"])
            yield Position(number, offset), line
            number, offset, pieces = number + 1, offset + len(line), []
        pieces.append(rest)
    if line := b"".join(pieces):
        yield Position(number, offset), line


def message_on(line: bytes) -> Json | None:
    try:
        message: Json | None = without_surrogates(decode_line(line, Limits().max_depth))
    except UnreadableLine:
        return None
    return message
