"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def sync_path(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_into_place(source: Path, target: Path) -> None:
    sync_path(source)
    source.replace(target)
    sync_path(target.parent)


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with naming(path), os.fdopen(descriptor, "wb") as file:
            file.write(content)
        move_into_place(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def remove_folder(path: Path) -> None:
    """It need not exist. Any other failure is raised: what is left could pass for finished work."""
    try:
        if path.exists():
            shutil.rmtree(path)
    except OSError as error:
        error.filename = str(path)  # It has only the last part of a name.
        raise


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The error of a call on an open file does not say which file."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
