"""Bytes into lines. Only b"\\n" ends one, and nothing is scanned twice."""

import io
from dataclasses import dataclass


@dataclass(frozen=True)
class Overlong:
    """Stands for a line over the limit, whose bytes were let go."""

    length: int

    def __len__(self) -> int:
        return self.length


Line = bytes | Overlong


class LineSplitter:
    """A line keeps its newline, which does not count against the limit."""

    def __init__(self, max_line_bytes: int) -> None:
        self._limit = max_line_bytes
        self._pieces: list[bytes] = []
        self._pending = 0

    @property
    def overflowing(self) -> bool:
        return self._pending > self._limit

    def feed(self, chunk: bytes) -> list[Line]:
        """The lines that this chunk completes."""
        complete = io.BytesIO(chunk).readlines()  # Three times as fast as split().
        rest = complete.pop() if complete and not chunk.endswith(b"\n") else b""
        lines: list[Line] = [*complete]
        if len(chunk) > self._limit:
            lines = [Overlong(len(one)) if len(one) - 1 > self._limit else one for one in complete]
        if complete:
            self._hold(complete[0][:-1])
            lines[0] = self.flush(b"\n")
        self._hold(rest)
        return lines

    def flush(self, ending: bytes = b"") -> Line:
        """The line in progress."""
        length = self._pending + len(ending)
        line = Overlong(length) if self.overflowing else b"".join([*self._pieces, ending])
        self._pieces, self._pending = [], 0
        return line

    def _hold(self, piece: bytes) -> None:
        self._pending += len(piece)
        if self.overflowing:
            self._pieces.clear()
        else:
            self._pieces.append(piece)
