"""The pauses between requests, and before a retry."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..errors import Failure
from ..run import Run
from .errors import Obstacle, PageError

_RETRIES = 2
_SECONDS_PER_PROGRESS = 15
_LONGEST_PAUSE_SECONDS = 300
# In multiples of the pace: the first pause after a fault and after a 429. Each then doubles.
_AFTER_FAULT, _AFTER_THROTTLING = 2, 20


class Pacer:
    def __init__(self, run: Run, seconds: float, sleep: Callable[[float], None]) -> None:
        self.seconds = seconds
        self._run, self._sleep, self._name = run, sleep, run.manifest["display_name"]
        self._last_request, self._last_progress = float("-inf"), time.monotonic()
        self._requests = 0

    @contextmanager
    def request(self) -> Iterator[None]:
        self.pause(self._last_request + self.seconds - time.monotonic())
        self._requests += 1
        self._show_life()
        try:
            yield
        finally:
            self._last_request = time.monotonic()

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._sleep(min(left, _SECONDS_PER_PROGRESS))
            self._show_life()

    def back_off(self, obstacle: Obstacle, retries: int) -> None:
        """Wait for a fault to pass, or raise once it has had its chances."""
        said, is_throttled = f"{self._name} {obstacle.words}.", obstacle.kind == "throttled"
        first = (_AFTER_THROTTLING if is_throttled else _AFTER_FAULT) * self.seconds
        seconds = obstacle.retry_after or min(first * 2**retries, _LONGEST_PAUSE_SECONDS)
        if retries < _RETRIES and seconds <= _LONGEST_PAUSE_SECONDS:
            self._run.progress(f"{said} Trying again in {seconds:.0f} s")
            self.pause(seconds)
            return
        message = f"{said} What was read is kept; sync again later."
        if is_throttled:
            raise Failure("rate_limited", message, "upstream_unblock") from None
        if obstacle.kind == "unreachable":
            raise Failure("connection_failed", message, "retry_by_runtime") from None
        raise PageError("server_error", message, "retry_by_runtime") from None

    def _show_life(self) -> None:
        """The runtime ends a run that is silent for long."""
        if time.monotonic() - self._last_progress >= _SECONDS_PER_PROGRESS:
            self._last_progress = time.monotonic()
            self._run.progress(f"Reading {self._name}", count=self._requests)
