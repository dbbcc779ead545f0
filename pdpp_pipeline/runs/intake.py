"""From a trace's bytes to a plan for the lake. Sync, import, recovery and rebuild all use it."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

from pdpp_pipeline.journal import Forgotten
from pdpp_pipeline.lake.landing import Landing
from pdpp_pipeline.lake.layout import Layout, layout_of
from pdpp_pipeline.lake.plan import Plan
from pdpp_pipeline.lake.tables import Tables
from pdpp_pipeline.ledger.evidence import JudgedRun
from pdpp_pipeline.protocol.batch import FORGOTTEN, Batch, Records, Rejection
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Position
from pdpp_pipeline.traces.redaction import forget_lines
from pdpp_pipeline.traces.store import Trace


def layouts_of(manifest: Manifest) -> dict[str, Layout]:
    return {name: layout_of(stream) for name, stream in manifest.streams.items()}


class Intake:
    def __init__(
        self,
        trace: Trace,
        tables: Tables,
        staging: Path,
        layouts: Mapping[str, Layout],
        sought_keys: Mapping[str, set[str]],
    ) -> None:
        self._trace = trace
        self._landing = Landing(tables, staging, layouts, trace.run_id, sought_keys)
        self._forgotten = Forgotten.of(trace.home, trace.connection)
        self._to_forget: dict[int, str] = {}

    def add(self, batch: Batch) -> None:
        for stream in list(filter(self._forgotten.touches, batch.records)):
            self._hold_back_forgotten(batch, stream)
        self._landing.add(batch)

    def plan(self, run: JudgedRun) -> Plan:
        forget_lines(self._trace, self._to_forget)
        remembering = {
            stream: period
            for stream, period in run.full_within.items()
            if not run.manifest.streams[stream].source_forgets
        }
        needs_key_sets = run.notes.freezes_years and not run.notes.reads_files
        return self._landing.plan(run.notes.sequence, remembering, needs_key_sets)

    def _hold_back_forgotten(self, batch: Batch, stream: str) -> None:
        records = batch.records.pop(stream)
        kept = [not self._forgotten.covers(stream, key) for key in records.keys]
        for offset, is_kept in zip(records.offsets, kept, strict=True):
            if not is_kept:
                self._to_forget[offset] = stream
                at = Position(0, offset)
                batch.rejections.append(
                    Rejection(stream, at, FORGOTTEN, "the owner forgot it", b"", {})
                )
        if any(kept):
            batch.records[stream] = Records(
                list(compress(records.keys, kept)),
                list(compress(records.offsets, kept)),
                list(compress(records.emitted_at, kept)),
                list(compress(records.data, kept)),
            )


def pour(chunks: Iterable[bytes], judge: Judge, intake: Intake | None) -> None:
    with rare_garbage_collection():
        for chunk in chunks:
            batch = judge.feed(chunk)
            if intake is not None:
                intake.add(batch)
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
