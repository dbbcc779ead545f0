"""The files under the paths that the owner gave. None is opened, and none can fail the listing."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.inputs import UNFINISHED_SUFFIXES

_NEVER_ENTERED = {"__MACOSX", "__pycache__", "node_modules", "site-packages"}
_NAME_IT = "Name it to have it looked into."


@dataclass
class Listing:
    files: dict[Path, os.stat_result] = field(default_factory=dict)
    named: set[Path] = field(default_factory=set)  # The paths that were given.
    passed_over: dict[Path, str] = field(default_factory=dict)  # Each with the reason.

    def stamp(self, path: Path) -> tuple[str, int, int]:
        return str(path), self.files[path].st_size, self.files[path].st_mtime_ns


def list_files(paths: Iterable[Path]) -> Listing:
    listing = Listing()
    for given in paths:
        if not os.path.lexists(given):
            raise UsageError(f"There is no file or folder {given}. Check the path.")
        # A link to a file keeps its own name and place, which may tell its account.
        path = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
        listing.named.add(path)
    waiting, seen = sorted(listing.named, reverse=True), set[Path]()
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            try:
                waiting += sorted(_visit(path, listing), reverse=True)
            except OSError as error:
                listing.passed_over[path] = f"it cannot be read ({error.strerror})."
    return listing


def _visit(path: Path, listing: Listing) -> Iterable[Path]:
    """Returns a folder's children."""
    status = path.stat()
    if reason := _why_not(path, status, path in listing.named):
        listing.passed_over[path] = reason
    elif stat.S_ISDIR(status.st_mode):
        return path.iterdir()
    elif not os.access(path, os.R_OK):
        listing.passed_over[path] = "it cannot be read (Permission denied)."
    else:
        listing.files[path] = status
    return ()


def _why_not(path: Path, status: os.stat_result, is_named: bool) -> str | None:
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode)):
        return "it is no ordinary file."
    if is_folder and (path / "home.json").is_file() and (path / "lake").is_dir():
        return "it is a home of pdpp."
    if is_named:
        return None
    if path.name.lower().endswith(UNFINISHED_SUFFIXES):
        return "it is a download that has not finished."
    if path.name.startswith("."):
        return f"it is a hidden folder. {_NAME_IT}" if is_folder else "it is hidden."
    if is_folder and path.name in _NEVER_ENTERED:
        return f"it is a program's own folder. {_NAME_IT}"
    if is_folder and path.is_symlink():
        return f"it is a link to a folder. {_NAME_IT}"
    return None
