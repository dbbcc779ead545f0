"""Sorts the files of a source into exports, dumps and archives, and reads each."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..kit import Entry, InputError, Source
from ..kit.errors import cut_off
from .archive import read_archive
from .dumps import Dump
from .exports import Export
from .layout import Role, day_file, is_known_and_unread, is_upload, role_of
from .reading import Reading
from .store import Store

_FILES_PER_PROGRESS = 5000
_READ_APART = ("database", "wal", "empty", "upload")
_REFUSALS = {
    "chunks": "this is an archive of an old slackdump. Run `slackdump convert -format database` "
    "on it, and use the result in its place.",
    "txt": "this is Slack's single-user TXT export, which has no ids. Ask for the JSON format.",
}


def read_source(store: Store, source: Source) -> bool:
    with tempfile.TemporaryDirectory(dir=store.run.work_dir) as scratch:
        return _Contents(Reading(store, source), Path(scratch)).read()


class _Contents:
    def __init__(self, reading: Reading, scratch: Path) -> None:
        self._reading, self._source, self._scratch = reading, reading.source, scratch
        self._exports: dict[str, Export] = {}
        self._dumps: dict[str, Dump] = {}
        self._sqlite_files: dict[str, Path] = {}
        self._refused: set[str] = set()
        self._unread: list[str] = []
        self._has_uploads = False

    def read(self) -> bool:
        self._each_entry(self._survey)
        self._exports = {root: e for root, e in self._exports.items() if e.recognised}
        recognised = bool(self._exports or self._dumps)
        if recognised:
            self._each_entry(self._read)
        for export in self._exports.values():
            export.finish()
        for name in self._sqlite_files:
            if not name.endswith("-wal"):
                recognised |= self._read_database(name)
        if self._has_uploads:
            self._each_entry(self._store_upload)
        if not recognised and self._refused:
            raise InputError("wrong_input", self._source.name, _REFUSALS[min(self._refused)])
        if not (self._exports or self._dumps or self._source.problems):
            for name in self._unread if recognised else [file.name for file in self._source.files]:
                if not (is_known_and_unread(name) or is_upload(name)):
                    self._source.unrecognised.name_file(name, self._source.name)
        return recognised

    def _each_entry(self, visit: Callable[[Entry, Role | None], None]) -> None:
        for count, entry in enumerate(self._source.entries(), 1):
            role = role_of(entry)
            try:
                visit(entry, role)
            except InputError as error:
                if error.code == "wrong_input" and entry.folder:  # Then something of ours is lost.
                    problem = "this is not a JSON list. Download or copy the export again."
                    error = InputError("invalid_json", entry.name, problem)
                self._source.problem(error)
            if count % _FILES_PER_PROGRESS == 0:
                self._reading.run.progress(f"Reading {self._source.name}", count=count)

    def _export_at(self, root: str) -> Export:
        if root not in self._exports:
            self._exports[root] = Export(self._reading, root)
        return self._exports[root]

    def _survey(self, entry: Entry, role: Role | None) -> None:
        if role in ("channels", "users", "canvases"):
            self._export_at(entry.folder).survey_list(entry, role)
        elif role == "day" and (day := day_file(entry.name)):
            self._export_at(day.root).survey_day(entry, day)
        elif role == "dump" and (dump := Dump(self._reading, entry)).channel_id:
            self._dumps[entry.name] = dump
        elif role in ("database", "wal"):
            if entry.head:
                self._sqlite_files[entry.name] = entry.path or self._copied(entry)
        elif role == "upload":
            self._has_uploads = True
        elif role == "empty":
            raise cut_off(entry.name, "before its first character")
        elif role in _REFUSALS:
            self._refused.add(role)
        else:
            self._unread.append(entry.name)

    def _read(self, entry: Entry, role: Role | None) -> None:
        if role in ("channels", "users", "canvases") and entry.folder in self._exports:
            self._exports[entry.folder].read_list(entry, role)
        elif role == "day" and (day := day_file(entry.name)) and day.root in self._exports:
            self._exports[day.root].read_day(entry, day)
        elif entry.name in self._dumps:
            self._dumps[entry.name].read(entry)
        elif role not in _READ_APART and not is_known_and_unread(entry.name):
            within = any(entry.name.startswith(f"{root}/") or not root for root in self._exports)
            # An unknown file may hold a conversation of a kind that is switched off.
            if within and self._reading.store.wants_all:
                self._source.unrecognised.keep_file(entry)
            else:
                self._source.unrecognised.name_file(entry.name, self._source.name)

    def _store_upload(self, entry: Entry, role: Role | None) -> None:
        if role == "upload":
            self._reading.store.uploads.add(entry)

    def _copied(self, entry: Entry) -> Path:
        with tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as copy:
            shutil.copyfileobj(entry.stream, copy)
        return Path(copy.name)

    def _read_database(self, name: str) -> bool:
        path, log = self._sqlite_files[name], self._sqlite_files.get(f"{name}-wal")
        if log:  # Recovering what the log holds writes to both files, so it is done on copies.
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            path = shutil.copyfile(path, folder / "db")
            shutil.copyfile(log, folder / "db-wal")
        try:
            return read_archive(self._reading, path, name, is_copy=bool(log))
        except InputError as error:
            self._source.problem(error)
            return False
