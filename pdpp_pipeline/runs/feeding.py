"""Feeding a recorded trace through the judge into the intake; a long one on two cores."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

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

_BYTES_WORTH_A_PROCESS = 12 * 2**20
_BLOCK_BYTES = 3 * 2**20
_MOST_WAITING = 3  # Blocks enter in order, so each waits for those that were sent before it.


@dataclass
class _Block:
    chunks: list[bytes]
    size: int
    is_whole_lines: bool
    is_sent: bool = False
    work: Parsed | None = None


def feed_trace(chunks: Iterable[bytes], judge: Judge, intake: Intake | None) -> None:
    with rare_garbage_collection():
        rest, size = iter(chunks), 0
        for chunk in rest:
            _feed([chunk], judge, intake)
            size += len(chunk)
            if intake and size >= _BYTES_WORTH_A_PROCESS and is_available():
                _feed_in_parallel(rest, size, judge, intake)
        batch = judge.flush()
        if intake is not None:
            intake.add(batch)


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Records hold no cycles, and searching them for some costs a third of a landing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _feed(chunks: list[bytes], judge: Judge, intake: Intake | None) -> None:
    for chunk in chunks:
        batch = judge.feed(chunk)
        if intake is not None:
            intake.add(batch)


def _feed_in_parallel(chunks: Iterator[bytes], offset: int, judge: Judge, intake: Intake) -> None:
    """Sends blocks to the parse worker while it has room. Those it declines are fed as usual."""
    # Any other kind of rule remembers keys, and so must see them all.
    rules = {name: rule for name, rule in judge.plain_rules.items() if type(rule) is KeyRule}
    layouts = {name: layout for name, layout in intake.unwatched.items() if name in rules}
    spec = ParseSpec(intake.run_id, layouts, rules, judge.limits)
    waiting: deque[_Block] = deque()

    def enter(block: _Block) -> None:
        work = worker.collect() if block.is_sent else block.work
        if work is None or judge.report.done:
            _feed(block.chunks, judge, intake)
        else:
            judge.accept(work.sifted)
            intake.add_typed(work.pieces, block.size)

    with closing(ParseWorker(spec)) as worker:
        for block in _blocks(chunks):
            if block.is_whole_lines:
                block.is_sent = worker.offer(block.chunks, offset)
                if waiting and not block.is_sent:
                    block.work = parse_lines(spec, block.chunks, offset)
            offset += block.size
            waiting.append(block)
            while waiting and (
                not waiting[0].is_sent or worker.has_replied or len(waiting) > _MOST_WAITING
            ):
                enter(waiting.popleft())
        for block in waiting:
            enter(block)


def _blocks(chunks: Iterator[bytes]) -> Iterator[_Block]:
    """Each ends with a line, unless that end is too far off."""
    taken, size, starts_a_line = list[bytes](), 0, False
    for chunk in chunks:
        if size + len(chunk) >= _BLOCK_BYTES:
            end = chunk.rfind(b"\n") + 1 or len(chunk)
            ends_a_line = chunk.endswith(b"\n", 0, end)
            yield _Block([*taken, chunk[:end]], size + end, starts_a_line and ends_a_line)
            taken, size, starts_a_line, chunk = [], 0, ends_a_line, chunk[end:]
        taken.append(chunk)
        size += len(chunk)
    yield _Block(taken, size, is_whole_lines=False)
