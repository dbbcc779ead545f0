"""Ctrl-C and SIGTERM, put off until what has been collected is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pdpp_pipeline.store.ledger.status import CANCELLED_BY_OWNER

_SHUT_DOWN = "The run was stopped before its end, since pdpp was shut down."


class Interrupt(threading.Event):
    """A signal handler that only notes the signal."""

    reason = CANCELLED_BY_OWNER

    def __call__(self, number: int, _frame: object) -> None:
        if not self.is_set() and number != signal.SIGINT:
            self.reason = _SHUT_DOWN
        self.set()


@contextmanager
def deferred_interrupts() -> Iterator[Interrupt]:
    """The event is set when the process is asked to stop. Nested uses share one event."""
    if threading.current_thread() is not threading.main_thread():
        yield Interrupt()
        return
    outer = signal.getsignal(signal.SIGTERM)
    asked = outer if isinstance(outer, Interrupt) else Interrupt()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, asked) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def reason_of(interrupted: threading.Event) -> str:
    return interrupted.reason if isinstance(interrupted, Interrupt) else CANCELLED_BY_OWNER
