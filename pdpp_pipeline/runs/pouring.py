"""A recorded trace through the judge and into the intake, a long one on two cores."""

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.keys import KeyRule
from pdpp_pipeline.runs.intake import Intake
from pdpp_pipeline.runs.typist import Orders, Typist

_BYTES_WORTH_A_PROCESS = 12 * 2**20
# This process also reads, records and spools, so it takes the smaller share.
_OWN_BYTES, _LENT_BYTES = 2 * 2**20, 3 * 2**20


class _Stretch(NamedTuple):
    chunks: list[bytes]
    size: int

    @property
    def ends_a_line(self) -> bool:
        return self.size > 0 and self.chunks[-1].endswith(b"\n")


def pour(chunks: Iterable[bytes], judge: Judge, intake: Intake | None) -> None:
    with rare_garbage_collection():
        rest, size = iter(chunks), 0
        for chunk in rest:
            _feed([chunk], judge, intake)
            size += len(chunk)
            if intake and size >= _BYTES_WORTH_A_PROCESS and (os.cpu_count() or 1) > 1:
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
    """Every other stretch is lent to the typist. What it hands back untyped is fed as usual."""
    # Any other kind of rule remembers keys, and so must see them all.
    rules = {name: rule for name, rule in judge.plain_rules.items() if type(rule) is KeyRule}
    layouts = {name: layout for name, layout in intake.unwatched.items() if name in rules}
    cutter, lent = _Cutter(chunks), _Stretch([], 0)
    with closing(Typist(Orders(intake.run_id, layouts, rules, judge.limits))) as typist:
        while lent.size or not cutter.has_ended:
            own, to_lend = cutter.take(_OWN_BYTES), cutter.take(_LENT_BYTES)
            work = typist.collect()
            offset += own.size
            if own.ends_a_line and to_lend.ends_a_line:
                typist.offer(to_lend.chunks, offset)
            offset += to_lend.size
            if work is None or judge.report.done:
                _feed(lent.chunks, judge, intake)
            else:
                judge.accept(work.sifted)
                intake.add_typed(work.pieces, lent.size)
            _feed(own.chunks, judge, intake)
            lent = to_lend


class _Cutter:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""
        self.has_ended = False

    def take(self, least: int) -> _Stretch:
        """About so many bytes, up to the end of a line unless that is too far off."""
        taken, size, self._rest = [self._rest], len(self._rest), b""
        for chunk in self._chunks:
            if size + len(chunk) >= least:
                end = chunk.rfind(b"\n") + 1 or len(chunk)
                self._rest = chunk[end:]
                return _Stretch([*taken, chunk[:end]], size + end)
            taken.append(chunk)
            size += len(chunk)
        self.has_ended = True
        return _Stretch(taken, size)
