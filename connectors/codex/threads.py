"""The state database and the index of names.

The database may be live, so a copy of it is read, together with its WAL file.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from ..kit import InputError, Json, encode, iso_from_epoch
from ..kit.errors import unreadable
from ..kit.files import signature
from ..kit.json_lines import text_or_none
from ..kit.log_folder import Found
from ..kit.logs import Log
from ..kit.text import decode_utf8
from ..kit.tool_home import ToolHome, utc_time
from ..kit.wire import present
from .layout import STATE_DATABASE
from .lines import NAMES
from .shapes import THREAD

SCHEMA = """
CREATE TABLE IF NOT EXISTS threads (
    id TEXT, home TEXT, modified REAL NOT NULL, columns BLOB NOT NULL, PRIMARY KEY (id, home));
CREATE TABLE IF NOT EXISTS databases (home TEXT PRIMARY KEY, signature TEXT NOT NULL);
"""
# Not in SCHEMA, which only a new index gets.
_NAMES_SCHEMA = """
CREATE TABLE IF NOT EXISTS thread_names (
    id TEXT, log TEXT, updated TEXT NOT NULL, name TEXT, PRIMARY KEY (id, log))
"""
_PUT = """
INSERT INTO threads VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
SET modified = excluded.modified, columns = excluded.columns WHERE columns != excluded.columns
"""
_COPY_ATTEMPTS = 3
_TEXT_COLUMNS = {
    "cwd": "cwd",
    "cli_version": "cli_version",
    "model_provider": "model_provider",
    "git_commit": "git_sha",
    "git_branch": "git_branch",
    "repository_url": "git_origin_url",
    "name": "name",
    "title": "title",
    "first_user_message": "first_user_message",
    "sandbox_policy": "sandbox_policy",
    "approval_mode": "approval_mode",
    "rollout_path": "rollout_path",
}


class Threads:
    """Every column is stored, so a better connector needs no kept copy of the database."""

    def __init__(self, home: ToolHome, scratch: Path) -> None:
        self._home, self._db, self._scratch = home, home.db, scratch
        self.were_read = False
        self.renamed: set[str] = set()
        self._db.execute(_NAMES_SCHEMA)
        self._newest: dict[str, tuple[int, Found]] = {}  # By the folder that it is in.
        self._unpacked: dict[str, Path] = {}  # By origin.

    def offer(self, found: Found) -> None:
        """An archive gives a database and its WAL file in any order, so both are set aside."""
        named = STATE_DATABASE.search(found.name)
        assert named
        if found.is_packed:
            self._unpacked[found.origin] = self._scratch / f"member-{len(self._unpacked)}"
            shutil.copyfile(found.path, self._unpacked[found.origin])
        folder, number = found.origin.rpartition("state_")[0], int(named["number"])
        if not named["wal"] and number >= self._newest.get(folder, (0,))[0]:
            self._newest[folder] = (number, found)

    def read_names(self, found: Found) -> None:
        """`session_index.jsonl` gets a line whenever a thread is named. The last one counts."""
        log = Log(self._home.folder, found, f"names in {found.origin}", "sessions")
        for batch in log.lines(NAMES):
            log.tally["thread names"] += len(batch)
            for number, line in batch:
                if line.id:
                    row = (line.id, log.id, utc_time(line.updated_at) or "", line.thread_name)
                    self._db.execute("INSERT OR REPLACE INTO thread_names VALUES (?, ?, ?, ?)", row)
                    self.renamed.add(line.id)
                    log.report(number, ("sessions", {"id": line.id}))
                else:
                    log.lose(number, "name_without_thread", "the line has no thread's id")
        log.finish()

    def read(self) -> None:
        for folder, (_, found) in self._newest.items():
            try:
                self._read(folder, found)
            except (sqlite3.DatabaseError, OSError) as error:
                self._home.folder.problem(found.ground, _fault(found.name, error))
                self._home.folder.read_again(found.file)

    def _read(self, folder: str, found: Found) -> None:
        if found.is_packed:
            absent = self._scratch / "absent"
            files = [self._unpacked.get(found.origin + end, absent) for end in ("", "-wal")]
        else:
            files = [found.path, found.path.with_name(f"{found.path.name}-wal")]
        now = f"{_signatures(files)} {self._home.folder.recipe}"
        query = "SELECT 1 FROM databases WHERE home = ? AND signature = ?"
        if self._db.execute(query, (folder, now)).fetchone() and not self._home.folder.afresh:
            return
        for thread in list(_select_threads(self._copy(files))):  # All of them, or none.
            if session := text_or_none(thread.get("id")):
                row = (session, folder, found.modified, encode(thread))
                self._db.execute(_PUT, row)
                reading = self._home.folder.index.unrecognised.reading(
                    f"thread {session}", found.name
                )
                for path, value in THREAD.unknown(thread, "threads"):
                    part = decode_utf8(value) if isinstance(value, bytes) else value
                    reading.note(path, part, "table threads", ("sessions", {"id": session}))
        self.were_read = True
        self._db.execute("INSERT OR REPLACE INTO databases VALUES (?, ?)", (folder, now))

    def _copy(self, files: list[Path]) -> Path:
        """Opening the original would write a `-shm` file into the owner's folder."""
        database, wal = self._scratch / "state.sqlite", self._scratch / "state.sqlite-wal"
        for _ in range(_COPY_ATTEMPTS):
            before = _signatures(files[:1])
            wal.unlink(missing_ok=True)
            shutil.copyfile(files[0], database)
            with suppress(FileNotFoundError):
                shutil.copyfile(files[1], wal)
            if _signatures(files[:1]) == before:  # A WAL file is valid wherever it ends.
                return database
        raise sqlite3.OperationalError("it changed while it was copied")

    def ids(self) -> set[str]:
        return {row[0] for row in self._db.execute("SELECT id FROM threads")}

    def values(self, session: str) -> Json:
        """The session's fields that the database states. Of several homes, the latest counts."""
        query = "SELECT modified, columns FROM threads WHERE id = ? ORDER BY modified, columns"
        versions = [_values(msgspec.json.decode(c)) for _, c in self._db.execute(query, (session,))]
        values = max(reversed(versions), key=lambda v: v.get("last_event_at", ""), default={})
        query = "SELECT name FROM thread_names WHERE id = ? ORDER BY updated DESC, name"
        (listed,) = self._db.execute(query, (session,)).fetchone() or (None,)
        return values | present(title=values.get("name") or listed or values.get("title"))


