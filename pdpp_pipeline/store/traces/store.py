"""The trace of each run, and the notes beside it. Together they are the source of truth."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import refuse_newer
from pdpp_pipeline.protocol.manifest import Manifest, parse_manifest
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending, Limits

NOTES_VERSION = 1
CHUNK_BYTES = 2**18  # Small enough for its records to stay in the processor's cache.
RUN_ID = re.compile(r"([a-z][a-z0-9_]*)-(\d{6,})-\d{8}T\d{6}Z")
RunKind = Literal["sync", "full", "backfill", "webhook", "import"]


class RunNotes(msgspec.Struct, kw_only=True):
    version: int = NOTES_VERSION
    run_id: str
    connection: str
    sequence: int
    kind: RunKind
    started_at: datetime
    limits: Limits = Limits()
    trigger: str = "owner"
    freezes_years: bool = False
    reads_files: bool = False
    all_streams: bool = True  # False when the run was for some of the connection's streams.
    more_ranges: bool = False  # Of a backfill: further runs are to follow this one.
    accepted_gaps: list[str] = []
    retried_gaps: list[str] = []
    input_seen: str | None = None
    since: str | None = None  # The setting of that name.
    dagster_run_id: str | None = None
    process: tuple[int, float] | None = None  # Its id and start time, to end an orphan.
    # Under "runtime" and "connector": versions by name. Empty for a trace from elsewhere.
    dependencies: dict[str, dict[str, str]] = {}
    ended_at: datetime | None = None
    ending: Ending | None = None
    landed: dict[str, dict[str, int]] | None = None

    @property
    def commits_cursors(self) -> bool:
        return self.kind in ("sync", "full")


def new_run_id(connection: str, sequence: int, now: datetime) -> str:
    return f"{connection}-{sequence:06}-{now:%Y%m%dT%H%M%SZ}"


def sequence_of(run_id: str) -> int:
    return int(run_id.split("-")[1])


@dataclass(frozen=True)
class Trace:
    home: Home
    run_id: str

    @property
    def connection(self) -> str:
        return self.run_id.partition("-")[0]

    @property
    def path(self) -> Path:
        return self.beside("jsonl")

    @property
    def stderr(self) -> Path:
        return self.beside("stderr.log")

    @property
    def cassette(self) -> Path:
        return self.beside("cassette.jsonl")

    @property
    def archive(self) -> Path:
        return self.home.traces / "archive" / self.connection / f"{self.run_id}.parquet"

    @property
    def exists(self) -> bool:
        return self.path.exists() or self.archive.exists()

    def beside(self, suffix: str) -> Path:
        return self.home.traces / f"{self.run_id}.{suffix}"

    def begin(self, notes: RunNotes, manifest: Manifest, start: bytes) -> None:
        """`start` is the START line, with its secrets masked."""
        write_file(self.path, b"")
        write_file(self.beside("manifest.json"), json.dumps(manifest.document).encode())
        write_file(self.beside("start.json"), start)
        self.save(notes)

    def save(self, notes: RunNotes) -> None:
        write_file(self.beside("run.json"), msgspec.json.format(msgspec.json.encode(notes)))

    def notes(self) -> RunNotes:
        with self._reading("run.json") as content:
            document = json.loads(content)
            refuse_newer(document["version"], NOTES_VERSION, self.beside("run.json"))
            return msgspec.convert(document, RunNotes, str_keys=True)

    @cached_property
    def manifest(self) -> Manifest:
        return parse_manifest(self._read("manifest.json"), str(self.beside("manifest.json")))

    @cached_property
    def start(self) -> Start:
        with self._reading("start.json") as content:
            return msgspec.convert(json.loads(content), Start)

    def chunks(self, offset: int = 0) -> Iterator[bytes]:
        """The exact bytes from `offset` on, from the archive once the .jsonl is gone."""
        if self.path.exists():
            return file_chunks(self.path, offset)
        if not self.archive.exists():
            raise PdppError(f"The trace {self.path} is gone. Restore it from a backup.")
        from pdpp_pipeline.store.traces.archive import archived_chunks

        return archived_chunks(self.archive, offset)

    def line_at(self, offset: int) -> bytes:
        pieces = []
        for chunk in self.chunks(offset):
            piece, newline, _ = chunk.partition(b"\n")
            pieces.append(piece)
            if newline:
                break
        return b"".join(pieces)

    @contextmanager
    def _reading(self, suffix: str) -> Iterator[bytes]:
        try:
            yield self._read(suffix)
        except (ValueError, TypeError, KeyError):
            message = f"{self.beside(suffix)} is damaged. Restore it from a backup."
            raise PdppError(message) from None

    def _read(self, suffix: str) -> bytes:
        try:
            return self.beside(suffix).read_bytes()
        except FileNotFoundError:
            raise PdppError(f"{self.beside(suffix)} is gone. Restore it from a backup.") from None


def file_chunks(path: Path, offset: int = 0) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        if offset:
            file.seek(offset)
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def find_trace(home: Home, run_id: str) -> Trace:
    trace = Trace(home, run_id)
    if not RUN_ID.fullmatch(run_id) or not trace.beside("run.json").exists():
        raise UsageError(f"There is no run {run_id!r} in {home.root}. `pdpp runs` lists them.")
    return trace


def traces_of(home: Home, connection: str) -> list[Trace]:
    """In the order in which they landed."""
    notes = home.traces.glob(f"{connection}-*.run.json")
    run_ids = sorted((path.name.partition(".")[0] for path in notes), key=sequence_of)
    return [Trace(home, run_id) for run_id in run_ids]
