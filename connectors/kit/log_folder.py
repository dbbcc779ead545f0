"""A tool's home folder, or copies of it: find the files that changed, by their names alone.

Unlike `read_sources`, this hashes nothing and opens only what the layout names, because such a
folder is large, changes all the time, and holds credentials.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from .archives import Entry, walk
from .errors import Failure, InputError, unreadable
from .files import Listed, list_files, root_name, signature
from .imports import has_imports, imported_files
from .index import Index
from .kept import KeptFile, keep_file, restore_file
from .sources import exists, input_missing, nothing_found, recipe
from .stored_gaps import StoredGaps
from .unpack import tidy_name
from .unrecognised import file_path
from .wire import encode

SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_seen (
    file TEXT PRIMARY KEY, root TEXT NOT NULL, signature TEXT NOT NULL, holds INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS kit_kept_files (
    id TEXT PRIMARY KEY, recipe TEXT NOT NULL, found BLOB NOT NULL, content BLOB NOT NULL);
"""
_SECRETS = re.compile(
    r"(^|/)(\.credentials\.json|auth\.json|\.claude\.json|config\.toml)[^/]*$"
    r"|(^|/)(?<!tool-results/)settings(\.local)?\.json$"
)
_TEXT_FILE = re.compile(r"\.(md|txt|csv|html|json|jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.(gz|zst|bz2|xz))?)$", re.IGNORECASE)
_PROGRESS_BYTES = 64 << 20
_BYTES_PER_FILE = 1 << 16  # What opening a file counts for, in the pace of progress messages.
_PARENTS = 4
_WIDE_OPENINGS = (b'{\0"\0', b'\0{\0"', b"\0\0\xfe\xff")  # Other forms of UTF-16 and UTF-32.


class Holds(IntEnum):
    """What a file turned out to hold. An archive holds the greatest of its members'."""

    NOTHING = 0
    EXTRAS = 1  # Such as skills, which other tools keep in the same form.
    FOREIGN_LOG = 2
    SESSIONS = 3


class Found(msgspec.Struct, frozen=True):
    """A file whose content lies at `path`, unpacked."""

    name: str  # From the last part of the path that the owner gave, and through archives.
    above: str  # The folders just above that, with a final slash.
    file: str  # The file on disk that it is, or is in.
    ground: str  # That file's name. Gaps on this ground close when it is read again.
    origin: str  # Tells it from every other file and archive member.
    modified: float
    is_packed: bool = False
    is_kept_copy: bool = False
    content: str = ""

    @property
    def path(self) -> Path:
        return Path(self.content)


class Layout(NamedTuple):
    """Each function is given a name as in `Found`, and `above`."""

    expected: str  # What the connection should point at.
    enters: Callable[[str, str], bool]  # Whether to look into a folder.
    is_log: Callable[[str, str], bool]  # Logs are unpacked, and turned into UTF-8.
    is_document: Callable[[str, str], bool]  # Documents are taken as they are.
    is_live: Callable[[str], bool] = lambda name: False  # Visited in every run, changed or not.
    is_settings: Callable[[str], bool] = lambda name: False  # Documents that may hold tokens.
    leaves_out: Callable[[str], bool] = lambda name: False  # Other unread files are unrecognised.


