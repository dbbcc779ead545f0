"""The `keep_sources` option: source files as blobs, to extract from when the originals are gone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from .errors import Failure, InputError, unreadable
from .files import InputFile
from .index import Index
from .wire import encode


class KeptSources:
    def __init__(self, index: Index) -> None:
        self._db, self._run = index.db, index.run
        self._stream = next(iter(index.landed))  # The endpoint files each blob under a stream.
        self.names: dict[str, str] = dict(  # By fingerprint, oldest first.
            self._db.execute("SELECT fingerprint, name FROM kit_kept ORDER BY rowid")
        )

    def keep(self, fingerprint: str, name: str, files: list[InputFile]) -> None:
        stored = []
        for file in files:
            try:
                content = file.path.open("rb")
            except OSError as error:
                raise unreadable(file.name, error) from None
            with content:
                blob = self._run.blobs.upload(
                    content, stream=self._stream, record_key=f"source:{file.name}"
                )
            stored.append((file.name, file.modified, file.is_archive, blob))
        self._db.execute(
            "INSERT OR REPLACE INTO kit_kept VALUES (?, ?, ?)", (fingerprint, name, encode(stored))
        )

    @contextmanager
    def restored(self, fingerprint: str) -> Iterator[list[InputFile]]:
        """The files of a kept source, with their old names and times, in a temporary folder."""
        import tempfile

        query = "SELECT files FROM kit_kept WHERE fingerprint = ?"
        stored = msgspec.json.decode(self._db.execute(query, (fingerprint,)).fetchone()[0])
        with tempfile.TemporaryDirectory(dir=self._run.work_dir) as folder:
            files = []
            for number, (name, modified, is_archive, blob) in enumerate(stored):
                path = Path(folder, str(number))
                try:
                    self._run.blobs.download(blob, path)
                except Failure as failure:
                    raise InputError(failure.code, f"{name} (kept)", failure.message) from None
                os.utime(path, (modified, modified))
                files.append(
                    InputFile(path, name, blob["size_bytes"], modified, blob["sha256"], is_archive)
                )
            yield files
