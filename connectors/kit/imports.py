"""The files that `pdpp import` gave a connection. They stay where they are, and may be gone."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .errors import Failure
from .files import Listed
from .wire import Json

_FILE = "imports.json"
_FORMAT = 1


def has_imports(work_dir: Path) -> bool:
    return (work_dir / _FILE).exists()


def imported_names(work_dir: Path) -> set[str]:
    return {file["name"] for file in _listed(work_dir)}


def imported_files(work_dir: Path, but: Iterable[Path], *, growing: bool = False) -> list[Listed]:
    """Those that are still there. One that has changed may be another account's by now."""
    found: dict[str, Listed] = {}
    for file in _listed(work_dir):
        with suppress(OSError):
            status = (path := Path(file["path"])).stat()
            if growing or [status.st_size, status.st_mtime_ns] == [
                file["size"],
                file["modified_ns"],
            ]:
                found[file["name"]] = Listed(path, file["name"], status)
    others = {path.resolve() for path in but} if found else set()
    return [file for file in found.values() if not (others and file.path.resolve() in others)]


def _listed(work_dir: Path) -> list[Json]:
    if not has_imports(work_dir):
        return []
    path = work_dir / _FILE
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > _FORMAT:
            raise Failure("index_format", f"{path} has a newer format. Upgrade the connector.")
        return [file for export in document["exports"] for file in export["files"]]
    except (ValueError, KeyError, TypeError):
        raise Failure("index_damaged", f"{path} is damaged. Delete it, and import again.") from None
