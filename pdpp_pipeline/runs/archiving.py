"""Keeping each finished run's trace as Parquet, and a large one as nothing else."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import move_into_place
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.listeners import Listener
from pdpp_pipeline.store.inventory import remove
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import mark_archived, runs_larger_than, unarchived_runs
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.archive import (
    ArchiveWriter,
    count_lines,
    holds_exactly,
    write_archive,
)
from pdpp_pipeline.store.traces.store import Trace, sequence_of

LARGE_TRACE_BYTES = 8 * 2**20  # A smaller or a failed run's .jsonl stays, for grep and jq.


def archive_runs(home: Home, name: str) -> dict[str, int]:
    """Those that are not archived yet. Returns the lines of each. The caller holds the lock."""
    with open_ledger(home, name) as ledger:
        traces = [Trace(home, run.run_id) for run in unarchived_runs(ledger)]
        large = runs_larger_than(ledger, LARGE_TRACE_BYTES)
    lines = {}
    for trace in traces:
        if trace.path.exists():
            lines[trace.run_id] = write_archive(trace.run_id, trace.chunks(), trace.archive)
        elif trace.archive.exists():
            lines[trace.run_id] = count_lines(trace.archive)
        with open_ledger(home, name, write=True) as ledger:
            mark_archived(ledger, sequence_of(trace.run_id))
    for run in large:
        if not run.result.failed and (trace := Trace(home, run.run_id)).path.exists():
            drop_plain_copy(trace)
    return lines


def drop_plain_copy(trace: Trace) -> int:
    """Once the archive has been read back and compared with it. Returns the bytes freed."""
    if not holds_exactly(trace.archive, trace.chunks()):
        write_archive(trace.run_id, trace.chunks(), trace.archive)
        if not holds_exactly(trace.archive, trace.chunks()):
            raise PdppError(
                f"{trace.archive} does not read back as it was written, so {trace.path} is kept."
                " Check the disk."
            )
    return remove([trace.path])


@contextmanager
def live_archive(trace: Trace) -> Iterator[Listener]:
    """Archives a large trace while it grows. Whatever it leaves undone, `archive_runs` does."""
    forgotten = Forgotten.of(trace.home, trace.connection)
    if forgotten.streams or forgotten.key_digests:  # The commit may take lines out of the trace.
        yield Listener()
        return
    listener = _LiveArchive(trace)
    try:
        yield listener
    finally:
        with suppress(Exception):
            listener.discard()


class _LiveArchive(Listener):
    def __init__(self, trace: Trace) -> None:
        self._trace, self._size = trace, 0
        self._writer: ArchiveWriter | None = None
        self._thread = ThreadPoolExecutor(1)
        self._is_exact: Future[bool] | None = None
        self._has_failed = False

    def recorded(self, block: bytes) -> None:
        self._size += len(block)
        if self._size <= LARGE_TRACE_BYTES or self._has_failed:
            return
        self._has_failed = True  # Unless the next lines go through.
        if self._writer is None:
            self._writer = ArchiveWriter(self._trace.run_id, self._trace.archive)
            for chunk in self._trace.chunks():
                self._writer.write(chunk)
        self._writer.write(block)
        self._has_failed = False

    def connector_ended(self, ending: Ending) -> None:
        if self._writer is not None and not self._has_failed:
            self._is_exact = self._thread.submit(self._close_and_compare, self._writer)

    def finished(self, result: RunResult | None) -> None:
        if self._writer and self._is_exact and self._is_exact.result() and result:
            move_into_place(self._writer.draft, self._trace.archive)
            if not result.failed:
                remove([self._trace.path])

    def discard(self) -> None:
        self._thread.shutdown()
        if self._writer is not None:
            self._writer.draft.unlink(missing_ok=True)
            if self._is_exact is None:
                self._writer.close()

    def _close_and_compare(self, writer: ArchiveWriter) -> bool:
        writer.close()
        return holds_exactly(writer.draft, self._trace.chunks())
