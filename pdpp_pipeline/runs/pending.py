"""Markers of unfinished work. Cheap to look at, since every command does."""

from pathlib import Path

from pdpp_pipeline.home import Home
from pdpp_pipeline.locks import is_locked


def run_marker(home: Home, connection: str) -> Path:
    """Holds the id of a run that has begun and is not in the ledger yet."""
    return home.staging / f"{connection}.pending"


def rebuild_marker(home: Home, connection: str) -> Path:
    return home.staging / f"{connection}.rebuilding"


def finish_interrupted_work(home: Home) -> None:
    """What another process is still working on is left to it."""
    markers = [*home.staging.glob("*.pending"), *home.staging.glob("*.rebuilding")]
    for name in sorted({marker.stem for marker in markers}):
        if not is_locked(home, name):
            from pdpp_pipeline.runs.recovery import recover_if_free

            recover_if_free(home, name)