class LogFolder:
    def __init__(self, index: Index, layout: Layout) -> None:
        self.index, self.gaps = index, StoredGaps(index)
        self.recipe = recipe(index.run)
        self.account: Counter[str] = Counter()
        self._has_path = bool(index.run.options["path"])  # Else all its files were imported.
        self.root = Path(index.run.options["path"] or index.run.work_dir).expanduser().absolute()
        self.present: set[str] = set()  # The files on disk that this run saw.
        self._db, self._run, self._layout = index.db, index.run, layout
        self._above = tidy_name("".join(f"{p}/" for p in self.root.parts[1:-1][-_PARENTS:]))
        self._keeping = bool(self._run.options.get("keep_sources"))
        self._kept_now: set[str] = set()
        self._imported_names: set[str] = set()
        self._faults_before: set[str] = set()
        self._unread: list[str] = []  # The files that no rule names, until they are reported.
        self._unreported = _PROGRESS_BYTES
        self._done = self._total = 0
        self._db.execute("PRAGMA cache_size = -128000")  # Random keys must find their pages here.

        whole = [n for name, n in index.landed.items() if self._run.streams[name].whole]
        self.afresh = bool(whole) and not any(whole)  # As on `--full`.
        if self.afresh:
            self._db.execute("UPDATE kit_seen SET signature = ''")
            self._db.execute("UPDATE kit_logs SET recipe = ''")
            self._db.execute("UPDATE kit_kept_files SET recipe = ''")

    def read(self, extract: Callable[[Found], Holds]) -> bool:
        """Call `extract` for what is new or changed. True if the path holds this tool's files."""
        on_disk, imports = self._has_path and exists(self.root), has_imports(self._run.work_dir)
        files = self._list() if on_disk else []
        files += self._imported(but=files)
        if on_disk or imports:
            self._report_unread("unread files", "")
            self.index.unrecognised.note_present({"", *(listed.name for listed in files)})
        self._total = len(files)
        holds = Holds.NOTHING
        for self._done, listed in enumerate(files):
            holds = max(holds, self._visit(listed, extract))
        query = "SELECT 1 FROM kit_seen WHERE root = ? AND holds = ? LIMIT 1"
        known = self._db.execute(query, (_text(self.root), Holds.SESSIONS)).fetchone()
        if holds == Holds.FOREIGN_LOG and not (known or imports):
            raise self._nothing_found(files)  # Or another tool's skills would land as these.
        restored = self._read_kept(extract)
        if not (on_disk or restored or imports):
            self._run.fail_later(input_missing(self.root, self._layout.expected))
        elif not (holds or known or restored or imports or self._run.failures):
            self._run.fail_later(self._nothing_found(files))
        self._report_account()
        return holds != Holds.NOTHING

    def _nothing_found(self, files: list[Listed]) -> InputError:
        names = [listed.name for listed in files] or self._names_at_top()
        return nothing_found([self.root], names, self._layout.expected)

    def _names_at_top(self) -> list[str]:
        paths = self.root.iterdir() if self.root.is_dir() else [self.root]
        return sorted(map(root_name, paths))

    def _list(self) -> list[Listed]:
        def report(name: str, error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):  # The tool cleans up as we read.
                self.problem(name, unreadable(name, error))

        self._faults_before = {
            row[0] for row in self._db.execute("SELECT ground FROM kit_gaps WHERE stream IS NULL")
        }
        files = list(list_files(self.root, self._run.work_dir, self._skip, report, every_name=True))
        # While a tool compresses or unpacks a log, both forms exist and either may be unfinished.
        # The plain one is safe to read: if it is behind, it counts as an older copy.
        twins = {f"{listed.name}.zst" for listed in files if listed.name.endswith(".jsonl")}
        return [file for file in files if file.name not in twins and not self._is_secret(file)]

    def _imported(self, but: list[Listed]) -> list[Listed]:
        """One that was imported alone may have any name: its content was recognised."""
        files = imported_files(self._run.work_dir, (file.path for file in but), growing=True)
        self._imported_names = {file.name for file in files}
        wanted = (f for f in files if "/" not in f.name or not self._skip_member(f.name))
        return [file for file in wanted if not self._is_secret(file)]

    def _is_secret(self, file: Listed) -> bool:
        """By the name that a link leads to. Only a settings file may lead to a settings file."""
        target = (file.path.resolve() if file.path.is_symlink() else file.path).name
        if target == file.path.name and self._layout.is_settings(file.name):
            return False
        return bool(_SECRETS.search(target))

    def _skip(self, name: str) -> bool:
        layout, above = self._layout, self._above
        if name.endswith("/"):
            return not layout.enters(name, above)
        if _SECRETS.search(name):
            return not layout.is_settings(name)
        if layout.is_log(name, above) or layout.is_document(name, above) or _ARCHIVE.search(name):
            return False
        self._unread.append(name)
        return True

    def _skip_member(self, name: str) -> bool:
        return not self._layout.enters(name[: name.rfind("/") + 1], self._above) or self._skip(name)

    def _report_unread(self, unit: str, source: str) -> None:
        """They may hold credentials, so they are not opened. Those that seem text are named."""
        reading = self.index.unrecognised.reading(unit)
        for name in self._unread:
            if self._layout.leaves_out(name):
                continue
            if _TEXT_FILE.search(name):
                reading.name_file(name, source)
            else:
                reading.file = name
                reading.count(file_path(name))
        self._unread.clear()

    def _visit(self, listed: Listed, extract: Callable[[Found], Holds]) -> Holds:
        file = _text(listed.path)
        self.present.add(file)
        self._close_faults_above(listed.name)
        now = f"{signature(listed.status)} {self.recipe} {self._keeping} {listed.name}"
        query = "SELECT holds FROM kit_seen WHERE file = ? AND signature = ?"
        known = self._db.execute(query, (file, now)).fetchone()
        if known and not self._layout.is_live(listed.name):
            return Holds(known[0])
        failures, holds = len(self._run.failures), Holds.NOTHING
        if not known:
            self.gaps.close(listed.name)
        for opening in self._contents(listed):
            try:
                with opening as found:
                    if not known:
                        self.advance(found, _BYTES_PER_FILE)
                    held = extract(found)
                    holds = max(holds, held)
                    if held == Holds.FOREIGN_LOG:
                        self._unread.append(found.name)
            except InputError as error:
                self.problem(listed.name, error)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.problem(listed.name, unreadable(listed.name, error))
        self._report_unread(f"file {listed.name}", listed.name)
        self._db.execute(
            "INSERT OR REPLACE INTO kit_seen VALUES (?, ?, ?, ?)",
            (file, _text(self.root), now if len(self._run.failures) == failures else "", holds),
        )
        return holds

    def _close_faults_above(self, name: str) -> None:
        """A file was found, so the folders above it can be listed again."""
        for ground in [g for g in self._faults_before if name.startswith(f"{g}/")]:
            self._faults_before.remove(ground)
            self.gaps.close(ground)

    def _contents(self, listed: Listed) -> Iterator[AbstractContextManager[Found]]:
        file = _text(listed.path)
        name, modified = listed.name, listed.status.st_mtime
        plain = Found(name, self._above, file, name, file, modified, content=str(listed.path))
        if self._layout.is_document(listed.name, self._above):
            yield nullcontext(plain)
            return

        def report(error: InputError) -> None:
            if exists(listed.path):
                self.problem(listed.name, error)

        scratch = self._run.work_dir
        for entry in walk(
            listed.path, listed.name, skip=self._skip_member, on_error=report, scratch=scratch
        ):
            yield self._unpacked(plain, entry)

    @contextmanager
    def _unpacked(self, plain: Found, entry: Entry) -> Iterator[Found]:
        """On disk first: a log may be read twice, and nothing lands of a damaged member."""
        scratch = self._run.work_dir
        is_wide = entry.head[:2] in (b"\xff\xfe", b"\xfe\xff") or entry.head[:4] in _WIDE_OPENINGS
        transcode = is_wide and not self._layout.is_document(entry.name, self._above)
        with _as_utf8(entry, scratch) if transcode else entry.on_disk(scratch) as path:
            yield msgspec.structs.replace(
                plain,
                name=entry.name,
                origin=plain.file + entry.name.removeprefix(plain.name),
                modified=entry.modified,
                is_packed=entry.path is None,
                content=str(path),
            )

    def problem(self, ground: str, error: InputError) -> None:
        """Report an unusable file. The run fails at its end, unless the file was imported."""
        if all(error.message != failure.message for failure in self._run.failures):
            if ground not in self._imported_names:
                self._run.fail_later(error)
            self.gaps.open(None, error.code, error.message, ground, error.place)

    def read_again(self, file: str) -> None:
        """Make the next run visit this file, even if it is unchanged."""
        self._db.execute("UPDATE kit_seen SET signature = '' WHERE file = ?", (file,))

    def advance(self, found: Found, size: int) -> None:
        self._unreported += size
        if self._unreported >= _PROGRESS_BYTES:
            self._unreported = 0
            if found.is_kept_copy:
                self._run.progress(f"Reading the kept copy of {found.name}")
            else:
                self._run.progress(f"Reading {found.name}", count=self._done + 1, total=self._total)

    def _report_account(self) -> None:
        """Lines are counted as they are split, and tallied as they are used."""
        if lines := self.account.pop("lines", 0):
            shares = ", ".join(f"{kind} {n:,}" for kind, n in sorted(self.account.items()) if n)
            self._run.progress(f"Read {lines:,} new lines: {shares}")
            if lines != self.account.total():
                problem = f"{lines:,} lines were read, but only these are accounted for: {shares}."
                raise Failure(
                    "lines_unaccounted",
                    f"{problem} Please report it.",
                    "retry_on_connector_upgrade",
                )

    def keep(self, kept_id: str, found: Found, size: int) -> None:
        """With `keep_sources`, store the first `size` bytes as the latest version of `kept_id`."""
        self._kept_now.add(kept_id)
        if not self._keeping or found.is_kept_copy:
            return
        query = "SELECT content FROM kit_kept_files WHERE id = ?"
        row = self._db.execute(query, (kept_id,)).fetchone()
        earlier = msgspec.json.decode(row[0], type=KeptFile) if row else None
        try:
            kept = keep_file(self._run, found.path, found.name, size, earlier, repair=self.afresh)
        except Failure as failure:
            self._keeping = False  # The rows still land, and the next run visits the files again.
            self._run.fail_later(failure)
            return
        described = msgspec.structs.replace(found, content="", is_kept_copy=True)
        self._db.execute(
            "INSERT OR REPLACE INTO kit_kept_files VALUES (?, ?, ?, ?)",
            (kept_id, self.recipe, encode(described), encode(kept)),
        )

    def drop_kept(self, kept_id: str) -> None:
        self._db.execute("DELETE FROM kit_kept_files WHERE id = ?", (kept_id,))

    def _read_kept(self, extract: Callable[[Found], Holds]) -> int:
        """Extract again from the copies of files that are gone, where the recipe asks for it."""
        query = "SELECT id, found, content FROM kit_kept_files WHERE recipe != ? ORDER BY id"
        restored = 0
        for kept_id, described, content in self._db.execute(query, (self.recipe,)).fetchall():
            if kept_id not in self._kept_now:
                found = msgspec.json.decode(described, type=Found)
                kept = msgspec.json.decode(content, type=KeptFile)
                with _scratch_file(self._run.work_dir) as path:
                    try:
                        restore_file(self._run, kept, found.name, found.modified, path)
                        self.advance(found, _BYTES_PER_FILE)
                        extract(msgspec.structs.replace(found, content=str(path)))
                    except InputError as error:
                        self._run.fail_later(error)
                        continue
                restored += 1
            self._db.execute(
                "UPDATE kit_kept_files SET recipe = ? WHERE id = ?", (self.recipe, kept_id)
            )
        return restored


def _text(path: Path) -> str:
    """SQLite takes only UTF-8, and a path may be any bytes."""
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def _scratch_file(scratch: Path) -> Iterator[Path]:
    import tempfile

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        yield Path(folder, "content")


@contextmanager
def _as_utf8(entry: Entry, scratch: Path) -> Iterator[Path]:
    import shutil

    with _scratch_file(scratch) as path:
        with path.open("w", encoding="utf-8", newline="") as out:
            shutil.copyfileobj(entry.text(), out)
        yield path
