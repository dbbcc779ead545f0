"""Appending to a trace that is being recorded."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pdpp_pipeline.store.lake.threads import Background

_BYTES_BETWEEN_SYNCS = 64 * 2**20


class TraceWriter:
    """A long trace is synced as it grows, so that the last sync has little left to do."""

    def __init__(self, file: BinaryIO, background: Background) -> None:
        self._file, self._background, self._unsynced = file, background, 0

    @property
    def size(self) -> int:
        return self._file.tell()

    def write(self, block: bytes) -> None:
        self._file.write(block)
        self._file.flush()
        self._unsynced += len(block)
        if self._unsynced >= _BYTES_BETWEEN_SYNCS:
            self._background.start(partial(os.fsync, self._file.fileno()))
            self._unsynced = 0

    def sync(self) -> None:
        self._background.wait()  # The system reports a failed write only once.
        os.fsync(self._file.fileno())


@contextmanager
def appending_to(path: Path) -> Iterator[TraceWriter]:
    with path.open("ab") as file, closing(Background()) as background:
        yield TraceWriter(file, background)
