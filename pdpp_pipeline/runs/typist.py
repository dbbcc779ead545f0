"""A second process that turns plain records into rows, and both ends of the line to it.

It only saves time: it writes nothing, and whatever it declines or dies on is done without it.
"""

import gc
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from pdpp_pipeline.lake.layout import Layout
from pdpp_pipeline.lake.rows import RECORDS_WORTH_TYPING, Typed, typed
from pdpp_pipeline.protocol.batch import Records, Sifted
from pdpp_pipeline.protocol.decoding import UnreadableLine, decode_line
from pdpp_pipeline.protocol.framing import LineSplitter
from pdpp_pipeline.protocol.keys import KeyRule
from pdpp_pipeline.protocol.messages import SHAPES
from pdpp_pipeline.protocol.quick import sift
from pdpp_pipeline.protocol.report import Limits, Position

_LENGTH_BYTES = 8
_LEAVE_RECORDS_ALONE = [kind for kind in SHAPES if kind != "DONE"]


class Orders(NamedTuple):
    run_id: str
    layouts: dict[str, Layout]
    rules: dict[str, KeyRule]
    limits: Limits


class Work(NamedTuple):
    sifted: Sifted
    pieces: list[tuple[str, Typed]]


class Typist:
    def __init__(self, orders: Orders) -> None:
        self._line, theirs = socket.socketpair()
        self._line.setblocking(True)
        self._orders, self._is_ready, self._is_busy = orders, False, False
        self._process: subprocess.Popen[bytes] | None = None
        with theirs, suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # An exception's message could quote a record.
            )

    def offer(self, chunks: list[bytes], offset: int) -> None:
        """Whole lines. Nobody waits for a typist that is still starting."""
        with self._hanging_up_on_failure(), suppress(BlockingIOError):
            self._is_ready = self._is_ready or bool(self._line.recv(1, socket.MSG_DONTWAIT))
            if self._is_ready:
                _send(self._line, (self._orders, chunks, offset))
                self._is_busy = True

    def collect(self) -> Work | None:
        """For the last offer, if it was taken up."""
        work: Work | None = None
        if self._is_busy:
            self._is_busy = False
            with self._hanging_up_on_failure():
                work = _receive(self._line)
        return work

    @contextmanager
    def _hanging_up_on_failure(self) -> Iterator[None]:
        """So that a late answer is never taken for the answer to a later offer."""
        try:
            yield
        except (OSError, EOFError):
            self._line.close()

    def close(self) -> None:
        self._line.close()
        if self._process is not None:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    """It ends with an error when the other end closes, however that came about."""
    gc.disable()  # Records hold no cycles.
    line = socket.socket(fileno=0)
    line.setblocking(True)
    line.sendall(b"!")
    while True:
        _send(line, type_lines(*_receive(line)))
        gc.collect(0)  # Exceptions do.


def type_lines(orders: Orders, chunks: list[bytes], offset: int) -> Work | None:
    """None if a line could be a record that is not plain, or could change how those are judged."""
    layouts, limits = orders.layouts, orders.limits
    rules = {name: orders.rules[name] for name in layouts}
    splitter, held = LineSplitter(limits.max_line_bytes), {name: Records() for name in layouts}
    sifted, pieces = Sifted(Position(0, offset)), []
    for number, lines in enumerate(map(splitter.feed, chunks), 1):
        start = sifted.end
        for at in sift(lines, start, rules, held, limits.max_depth):
            line = lines[at.line - start.line]
            if not (isinstance(line, bytes) and _leaves_records_alone(line, limits)):
                return None
            sifted.messages.append((at, line))
        sifted.end = Position(start.line + len(lines), start.offset + sum(map(len, lines)))
        for name, records in held.items():
            if len(records.keys) >= (RECORDS_WORTH_TYPING if number < len(chunks) else 1):
                sifted.received[name] += len(records.keys)
                pieces.append((name, typed(layouts[name], orders.run_id, records)))
                held[name] = Records()
    return Work(sifted, pieces)


def _leaves_records_alone(line: bytes, limits: Limits) -> bool:
    try:
        message = decode_line(line, limits.max_depth)
    except UnreadableLine:
        return False
    return message is None or message.get("type") in _LEAVE_RECORDS_ALONE


def _send(line: socket.socket, message: object) -> None:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    line.sendall(len(body).to_bytes(_LENGTH_BYTES))
    line.sendall(body)


def _receive(line: socket.socket) -> Any:
    return pickle.loads(_exactly(line, int.from_bytes(_exactly(line, _LENGTH_BYTES))))


def _exactly(line: socket.socket, size: int) -> bytes:
    """Mostly in one call, since a thread has to win the interpreter back after each."""
    received = b""
    while len(received) < size:
        if not (more := line.recv(size - len(received), socket.MSG_WAITALL)):
            raise EOFError
        received += more
    return received
