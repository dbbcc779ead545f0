"""Extracting the messages of a large mailbox in a second process, while the first stores them."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from .mbox import Message
from .mime import Unreadable
from .records import Content, read_content

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

_BYTES_BEFORE_STARTING = 4 << 20  # A smaller mailbox is done before a process has started.
_BATCH_BYTES = 1 << 19
_BATCHES_AHEAD = 3
_LARGE_MESSAGE_BYTES = 4 << 20  # Copying one costs more than extracting it.

Outcome = Content | Unreadable
Then = Callable[[Outcome], None]


class Extractor:
    """Calls each `then` in the order in which the messages came, at the latest in `finish`."""

    def __init__(self, *, with_files: bool) -> None:
        self._with_files = with_files
        self._pool: ProcessPoolExecutor | None = None
        self._batch: list[tuple[Message, Then]] = []
        self._sent: deque[tuple[Future[list[Outcome]], list[Then]]] = deque()
        self._batch_bytes = self._all_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def add(self, message: Message, then: Then) -> None:
        size = len(message.raw)
        self._all_bytes += size
        is_worth_it = self._all_bytes > _BYTES_BEFORE_STARTING and (os.cpu_count() or 1) > 1
        if size > _LARGE_MESSAGE_BYTES or not is_worth_it:
            self.finish()
            then(_extracted(message, self._with_files))
            return
        self._batch.append((message, then))
        self._batch_bytes += size
        if self._batch_bytes >= _BATCH_BYTES:
            self._send()
            self._receive(leaving=_BATCHES_AHEAD)

    def finish(self) -> None:
        self._receive(leaving=0)
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        for message, then in batch:
            then(_extracted(message, self._with_files))

    def _send(self) -> None:
        self._pool = self._pool or _start_pool()
        messages = [message for message, _ in self._batch]
        future = self._pool.submit(_extract_all, messages, self._with_files)
        self._sent.append((future, [then for _, then in self._batch]))
        self._batch, self._batch_bytes = [], 0

    def _receive(self, leaving: int) -> None:
        while len(self._sent) > leaving:
            future, thens = self._sent.popleft()
            for then, outcome in zip(thens, future.result(), strict=True):
                then(outcome)


def _extracted(message: Message, with_files: bool) -> Outcome:
    try:
        return read_content(message.id, message.received_at, message.raw, with_files=with_files)
    except Unreadable as fault:
        return fault


def _extract_all(messages: list[Message], with_files: bool) -> list[Outcome]:
    return [_extracted(message, with_files) for message in messages]


def _start_pool() -> "ProcessPoolExecutor":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A forked process would share the open index, and the pipe that the runtime waits on.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """It ends with the first process, even if that is killed, and not on a Ctrl-C of its own."""
    import multiprocessing

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
