"""The files under a path, each with a hash that is computed only when the file was touched."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from .archives import is_litter
from .errors import InputError, unreadable
from .index import Index
from .unpack import container_kind, tidy_name


class InputFile(NamedTuple):
    path: Path
    name: str  # From the last part of the path that the owner gave: `exports/2025/a.zip`.
    size: int
    modified: float
    sha256: str
    is_archive: bool  # Or compressed.

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]


def find_files(
    index: Index,
    root: Path,
    skip: Callable[[str], bool] | None,
    on_error: Callable[[InputError], None],
) -> Iterator[InputFile]:
    """In order of name. `skip` sees each name below `root`, a folder's with a final slash."""
    own = index.run.work_dir.stat()
    entered = {(own.st_dev, own.st_ino)}  # Links are followed, so they can form a loop.

    def visit(path: Path, name: str) -> Iterator[InputFile]:
        try:
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                yield _describe(index, path, name, status)
            elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in entered:
                entered.add((status.st_dev, status.st_ino))
                with os.scandir(path) as listing:
                    children = sorted((child.name, child.is_dir()) for child in listing)
                for child, is_folder in children:
                    inner = f"{name}/{tidy_name(child)}"
                    shown = f"{inner}/" if is_folder else inner
                    if not is_litter(shown) and not (skip and skip(shown)):
                        yield from visit(path / child, inner)
        except OSError as error:
            on_error(unreadable(name, error))

    return visit(root, tidy_name(root.name or root.resolve().name))


def _describe(index: Index, path: Path, name: str, status: os.stat_result) -> InputFile:
    # The change time catches a rewrite that kept the size and put the old mtime back.
    signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    key = os.fsencode(path)
    query = "SELECT sha256, is_archive FROM kit_files WHERE path = ? AND status = ?"
    known = index.db.execute(query, (key, signature)).fetchone()
    if known is None:
        with path.open("rb") as file:
            is_archive = container_kind(file.read(512)) is not None
            file.seek(0)
            known = (hashlib.file_digest(file, "sha256").hexdigest(), is_archive)
        insert = "INSERT OR REPLACE INTO kit_files VALUES (?, ?, ?, ?)"
        index.db.execute(insert, (key, signature, *known))
    return InputFile(path, name, status.st_size, status.st_mtime, known[0], bool(known[1]))
