"""The files under a path, each with a hash that is computed only when the file was touched."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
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


class Listed(NamedTuple):
    path: Path
    name: str
    status: os.stat_result


def find_files(
    index: Index,
    root: Path,
    skip: Callable[[str], bool] | None,
    on_error: Callable[[InputError], None],
) -> Iterator[InputFile]:
    """In order of name. `skip` sees each name below `root`, a folder's with a final slash."""

    def report(name: str, error: OSError) -> None:
        on_error(unreadable(name, error))

    return described(index, list_files(root, index.run.work_dir, skip, report), report)


def described(
    index: Index, files: Iterable[Listed], on_error: Callable[[str, OSError], None]
) -> Iterator[InputFile]:
    for path, name, status in files:
        try:
            yield _describe(index, path, name, status)
        except OSError as error:
            on_error(name, error)


def list_files(
    root: Path,
    work_dir: Path,
    skip: Callable[[str], bool] | None,
    on_error: Callable[[str, OSError], None],
    *,
    every_name: bool = False,
) -> Iterator[Listed]:
    """Opens no file. With `every_name`, a folder that links lead to is listed under each name."""
    own = work_dir.stat()
    entered = {(own.st_dev, own.st_ino)}  # Links are followed, so they can form a loop.

    def visit(path: Path, name: str) -> Iterator[Listed]:
        try:
            status = path.stat()
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISREG(status.st_mode):
                yield Listed(path, name, status)
            elif stat.S_ISDIR(status.st_mode) and identity not in entered:
                with os.scandir(path) as listing:
                    children = sorted((child.name, child.is_dir()) for child in listing)
                entered.add(identity)
                for child, is_folder in children:
                    inner = f"{name}/{tidy_name(child)}"
                    shown = f"{inner}/" if is_folder else inner
                    if not is_litter(shown) and not (skip and skip(shown)):
                        yield from visit(path / child, inner)
                if every_name:
                    entered.remove(identity)
        except OSError as error:
            on_error(name, error)

    return visit(root, root_name(root))


def root_name(root: Path) -> str:
    return tidy_name(root.name or root.resolve().name)


def signature(status: os.stat_result) -> str:
    """The change time catches a rewrite that kept the size and put the old mtime back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _describe(index: Index, path: Path, name: str, status: os.stat_result) -> InputFile:
    key = os.fsencode(path)
    query = "SELECT sha256, is_archive FROM kit_files WHERE path = ? AND status = ?"
    known = index.db.execute(query, (key, signature(status))).fetchone()
    if known is None:
        with path.open("rb") as file:
            is_archive = container_kind(file.read(512)) is not None
            file.seek(0)
            known = (hashlib.file_digest(file, "sha256").hexdigest(), is_archive)
        insert = "INSERT OR REPLACE INTO kit_files VALUES (?, ?, ?, ?)"
        index.db.execute(insert, (key, signature(status), *known))
    return InputFile(path, name, status.st_size, status.st_mtime, known[0], bool(known[1]))
