"""A recorded trace through the judge and into the intake, a long one on two cores."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.keys import KeyRule
from pdpp_pipeline.runs.intake import Intake
from pdpp_pipeline.runs.parse_worker import Orders, Typist, Work, can_help, type_lines

_BYTES_WORTH_A_PROCESS = 12 * 2**20
_STRETCH_BYTES = 3 * 2**20
_MOST_WAITING = 3  # Stretches enter in order, so each waits for those that were lent before it.


@dataclass
class _Stretch:
    chunks: list[bytes]
    size: int
    is_whole_lines: bool
    is_lent: bool = False
    work: Work | None = None


def pour(chunks: Iterable[bytes], judge: Judge, intake: Intake | None) -> None:
    with rare_garbage_collection():
        rest, size = iter(chunks), 0
        for chunk in rest:
            _feed([chunk], judge, intake)
            size += len(chunk)
            if intake and size >= _BYTES_WORTH_A_PROCESS and can_help():
                _share(rest, size, judge, intake)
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


def _share(chunks: Iterator[bytes], offset: int, judge: Judge, intake: Intake) -> None:
    """A stretch is lent if the typist has room. What comes back untyped is fed as usual."""
    # Any other kind of rule remembers keys, and so must see them all.
    rules = {name: rule for name, rule in judge.plain_rules.items() if type(rule) is KeyRule}
    layouts = {name: layout for name, layout in intake.unwatched.items() if name in rules}
    orders = Orders(intake.run_id, layouts, rules, judge.limits)
    waiting: deque[_Stretch] = deque()

    def enter(stretch: _Stretch) -> None:
        work = typist.collect() if stretch.is_lent else stretch.work
        if work is None or judge.report.done:
            _feed(stretch.chunks, judge, intake)
        else:
            judge.accept(work.sifted)
            intake.add_typed(work.pieces, stretch.size)

    with closing(Typist(orders)) as typist:
        for stretch in _stretches(chunks):
            if stretch.is_whole_lines:
                stretch.is_lent = typist.offer(stretch.chunks, offset)
                if waiting and not stretch.is_lent:
                    stretch.work = type_lines(orders, stretch.chunks, offset)
            offset += stretch.size
            waiting.append(stretch)
            while waiting and (
                not waiting[0].is_lent or typist.has_rung or len(waiting) > _MOST_WAITING
            ):
                enter(waiting.popleft())
        for stretch in waiting:
            enter(stretch)


def _stretches(chunks: Iterator[bytes]) -> Iterator[_Stretch]:
    """Each ends with a line, unless that end is too far off."""
    taken, size, starts_a_line = list[bytes](), 0, False
    for chunk in chunks:
        if size + len(chunk) >= _STRETCH_BYTES:
            end = chunk.rfind(b"\n") + 1 or len(chunk)
            ends_a_line = chunk.endswith(b"\n", 0, end)
            yield _Stretch([*taken, chunk[:end]], size + end, starts_a_line and ends_a_line)
            taken, size, starts_a_line, chunk = [], 0, ends_a_line, chunk[end:]
        taken.append(chunk)
        size += len(chunk)
    yield _Stretch(taken, size, is_whole_lines=False)