def _signatures(files: list[Path]) -> str:
    return ", ".join(signature(file.stat()) for file in files if file.exists())


def _select_threads(database: Path) -> Iterator[Json]:
    with closing(sqlite3.connect(database)) as db:
        db.text_factory = lambda content: content.decode(errors="replace")
        db.row_factory = sqlite3.Row
        # A database that Codex has only just made has no tables yet.
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            yield from map(dict, db.execute("SELECT * FROM threads"))


def _fault(name: str, error: Exception) -> InputError:
    if isinstance(error, OSError):
        return unreadable(name, error)
    problem = (
        f"its table of threads cannot be read ({error}). "
        "Sync again with Codex closed, or move the file away: the rollouts do without it."
    )
    return InputError("damaged_database", name, problem)


def _values(thread: Json) -> Json:
    archived, tokens = thread.get("archived"), thread.get("tokens_used")
    return present(
        **{field: text_or_none(thread.get(column)) for field, column in _TEXT_COLUMNS.items()},
        started_at=_time(thread, "created_at"),
        last_event_at=_time(thread, "updated_at"),
        archived=bool(archived) if isinstance(archived, int) else None,
        tokens_used=tokens if isinstance(tokens, int) else None,
    )


def _time(thread: Json, column: str) -> str | None:
    milliseconds = thread.get(f"{column}_ms")
    precise = iso_from_epoch(milliseconds / 1000) if isinstance(milliseconds, int) else None
    return precise or iso_from_epoch(thread.get(column))
