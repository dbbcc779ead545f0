"""The parse worker: a second process that turns plain records into rows.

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

_BUFFERS = 2  # So that its next lines are there when it finishes.
_DESCRIPTOR_BYTES = 4
_BUFFER_BYTES = 2**17
_LEAVE_RECORDS_ALONE = [kind for kind in SHAPES if kind != "DONE"]


class ParseSpec(NamedTuple):
    run_id: str
    layouts: dict[str, Layout]
    rules: dict[str, KeyRule]
    limits: Limits


class Parsed(NamedTuple):
    sifted: Sifted
    pieces: list[tuple[str, Typed]]


def is_available() -> bool:
    return hasattr(os, "memfd_create") and (os.cpu_count() or 1) > 1


class ParseWorker:
    """The parent's end. Lines and rows go through shared memory: a pipe would keep both waiting."""

    def __init__(self, spec: ParseSpec) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        self.spec, self._is_ready = spec, False
        self._free: list[int] = []
        self._sent: deque[int] = deque()
        self._process: subprocess.Popen[bytes] | None = None
        with theirs, self._closing_on_failure():
            for _ in range(_BUFFERS):
                self._free.append(os.memfd_create("pdpp-buffer"))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # An exception's message could quote a record.
                pass_fds=self._free,
            )

    @property
    def has_replied(self) -> bool:
        """Or has died: either way there is nothing to wait for."""
        try:
            self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def offer(self, chunks: list[bytes], offset: int) -> bool:
        """Whether it takes these whole lines. Nobody waits for one that is starting or busy."""
        with self._closing_on_failure():
            self._is_ready = self._is_ready or (self.has_replied and bool(self._socket.recv(1)))
            if self._is_ready and self._free:
                _put(self._free[-1], (self.spec, chunks, offset))
                self._socket.sendall(self._free[-1].to_bytes(_DESCRIPTOR_BYTES))
                self._sent.append(self._free.pop())
                return True
        return False

    def collect(self) -> Parsed | None:
        """For the oldest offer that it took."""
        self._free.append(self._sent.popleft())
        work: Parsed | None = None
        with self._closing_on_failure():
            if self._socket.recv(1):
                work = _take(self._free[-1])
        return work

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """So that a late answer is never taken for the answer to a later offer."""
        try:
            yield
        except OSError:
            self._is_ready = False
            self._socket.close()

    def close(self) -> None:
        self._socket.close()
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        for buffer in (*self._free, *self._sent):
            os.close(buffer)


def serve() -> None:
    """It ends when the other end closes, however that came about."""
    gc.disable()  # Records hold no cycles.
    parent = socket.socket(fileno=0)
    parent.setblocking(True)
    parent.sendall(b"!")
    while buffer := int.from_bytes(parent.recv(_DESCRIPTOR_BYTES, socket.MSG_WAITALL)):
        _put(buffer, parse_lines(*_take(buffer)))
        parent.sendall(b"!")
        gc.collect(0)  # Exceptions do.


def parse_lines(spec: ParseSpec, chunks: list[bytes], offset: int) -> Parsed | None:
    """None if a line could be a record that is not plain, or could change how those are judged."""
    layouts, limits = spec.layouts, spec.limits
    rules = {name: spec.rules[name] for name in layouts}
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
                sifted.samples.setdefault(name, Records()).extend(records.sample())
                pieces.append((name, typed(layouts[name], spec.run_id, records)))
                held[name] = Records()
    return Parsed(sifted, pieces)


def _leaves_records_alone(line: bytes, limits: Limits) -> bool:
    try:
        message = decode_line(line, limits.max_depth)
    except UnreadableLine:
        return False
    return message is None or message.get("type") in _LEAVE_RECORDS_ALONE


def _put(buffer: int, message: object) -> None:
    with open(buffer, "r+b", _BUFFER_BYTES, closefd=False) as file:
        file.seek(0)
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)


def _take(buffer: int) -> Any:
    with open(buffer, "rb", _BUFFER_BYTES, closefd=False) as file:
        file.seek(0)
        return pickle.load(file)
