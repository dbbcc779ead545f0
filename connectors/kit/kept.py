"""The `keep_sources` option: source files as blobs, to extract from when the originals are gone.

A file that only grew since it was last kept costs its new bytes alone.
"""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import msgspec

from .errors import Failure, InputError, unreadable
from .files import InputFile
from .index import Index
from .run import Run
from .wire import Json, encode

_BLOCK_BYTES = 1 << 20


class KeptFile(msgspec.Struct):
    """The blobs that, joined in order, are one version of a file."""

    size: int
    sha256: str
    parts: list[Json]


_Stored = list[tuple[str, float, bool, KeptFile]]  # Name, mtime, whether an archive, content.


def keep_file(
    run: Run, path: Path, name: str, size: int, earlier: KeptFile | None, *, repair: bool = False
) -> KeptFile:
    """Store the first `size` bytes. If they begin with `earlier`, its blobs are used again.

    With `repair` those are sent once more, which replaces a lost blob and adds no other.
    """
    stream = next(filter(run.wants, run.streams))  # The endpoint files each blob under a stream.
    try:
        with path.open("rb") as file:
            digest, parts, ends = hashlib.sha256(), [], [size]
            if earlier and earlier.size <= size:
                while block := file.read(min(_BLOCK_BYTES, earlier.size - file.tell())):
                    digest.update(block)
                grew = digest.hexdigest() == earlier.sha256
                if grew and not repair:
                    parts = list(earlier.parts)
                else:
                    digest = hashlib.sha256()
                    file.seek(0)
                    if grew:
                        ends[:0] = accumulate(part["size_bytes"] for part in earlier.parts)
            for end in ends:
                if file.tell() < end:
                    rest = io.BufferedReader(_Rest(file, end, digest))
                    parts.append(run.blobs.upload(rest, stream=stream, record_key=f"source:{name}"))
            return KeptFile(file.tell(), digest.hexdigest(), parts)
    except OSError as error:
        raise unreadable(name, error) from None


class _Rest(io.RawIOBase):
    """An open file up to `end`, however much is appended meanwhile, hashed as it is read."""

    def __init__(self, file: IO[bytes], end: int, digest: "hashlib._Hash") -> None:
        self._file, self._end, self._digest = file, end, digest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._file.read(min(len(buffer), self._end - self._file.tell()))
        buffer[: len(block)] = block
        self._digest.update(block)
        return len(block)


def restore_file(run: Run, kept: KeptFile, name: str, modified: float, target: Path) -> None:
    import shutil

    target.touch()
    part = target.with_name(f"{target.name}.part")
    for number, blob in enumerate(kept.parts):
        try:
            run.blobs.download(blob, part if number else target)
        except Failure as failure:
            raise InputError(failure.code, f"{name} (kept)", failure.message) from None
        if number:
            with part.open("rb") as source, target.open("ab") as out:
                shutil.copyfileobj(source, out)
    part.unlink(missing_ok=True)
    os.utime(target, (modified, modified))


class KeptSources:
    def __init__(self, index: Index) -> None:
        self._db, self._run = index.db, index.run
        self.names: dict[str, str] = dict(  # By fingerprint, oldest first.
            self._db.execute("SELECT fingerprint, name FROM kit_kept ORDER BY rowid")
        )
        self._latest = {name: fingerprint for fingerprint, name in self.names.items()}

    def keep(self, fingerprint: str, name: str, files: list[InputFile]) -> None:
        before = self._stored(self._latest[name]) if name in self._latest else []
        earlier = {file_name: kept for file_name, _, _, kept in before}
        repair = fingerprint in self.names
        stored: _Stored = []
        for file in files:
            kept = keep_file(
                self._run, file.path, file.name, file.size, earlier.get(file.name), repair=repair
            )
            stored.append((file.name, file.modified, file.is_archive, kept))
        self._db.execute(
            "INSERT OR REPLACE INTO kit_kept VALUES (?, ?, ?)", (fingerprint, name, encode(stored))
        )

    @contextmanager
    def restored(self, fingerprint: str) -> Iterator[list[InputFile]]:
        """The files of a kept source, with their old names and times, in a temporary folder."""
        import tempfile

        with tempfile.TemporaryDirectory(dir=self._run.work_dir) as folder:
            files = []
            for number, (name, modified, is_archive, kept) in enumerate(self._stored(fingerprint)):
                path = Path(folder, str(number))
                restore_file(self._run, kept, name, modified, path)
                files.append(InputFile(path, name, kept.size, modified, kept.sha256, is_archive))
            yield files

    def _stored(self, fingerprint: str) -> _Stored:
        query = "SELECT files FROM kit_kept WHERE fingerprint = ?"
        (files,) = self._db.execute(query, (fingerprint,)).fetchone()
        return msgspec.json.decode(files, type=_Stored)
