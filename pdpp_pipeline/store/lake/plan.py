"""A landing, written down before any table changes.

Delta commits are per table. With the plan on disk, a crash between two of them is finished by
applying it again.
"""

import shutil
from pathlib import Path

import msgspec

from pdpp_pipeline.home.durable import sync_path, write_file
from pdpp_pipeline.home.versions import decode_versioned
from pdpp_pipeline.store.account import StreamLanding
from pdpp_pipeline.store.lake.delta import DataFile, Table
from pdpp_pipeline.store.lake.tables import Tables

_PLAN = "plan.json"
_VERSION = 1
STAGED_FILES = "files"


class TableChange(msgspec.Struct):
    folder: str
    schema: str
    added: list[DataFile]
    removed: list[DataFile] = []


class Plan(msgspec.Struct):
    sequence: int
    changes: list[TableChange]
    streams: dict[str, StreamLanding]
    found_keys: dict[str, list[str]]  # Those of open gaps that arrived.
    version: int = _VERSION

    def save(self, staging: Path) -> None:
        for change in self.changes:
            for folder in {Path(file.path).parent for file in change.added}:
                sync_path(staging / STAGED_FILES / change.folder / folder)
        write_file(staging / _PLAN, msgspec.json.encode(self))

    def apply(self, staging: Path, tables: Tables) -> None:
        for change in self.changes:
            table = Table(tables.root / change.folder)
            if table.last_landed != self.sequence:
                move_files(change.added, staging / STAGED_FILES / change.folder, table.path)
                table.commit(change.schema, change.added, change.removed, self.sequence)


def saved_plan(staging: Path) -> Plan | None:
    path = staging / _PLAN
    return decode_versioned(path.read_bytes(), Plan, _VERSION, path) if path.exists() else None


def move_files(files: list[DataFile], source: Path, target: Path) -> None:
    """Files that an interrupted attempt has already moved are left alone."""
    for file in files:
        if not (target / file.path).exists():
            (target / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source / file.path, target / file.path)
    for folder in {(target / file.path).parent for file in files}:
        sync_path(folder)
