"""One run at a time for each connection. The system frees a lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from pdpp_pipeline.errors import BusyError
from pdpp_pipeline.home import Home

_SHORT_WAIT_SECONDS = 2.0


@contextmanager
def locked(home: Home, connection: str, wait: float = _SHORT_WAIT_SECONDS) -> Iterator[None]:
    """The same thread may take it again. In a cluster it is a lease too, and leaving it commits."""
    home.require_writable()
    with _locked_here(home, connection, wait), home.backend.lock(connection, wait):
        yield


def committing(home: Home, connection: str) -> BaseFileLock:
    """Held while tables and ledger change together, and by an audit, which compares them."""
    return FileLock(home.live / f"{connection}.commit.lock", is_singleton=True)


def is_locked(home: Home, connection: str) -> bool:
    if _lock(home, connection).is_locked:
        return True
    try:
        with _locked_here(home, connection, wait=0):
            pass
    except BusyError:
        return True
    return home.backend.is_locked_elsewhere(connection)


@contextmanager
def _locked_here(home: Home, connection: str, wait: float) -> Iterator[None]:
    lock = _lock(home, connection)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise BusyError(
            f"Another run of {connection} is already in progress. Try again when it has finished."
        ) from None
    try:
        if lock.lock_counter == 1:
            (home.live / f"{connection}.address.json").unlink(missing_ok=True)  # From a crash.
        yield
    finally:
        lock.release()


def _lock(home: Home, connection: str) -> BaseFileLock:
    return FileLock(home.live / f"{connection}.run.lock", is_singleton=True)
