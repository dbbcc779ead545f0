"""One connection's files in this machine's home, and what is known of how they stand."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import BaseFileLock, FileLock

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.operations.cluster.catalog import Catalog, Entry
from pdpp_pipeline.runs.pending import run_marker
from pdpp_pipeline.store.blobs import BlobStore

Files = dict[str, os.stat_result]  # By the path within the home.


class State(msgspec.Struct, frozen=True, kw_only=True):
    version: int = 1
    revision: int | None = None  # The one that the copy equals. None while it may not equal any.
    token: int | None = None  # Of this machine's last lease.
    recording: str | None = None  # A run of which this machine may have more than the cluster.


@dataclass(frozen=True)
class WorkingCopy:
    home: Home
    name: str

    @property
    def state(self) -> State:
        try:
            return msgspec.json.decode(self._state_file.read_bytes(), type=State)
        except (FileNotFoundError, msgspec.DecodeError):
            return State()  # The copy is then compared in full.

    def note(self, **changes: int | str | None) -> None:
        if (new := msgspec.structs.replace(state := self.state, **changes)) != state:
            write_file(self._state_file, msgspec.json.encode(new))

    def refresh_lock(self) -> BaseFileLock:
        return FileLock(self.home.live / f"{self.name}.refresh.lock")

    def holder_lock(self) -> BaseFileLock:
        """Held along with the lease. Nobody else here may refresh the copy meanwhile."""
        return FileLock(self.home.live / f"{self.name}.holder.lock", timeout=0)

    def files(self) -> Files:
        home, name = self.home, self.name
        places = [
            *home.traces.glob(f"{name}-*"),
            *home.traces.glob(f".{name}-*"),
            home.traces / "archive" / name,
            home.lake / name,
            home.journal(name),
            home.root / "taps" / name,
            home.work(name),
            run_marker(home, name),
        ]
        return self._found(places) | self._blobs()

    def files_of_run(self, run_id: str, with_work: bool) -> Files:
        """In this order: a blob is stored before the line that names it is recorded."""
        home, name = self.home, self.name
        found = self._found([*home.traces.glob(f"{run_id}.*"), run_marker(home, name)])
        return found | self._blobs() | self._found([home.work(name)] if with_work else [])

    def unfinished_work(self) -> list[Path]:
        """Markers and scratch folders, apart from the marker of a run."""
        staging, pending = self.home.staging, run_marker(self.home, self.name)
        found = [*staging.glob(self.name), *staging.glob(f"{self.name}.*")]
        return [path for path in found if path != pending]

    def is_recording(self, catalog: Catalog) -> bool:
        """Whether the cluster still waits to finish a run that this machine recorded."""
        run_id, marker = self.state.recording, catalog.get(self.marker_path)
        if run_id is None or marker is None:
            return False
        return marker.pieces[0].sha256 == hashlib.sha256(run_id.encode()).hexdigest()

    def matches(self, path: str, status: os.stat_result | None, entry: Entry | None) -> bool:
        """A download gets the time of its original, so equal times spare us the reading."""
        if status is None or entry is None or status.st_size != entry.size:
            return False
        if is_blob(path):  # Connections share it, each with a time of its own.
            return True
        if is_executable(status) != entry.executable:
            return False
        return status.st_mtime_ns == entry.modified_ns or self.has_bytes(path, entry)

    def has_bytes(self, path: str, entry: Entry) -> bool:
        with suppress(FileNotFoundError), (self.home.root / path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return [digest] == [piece.sha256 for piece in entry.pieces]
        return False

    def path_of(self, path: Path) -> str:
        return path.relative_to(self.home.root).as_posix()

    @property
    def marker_path(self) -> str:
        return self.path_of(run_marker(self.home, self.name))

    @property
    def _state_file(self) -> Path:
        return self.home.seen / "copies" / f"{self.name}.json"

    def _blobs(self) -> Files:
        uses = self._found([self.home.blobs / "uses" / self.name])
        store = BlobStore(self.home, self.name)
        return uses | self._found(store.path(Path(path).name) for path in uses)

    def _found(self, places: Iterable[Path]) -> Files:
        return {self.path_of(path): status for place in places for path, status in _walk(place)}


def is_blob(path: str) -> bool:
    return path.startswith("blobs/") and not path.startswith("blobs/uses/")


def is_draft(path: str) -> bool:
    return path.endswith(".draft") and not path.startswith("work/")


def is_executable(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_IXUSR)


def is_in_lake(path: str) -> bool:
    return path.startswith("lake/")


def is_delta_log(path: str) -> bool:
    return is_in_lake(path) and "/_delta_log/" in path


def _walk(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Plain files only: a browser's links and sockets mean nothing on another machine."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif stat.S_ISDIR(status.st_mode):
            for child in path.iterdir():
                yield from _walk(child)
