"""What a report or a review is about: a connector's files, exactly as they were."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pdpp_pipeline.home.settings.connection import BUILT_IN

_BUILT_IN = BUILT_IN.resolve()
# Caches, history and installed dependencies. A lock file speaks for the last.
_NOT_THE_CONNECTOR = {
    *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store"),
    *(".git", ".venv", "node_modules"),
}


@dataclass(frozen=True)
class Code:
    roots: tuple[Path, ...]  # Files and folders. The first is the bundle, or the manifest.
    command: tuple[str, ...] = ()

    @classmethod
    def of_bundle(cls, folder: Path) -> "Code":
        folder = folder.resolve()
        return cls((folder, _BUILT_IN / "kit") if folder.parent == _BUILT_IN else (folder,))

    @classmethod
    def of_program(cls, manifest: Path, command: Sequence[str], cwd: Path) -> "Code":
        """A program has no folder of its own, so it is known by the files its command names."""
        named = [cwd / part for part in command if os.path.isfile(cwd / part)]  # noqa: PTH113
        for flag, module in pairwise(command):
            if flag == "-m" and (top := module.partition(".")[0]).isidentifier():
                named += [path for path in (cwd / top, cwd / f"{top}.py") if path.exists()]
        return cls((manifest.resolve(), *(path.resolve() for path in named)), tuple(command))

    @property
    def is_built_in(self) -> bool:
        return self.roots[0].parent == _BUILT_IN and not self.command

    @property
    def id(self) -> str:
        """Stays the same while the files change."""
        place = self.roots[0].name if self.is_built_in else str(self.roots[0])
        return hashlib.sha256(ascii((place, self.command)).encode()).hexdigest()[:24]

    def stamp(self) -> str:
        """Reads no file. While it stays the same, so does the digest."""
        statuses = [(name, path.stat()) for name, path in self._files()]
        facts = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, path in self._files():
            with path.open("rb") as file:
                digest.update(ascii(name).encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _files(self) -> Iterator[tuple[str, Path]]:
        for number, root in enumerate(self.roots):
            for path in _files_under(root, set()):
                yield f"{number}/{path.relative_to(root).as_posix()}", path


def _files_under(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in seen and not _is_home(path):
        seen.add(path.resolve())
        for child in sorted(path.iterdir()):
            if child.name not in _NOT_THE_CONNECTOR:
                yield from _files_under(child, seen)


def _is_home(folder: Path) -> bool:
    """An author who works inside the bundle gets the default home there."""
    return (folder / "home.json").is_file() and (folder / "runtime-traces").is_dir()
