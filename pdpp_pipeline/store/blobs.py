"""Attachments and source files, stored once by their SHA-256."""

import hashlib
import json
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import move_into_place, naming, write_file

_BLOB_ID = re.compile(r"(?:blob_sha256_)?([0-9a-f]{64})")


UseFilter = Callable[[str, str | None, str | None], bool]  # Of a digest, a stream and a key.


def is_kept_source(key: str | None) -> bool:
    """The kit files an export's own bytes under such a key. They belong to no one record."""
    return key is not None and key.startswith("source:")


class BlobStore:
    """One connection's view. Beside the shared bytes it notes which records each blob is for."""

    def __init__(self, home: Home, connection: str) -> None:
        self._root = home.blobs
        self._uses = home.blobs / "uses" / connection
        self._noting = threading.Lock()

    def put(self, content: Iterable[bytes], stream: str | None, key: str | None) -> tuple[str, int]:
        """Returns the digest and the size. The blob is durable by then."""
        digest, size = hashlib.sha256(), 0
        self._uses.mkdir(parents=True, exist_ok=True)
        # In the connection's own folder, where its lock covers what a crash leaves.
        descriptor, name = tempfile.mkstemp(dir=self._uses, prefix=".", suffix=".draft")
        draft = Path(name)
        try:
            with naming(draft), os.fdopen(descriptor, "wb") as file:
                for block in content:
                    digest.update(block)
                    size += file.write(block)
            sha256 = digest.hexdigest()
            # Claimed before it is there and used only after, so that a crash leaves neither a
            # blob that nobody can find nor a use of one that is missing.
            (self._uses / sha256).touch()
            self.path(sha256).parent.mkdir(exist_ok=True)
            move_into_place(draft, self.path(sha256))
            self._note_use(sha256, stream, key)
        finally:
            draft.unlink(missing_ok=True)
        return sha256, size

    def path(self, sha256: str) -> Path:
        return self._root / sha256[:2] / sha256

    def find(self, blob_id: str) -> Path | None:
        match = _BLOB_ID.fullmatch(blob_id)
        if match and (self._uses / match[1]).exists() and self.path(match[1]).exists():
            return self.path(match[1])
        return None

    def uses(self) -> Iterator[tuple[str, list[list[str | None]]]]:
        """Each digest, with the [stream, key] pairs that it was uploaded for, if any yet."""
        for path in sorted(self._uses.glob("[0-9a-f]*")):
            yield path.name, _read_uses(path)

    def used_for(self, matches: UseFilter) -> list[str]:
        return [sha256 for sha256, uses in self.uses() if any(matches(sha256, *u) for u in uses)]

    def drop_uses(self, matches: UseFilter) -> None:
        for sha256, uses in self.uses():
            kept = [use for use in uses if not matches(sha256, *use)]
            if kept != uses or not kept:
                self._keep_uses(sha256, kept)

    def drop_unused(self) -> None:
        """Those whose upload was cut short. The caller holds the connection's lock."""
        for path in self._uses.glob("[0-9a-f]*"):
            if not path.stat().st_size:
                self._keep_uses(path.name, [])

    def _keep_uses(self, sha256: str, uses: list[list[str | None]]) -> None:
        """A blob goes when no record of any connection is left for it."""
        path = self._uses / sha256
        if uses:
            write_file(path, "".join(json.dumps(use) + "\n" for use in uses).encode())
            return
        if not any(other != path for other in self._uses.parent.glob(f"*/{sha256}")):
            self.path(sha256).unlink(missing_ok=True)
        path.unlink(missing_ok=True)

    def _note_use(self, sha256: str, stream: str | None, key: str | None) -> None:
        with self._noting:
            uses = _read_uses(self._uses / sha256)
            if [stream, key] not in uses:
                self._keep_uses(sha256, [*uses, [stream, key]])


def _read_uses(path: Path) -> list[list[str | None]]:
    *lines, _ = path.read_text().split("\n")  # A full disk may have cut the last one short.
    return [json.loads(line) for line in lines]
