"""Markers of unfinished work. Cheap to look at, since every command does."""

from pathlib import Path

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import is_locked

_FINISHED_BY_ANY_COMMAND = ("pending", "rebuilding", "expiring")


def run_marker(home: Home, connection: str) -> Path:
    """Holds the id of a run that has begun and is not in the ledger yet."""
    return home.staging / f"{connection}.pending"


def rebuild_marker(home: Home, connection: str) -> Path:
    return home.staging / f"{connection}.rebuilding"


def finish_interrupted_work(home: Home) -> None:
    """What another process is still working on is left to it."""
    abandoned = home.backend.refresh()
    markers = [path for kind in _FINISHED_BY_ANY_COMMAND for path in home.staging.glob(f"*.{kind}")]
    for name in sorted({*abandoned, *(marker.stem for marker in markers)}):
        if not is_locked(home, name):
            from pdpp_pipeline.runs.recovery import recover_if_free

            recover_if_free(home, name)
