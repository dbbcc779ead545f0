"""The latest events of a run, in memory of a fixed size."""

import threading
import time
from collections import deque
from itertools import islice
from typing import Any

from pdpp_pipeline.runs.process.attach_contract import Event, Page

CAPACITY = 2048


class EventRing:
    """The lock is held only to copy references, so a slow reader never holds up the run."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._events = deque[Event](maxlen=capacity)
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._latest = 0
        self._finished = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def extent(self) -> tuple[int, int]:
        """How many events were dropped, and the latest seq."""
        with self._lock:
            return self._latest - len(self._events), self._latest

    def add(
        self, kind: str, stream: str | None, payload: dict[str, Any], is_last: bool = False
    ) -> None:
        with self._lock:
            self._latest += 1
            self._events.append(Event(self._latest, kind, int(self.elapsed * 1e3), stream, payload))
            self._finished = is_last

    def after(self, cursor: int, most: int) -> Page:
        with self._lock:
            gone = self._latest - len(self._events)
            first = max(cursor - gone, 0)
            events = list(islice(self._events, first, first + most))
            following = events[-1].seq if events else cursor
            finished = self._finished and following == self._latest
        return Page(events, following, max(gone - cursor, 0), finished)
