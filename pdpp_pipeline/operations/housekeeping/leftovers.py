"""Drafts and scratch folders that a crash left."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pdpp_pipeline.home import Home
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.inventory import remove

_SCRATCH = "tmp" + "[a-z0-9_]" * 8  # What Python's tempfile names, as the kit uses it.


def leftovers_of(home: Home, name: str) -> list[Path]:
    """The caller holds the lock, and has finished the connection's interrupted work."""
    paths = [
        home.staging / name,
        home.staging / f"{name}.rebuild",
        home.staging / f"{name}.doctor",
        *home.staging.glob(f".{name}.*.draft"),
        *home.traces.glob(f"{name}-*.draft"),
        *home.traces.glob(f".{name}-*.draft"),
        *(home.traces / "archive" / name).glob("*.draft"),
        *(home.blobs / "uses" / name).glob(".*.draft"),
        *home.journal(name).parent.glob(f".{name}.*.draft"),
        *home.work(name).glob(_SCRATCH),
    ]
    return [path for path in paths if path.exists()]


def remove_leftovers(home: Home, name: str) -> tuple[int, int]:
    """Returns how many went, and their bytes."""
    BlobStore(home, name).drop_unused()
    paths = leftovers_of(home, name)
    return len(paths), remove(paths)


def shared_leftovers(home: Home, before: datetime) -> list[Path]:
    """No lock covers these, so only those that nobody has written to since `before`."""
    stale = []
    for pattern in (".*.draft", "blobs/*.draft", "live/.*.draft", "staging/sql*/*"):
        for path in home.root.glob(pattern):
            with suppress(FileNotFoundError):
                stale += [path] if path.stat().st_mtime <= before.timestamp() else []
    return stale
