"""A second process that turns plain records into rows, and both ends of the line to it.

It only saves time: it writes nothing, and whatever it declines or dies on is done without it.
"""

import gc
import os
import pickle
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pdpp_pipeline.protocol.batch import Records, Sifted
from pdpp_pipeline.protocol.decoding import UnreadableLine, decode_line
from pdpp_pipeline.protocol.framing import LineSplitter
from pdpp_pipeline.protocol.keys import KeyRule
from pdpp_pipeline.protocol.messages import SHAPES
from pdpp_pipeline.protocol.quick import sift
from pdpp_pipeline.protocol.report import Limits, Position
from pdpp_pipeline.store.lake.layout import Layout
from pdpp_pipeline.store.lake.rows import RECORDS_WORTH_TYPING, Typed, typed

_TRAYS = 2  # So that its next lines are there when it finishes.
_TRAY_NUMBER_BYTES = 4
_BUFFER_BYTES = 2**17
_LEAVE_RECORDS_ALONE = [kind for kind in SHAPES if kind != "DONE"]


class Orders(NamedTuple):
    run_id: str
    layouts: dict[str, Layout]
    rules: dict[str, KeyRule]
    limits: Limits


class Work(NamedTuple):
    sifted: Sifted
    pieces: list[tuple[str, Typed]]


def can_help() -> bool:
    return hasattr(os, "memfd_create") and (os.cpu_count() or 1) > 1


class Typist:
    """Lines and rows travel on trays, which are files in memory. A pipe would keep both waiting."""

    def __init__(self, orders: Orders) -> None:
        self._bell, theirs = socket.socketpair()
        self._bell.setblocking(True)
        self._orders, self._is_ready = orders, False
        self._free: list[int] = []
        self._lent: deque[int] = deque()
        self._process: subprocess.Popen[bytes] | None = None
        with theirs, self._hanging_up_on_failure():
            for _ in range(_TRAYS):
                self._free.append(os.memfd_create("pdpp-tray"))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # An exception's message could quote a record.
                pass_fds=self._free,
            )

    @property
    def has_rung(self) -> bool:
        """Or has died: either way there is nothing to wait for."""
        try:
            self._bell.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def offer(self, chunks: list[bytes], offset: int) -> bool:
        """Whether it takes these whole lines. Nobody waits for one that is starting or busy."""
        with self._hanging_up_on_failure():
            self._is_ready = self._is_ready or (self.has_rung and bool(self._bell.recv(1)))
            if self._is_ready and self._free:
                _put(self._free[-1], (self._orders, chunks, offset))
                self._bell.sendall(self._free[-1].to_bytes(_TRAY_NUMBER_BYTES))
                self._lent.append(self._free.pop())
                return True
        return False

    def collect(self) -> Work | None:
        """For the oldest offer that it took."""
        self._free.append(self._lent.popleft())
        work: Work | None = None
        with self._hanging_up_on_failure():
            if self._bell.recv(1):
                work = _take(self._free[-1])
        return work

    @contextmanager
    def _hanging_up_on_failure(self) -> Iterator[None]:
        """So that a late answer is never taken for the answer to a later offer."""
        try:
            yield
        except OSError:
            self._is_ready = False
            self._bell.close()

    def close(self) -> None:
        self._bell.close()
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        for tray in (*self._free, *self._lent):
            os.close(tray)


def serve() -> None:
    """It ends when the other end closes, however that came about."""
    gc.disable()  # Records hold no cycles.
    bell = socket.socket(fileno=0)
    bell.setblocking(True)
    bell.sendall(b"!")
    while tray := int.from_bytes(bell.recv(_TRAY_NUMBER_BYTES, socket.MSG_WAITALL)):
        _put(tray, type_lines(*_take(tray)))
        bell.sendall(b"!")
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


def _put(tray: int, message: object) -> None:
    with open(tray, "r+b", _BUFFER_BYTES, closefd=False) as file:
        file.seek(0)
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)


def _take(tray: int) -> Any:
    with open(tray, "rb", _BUFFER_BYTES, closefd=False) as file:
        file.seek(0)
        return pickle.load(file)
