"""A second core. Arrow, zstd and DuckDB let go of the interpreter, so threads are enough."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_THREADS = 2  # Each holds chunks of its own, so more would cost memory.


def in_parallel(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int = _THREADS
) -> list[Result]:
    """The results, in order. After a failure no further job starts, and none is left running."""
    if len(jobs) < 2:
        return list(map(work, jobs))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))


class Background:
    """One job at a time. Its failure is raised by the next call."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._running: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        self.wait()
        self._running = self._pool.submit(job)

    def wait(self) -> None:
        if self._running is not None:
            self._running.result()

    def close(self) -> None:
        self._pool.shutdown()
        self.wait()
