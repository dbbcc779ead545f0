"""Feeding a trace, live or recorded, through the judge; a long one on two cores."""

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.keys import KeyRule
from pdpp_pipeline.runs.intake import Intake
from pdpp_pipeline.runs.parse_worker import (
    Parsed,
    ParseSpec,
    ParseWorker,
    is_available,
    parse_lines,
)
from pdpp_pipeline.store.traces.store import CHUNK_BYTES

_BYTES_WORTH_A_PROCESS = 12 * 2**20
_BLOCK_BYTES = 3 * 2**20
_MOST_WAITING = 3  # Blocks enter in order, so each waits for those that were sent before it.


@dataclass
class _Block:
    chunks: list[bytes]
    is_sent: bool = False
    parsed: Parsed | None = None


def feed_trace(chunks: Iterable[bytes], judge: Judge, intake: Intake | None) -> None:
    feeder = Feeder(judge, intake.add if intake else lambda _: None, intake)
    with rare_garbage_collection(), closing(feeder):
        for chunk in chunks:
            feeder.feed(chunk)
        feeder.finish()


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Records hold no cycles, and searching them for some costs a third of a landing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Feeder:
    """Delivers the batches of a trace in order. Once bytes pile up, a parse worker shares them."""

    def __init__(
        self, judge: Judge, deliver: Callable[[Batch], None], intake: Intake | None = None
    ) -> None:
        """Without `intake` there are no tables to parse for, and so no worker."""
        self._judge, self._deliver, self._intake = judge, deliver, intake
        self._worker: ParseWorker | None = None
        self._waiting: deque[_Block] = deque()
        self._held: list[bytes] = []
        self._held_bytes = self._offset = self._backlog_bytes = 0
        self._starts_a_line = False

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting or self._held_bytes)

    def feed(self, chunk: bytes, is_backlog: bool = True) -> None:
        """`is_backlog` says that more was ready than could be taken at once."""
        for first in range(0, len(chunk), CHUNK_BYTES):
            self._take(chunk[first : first + CHUNK_BYTES])
        self._backlog_bytes += len(chunk) if is_backlog else 0
        is_worth_it = self._backlog_bytes >= _BYTES_WORTH_A_PROCESS
        if is_worth_it and self._intake and not self._worker and is_available():
            self._worker = ParseWorker(self._spec(self._intake))

    def catch_up(self) -> None:
        """Delivers all whole lines so far, for when the connector may be waiting for a reply."""
        if self._held_bytes:
            self._submit(ends_a_line=False)
        while self._waiting:
            self._enter(self._waiting.popleft())

    def finish(self) -> None:
        self.catch_up()
        self._deliver(self._judge.flush())

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def _spec(self, intake: Intake) -> ParseSpec:
        # Any other kind of rule remembers keys, and so must see them all.
        rules = {name: r for name, r in self._judge.plain_rules.items() if type(r) is KeyRule}
        layouts = {name: layout for name, layout in intake.unwatched.items() if name in rules}
        return ParseSpec(intake.run_id, layouts, rules, self._judge.limits)

    def _take(self, chunk: bytes) -> None:
        if self._worker is None:
            self._offset += len(chunk)
            self._deliver(self._judge.feed(chunk))
            return
        is_full = self._held_bytes + len(chunk) >= _BLOCK_BYTES
        # A block ends with a line, unless that end is too far off.
        end = (is_full and chunk.rfind(b"\n") + 1) or len(chunk)
        self._held.append(chunk[:end])
        self._held_bytes += end
        if is_full:
            self._submit(ends_a_line=chunk.endswith(b"\n", 0, end))
            self._held, self._held_bytes = [chunk[end:]], len(chunk) - end

    def _submit(self, ends_a_line: bool) -> None:
        """To the worker while it has room. Otherwise it is parsed here, meanwhile."""
        worker, waiting, block = self._worker, self._waiting, _Block(self._held)
        assert worker is not None
        if self._starts_a_line and ends_a_line:
            block.is_sent = worker.offer(block.chunks, self._offset)
            if waiting and not block.is_sent:
                block.parsed = parse_lines(worker.spec, block.chunks, self._offset)
        self._offset += self._held_bytes
        self._held, self._held_bytes, self._starts_a_line = [], 0, ends_a_line
        waiting.append(block)
        while waiting and (
            not waiting[0].is_sent or worker.has_replied or len(waiting) > _MOST_WAITING
        ):
            self._enter(waiting.popleft())

    def _enter(self, block: _Block) -> None:
        assert self._worker is not None
        parsed = self._worker.collect() if block.is_sent else block.parsed
        if parsed is None or self._judge.report.done:
            for chunk in block.chunks:
                self._deliver(self._judge.feed(chunk))
        else:
            batch = self._judge.accept(parsed.sifted)
            batch.rows = parsed.pieces
            self._deliver(batch)
