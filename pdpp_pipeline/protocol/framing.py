"""Bytes into lines. Only b"\\n" ends one, and nothing is scanned twice."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Overlong:
    """Stands for a line over the limit, whose bytes were let go."""

    length: int


class LineSplitter:
    def __init__(self, max_line_bytes: int) -> None:
        self._limit = max_line_bytes
        self._pieces: list[bytes] = []
        self._pending = 0

    @property
    def overflowing(self) -> bool:
        return self._pending > self._limit

    def feed(self, chunk: bytes) -> list[bytes | Overlong]:
        """The lines that this chunk completes, without their newlines."""
        *complete, rest = chunk.split(b"\n")
        lines: list[bytes | Overlong] = [*complete]
        if len(chunk) > self._limit:
            lines = [Overlong(len(line)) if len(line) > self._limit else line for line in complete]
        if complete:
            self._hold(complete[0])
            lines[0] = self.flush()
        self._hold(rest)
        return lines

    def flush(self) -> bytes | Overlong:
        """The line in progress."""
        line = Overlong(self._pending) if self.overflowing else b"".join(self._pieces)
        self._pieces, self._pending = [], 0
        return line

    def _hold(self, piece: bytes) -> None:
        self._pending += len(piece)
        if self.overflowing:
            self._pieces.clear()
        else:
            self._pieces.append(piece)
