"""Folders of derived Parquet files under `joined/`, each named by a digest of its inputs.

A folder is written whole and never changes, so a reader needs no lock.
"""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import BaseFileLock, FileLock

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import move_into_place, remove_folder, sync_path

FORMAT_VERSION = 1
_CONTENTS = "contents.json"
_GRACE_SECONDS = 3600  # A database that is still open may read a replaced folder for so long.


class Check(msgspec.Struct, frozen=True):
    """The result of a check of a joined table. It holds no record's values."""

    name: str
    passed: bool
    description: str
    counts: dict[str, int] = {}


class Contents(msgspec.Struct):
    checks: list[Check] = []
    problems: list[str] = []  # A folder that has any is made again by the next read.
    notes: list[str] = []  # What it lacks for as long as its inputs stay the same.
    facts: dict[str, str | int] = {}
    sizes: dict[str, int] = {}
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Folder:
    path: Path
    contents: Contents

    def file(self, table: str) -> Path:
        return self.path / f"{table}.parquet"


def digest(*parts: object) -> str:
    encoded = msgspec.json.encode([FORMAT_VERSION, parts], order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:20]


def write_table(rows: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        pq.write_table(rows, file, compression="zstd", write_page_checksum=True)


def joined_folder(home: Home) -> Path:
    return home.root / "joined"


def remove_joined(home: Home, connection: str) -> None:
    """All that may hold a value of the connection. The next read makes it again."""
    with _lock(home):
        remove_folder(joined_folder(home) / "tables")
        remove_folder(joined_folder(home) / "events" / connection)


class Cache:
    """The versions of one derived thing. A read-only home's own are used while they hold."""

    def __init__(self, home: Home, *names: str) -> None:
        self._home = home
        roots = dict.fromkeys((home.root, home.writable))
        self._places = [root.joinpath("joined", *names) for root in roots]
        self.lock = _lock(home)

    @property
    def spill_folder(self) -> Path:
        """For DuckDB, while the lock is held. It is where `forget` removes what a crash left."""
        (self._home.writable / "joined").mkdir(mode=0o700, exist_ok=True)
        self._places[-1].mkdir(parents=True, exist_ok=True)
        return self._places[-1] / ".spill"

    def find(self, stamp: str) -> Folder | None:
        return next(filter(None, (_intact(place / stamp) for place in self._places)), None)

    def latest(self) -> Folder | None:
        paths = [path for place in self._places for path in _by_age(place)]
        return _intact(paths[-1]) if paths else None

    def get(self, stamp: str, write: Callable[[Path], Contents]) -> Folder:
        if (found := self.find(stamp)) and not found.contents.problems:
            return found
        with self.lock:
            if (found := self.find(stamp)) and not found.contents.problems:
                return found
            place = self._places[-1]
            (self._home.writable / "joined").mkdir(mode=0o700, exist_ok=True)
            draft = place / ".draft"
            remove_folder(draft)
            draft.mkdir(parents=True)
            contents = write(draft)
            contents.sizes = {path.name: path.stat().st_size for path in draft.glob("*.parquet")}
            (draft / _CONTENTS).write_bytes(msgspec.json.encode(contents))
            for path in draft.iterdir():
                sync_path(path)
            if found and found.contents == contents:
                remove_folder(draft)
                return found
            remove_folder(place / stamp)
            move_into_place(draft, place / stamp)
            _remove_replaced(place)
            return Folder(place / stamp, contents)


def _lock(home: Home) -> BaseFileLock:
    """Never a sync's own lock: joining delays no run."""
    return FileLock(home.writable / "live" / "joined.lock", is_singleton=True)


def _intact(path: Path) -> Folder | None:
    with suppress(OSError, msgspec.DecodeError):
        contents = msgspec.json.decode((path / _CONTENTS).read_bytes(), type=Contents)
        sizes = {name: (path / name).stat().st_size for name in contents.sizes}
        if contents.version == FORMAT_VERSION and sizes == contents.sizes:
            return Folder(path, contents)
    return None


def _by_age(place: Path) -> list[Path]:
    return sorted(place.glob("[0-9a-f]*"), key=lambda path: path.stat().st_mtime_ns)


def _remove_replaced(place: Path) -> None:
    paths = _by_age(place)
    for path, successor in pairwise(paths):
        if time.time() - successor.stat().st_mtime > _GRACE_SECONDS:
            remove_folder(path)
