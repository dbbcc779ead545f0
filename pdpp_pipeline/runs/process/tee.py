"""PDPP_TRACE_CONNECTOR_OUTPUT=FILE: a second copy of stdout, taken before anything reads it."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.listeners import Listener, Observer
from pdpp_pipeline.store.traces.store import Trace

VARIABLE = "PDPP_TRACE_CONNECTOR_OUTPUT"
_written_by_this_command: set[Path] = set()


@contextmanager
def tee(trace: Trace, observer: Observer) -> Iterator[Listener]:
    """A file holds one run, so that its offsets are the trace's. Others get a name of their own."""
    if not (given := os.environ.get(VARIABLE)):
        yield Listener()
        return
    path = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 - which never raises
    if path.resolve().is_relative_to(trace.home.root) and _belongs_to_the_home(path, trace):
        raise UsageError(f"{VARIABLE} names {path}, which the home needs. Choose another file.")
    try:
        while (descriptor := _claim(path)) is None:
            path = path.with_stem(f"{path.stem}.{trace.run_id}")
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}, which {VARIABLE} names: {error.strerror}. Choose another file."
        ) from None
    observer.inform(f"The connector's output is copied to {path}.")
    try:
        yield _Tee(descriptor, path, trace, observer)
    finally:
        os.close(descriptor)


@dataclass
class _Tee(Listener):
    descriptor: int
    path: Path
    trace: Trace
    observer: Observer
    is_broken: bool = False

    def recorded(self, block: bytes) -> None:
        try:
            while block and not self.is_broken:
                block = block[os.write(self.descriptor, block) :]
        except OSError as error:
            self.is_broken = True
            self.observer.warn(
                f"The copy in {self.path} is cut short: {error.strerror}. The run goes on, and"
                f" {self.trace.path} is whole."
            )


def _belongs_to_the_home(path: Path, trace: Trace) -> bool:
    home, target = trace.home, path.resolve()
    return target.parent != home.root or target.name.startswith(("pdpp.toml", "home.", "ledger."))


def _claim(path: Path) -> int | None:
    """None when it holds another run of this command, or another command is writing it."""
    if path in _written_by_this_command:
        return None
    # Without blocking, or a pipe that nobody reads would hang the run before it began.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600)
    os.set_blocking(descriptor, True)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        os.ftruncate(descriptor, 0)
        _written_by_this_command.add(path)
    return descriptor
