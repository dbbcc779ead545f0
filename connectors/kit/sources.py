"""Read the owner's files: each once, the good beside the bad, and never to an empty success."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from operator import attrgetter
from pathlib import Path

from .archives import Entry, walk
from .errors import Failure, InputError, unreadable
from .files import InputFile, described, find_files
from .imports import has_imports, imported_files
from .index import Index
from .kept import KeptSources
from .run import Run
from .unrecognised import Reading
from .wire import encode

_NAMES_SHOWN = 5

NameTest = Callable[[str], bool]


class ForeignFile(InputError):
    """A file of another source. It is passed over by name, unless there is nothing else to read."""


class Source:
    """Files that are read together: one, unless the connector groups them."""

    unrecognised: Reading  # For `extract` to report to.

    def __init__(
        self,
        run: Run,
        name: str,
        files: list[InputFile],
        skip: NameTest | None = None,
        opaque: NameTest | None = None,
        *,
        is_imported: bool = False,
    ) -> None:
        self.name = name  # The `ground` of its gaps.
        self.files = files
        self.fingerprint = _digest([(file.name, file.sha256) for file in files])
        self.problems: list[InputError] = []
        self.foreign: list[ForeignFile] = []
        self._run, self._skip, self._opaque, self._is_imported = run, skip, opaque, is_imported

    def entries(self) -> Iterator[Entry]:
        """Every file in it, through archives. Those that cannot be opened become problems."""
        for file in self.files:
            yield from walk(
                file.path,
                file.name,
                skip=self._skip,
                opaque=self._opaque,
                on_error=self.problem,
                scratch=self._run.work_dir,
            )

    def problem(self, error: InputError) -> None:
        """Report an unusable file and go on. The run fails at its end, unless it was imported."""
        if isinstance(error, ForeignFile):
            self.foreign.append(error)
            self.unrecognised.name_file(error.place, self.name)
            return
        if any(error.message == known.message for known in self.problems):
            return  # A fault in a stream shows again in each layer around it.
        self.problems.append(error)
        if not self._is_imported:  # Its owner cannot take it out of the connection's folder.
            self._run.fail_later(error)
        if error.code != "wrong_input":  # Nothing of ours is missing from another product's file.
            self._run.skip(None, error.code, error.message, ground=self.name, locator=error.place)
        elif self._is_imported:
            self.unrecognised.name_file(error.place, self.name)


def read_sources(
    index: Index,
    paths: str | Iterable[str] | None,
    extract: Callable[[Source], bool],
    *,
    expected: str,
    skip: NameTest | None = None,
    opaque: NameTest | None = None,
    group: Callable[[InputFile], str] = attrgetter("name"),
) -> set[str]:
    """Call `extract` for each source that the lake does not have yet; return the names on disk.

    The sources are the files under `paths`, and those that were imported. `extract` answers
    whether one held anything of this connector's. `expected` says what that is, for the error when
    none does. Names that `skip` accepts are never opened, and those that `opaque` accepts are not
    unpacked. Files to which `group` gives one name are one source, read again when any changes.
    """
    run = index.run
    given = [paths] if isinstance(paths, str) else paths or ()
    roots = [Path(path).expanduser() for path in given if path]
    failures_before = len(run.failures)
    missing = [root for root in roots if not exists(root)]
    sources: list[Source] = []
    root_of: dict[Source, Path] = {}
    for root in (root for root in roots if root not in missing):
        for name, files in _grouped(find_files(index, root, skip, run.fail_later), group):
            sources.append(Source(run, name, files, skip, opaque))
            root_of[sources[-1]] = root
    for name, files in _grouped(_imported(index, sources, skip), group):
        sources.append(Source(run, name, files, skip, opaque, is_imported=True))

    reader = _Reader(index, extract, skip, opaque)
    restored = reader.read_kept(except_for={source.fingerprint for source in sources})
    recognised = [reader.read(source, n, len(sources)) for n, source in enumerate(sources, 1)]

    fruitful = {root_of[source] for source in compress(sources, recognised) if source in root_of}
    emptied, imports = _emptied_roots(index, roots, fruitful), has_imports(run.work_dir)
    for root in roots:
        if root in missing and restored:
            run.progress(f"{root} does not exist. The kept copies were read instead.")
        elif root in emptied or (root in missing and imports):
            run.progress(f"Nothing new in {root}")
        elif root in missing:
            run.fail_later(input_missing(root, expected))
    has_input = any(recognised) or emptied or reader.kept.names or imports
    if roots and not has_input and len(run.failures) == failures_before:
        names = [file.name for source in sources for file in source.files]
        foreign = [error for source in sources for error in source.foreign]
        run.failures += foreign or [nothing_found(roots, names, expected)]
    on_disk = {source.name for source in sources}
    index.unrecognised.note_present(on_disk)
    return on_disk


def _grouped(
    files: Iterable[InputFile], group: Callable[[InputFile], str]
) -> Iterable[tuple[str, list[InputFile]]]:
    groups: dict[str, list[InputFile]] = {}
    for file in files:
        groups.setdefault(group(file), []).append(file)
    return groups.items()


def _imported(index: Index, sources: list[Source], skip: NameTest | None) -> Iterator[InputFile]:
    run, own = index.run, (file.path for source in sources for file in source.files)
    wanted = (f for f in imported_files(run.work_dir, own) if not (skip and skip(f.name)))
    return described(index, wanted, lambda name, error: run.fail_later(unreadable(name, error)))


def _emptied_roots(index: Index, roots: list[Path], fruitful: set[Path]) -> set[Path]:
    """The roots whose exports were read earlier, and have been moved away since.

    A run from no cursor needs them back, and so does one that finds a whole disk absent.
    """
    index.db.execute("CREATE TABLE IF NOT EXISTS kit_roots (path BLOB PRIMARY KEY)")
    insert = "INSERT OR IGNORE INTO kit_roots VALUES (?)"
    index.db.executemany(insert, [(os.fsencode(root),) for root in fruitful])
    known = {Path(os.fsdecode(path)) for (path,) in index.db.execute("SELECT path FROM kit_roots")}
    if not any(index.landed.values()):
        return set()
    return {root for root in known.intersection(roots) - fruitful if exists(root.parent)}


class _Reader:
    def __init__(
        self,
        index: Index,
        extract: Callable[[Source], bool],
        skip: NameTest | None,
        opaque: NameTest | None,
    ) -> None:
        self.kept = KeptSources(index)
        self._index, self._run = index, index.run
        self._extract, self._skip, self._opaque = extract, skip, opaque
        self._recipe = recipe(index.run)

    def read(self, source: Source, count: int, total: int) -> bool:
        mark = f"source {source.name}"
        known = self._index.recall(mark)
        unchanged = known is not None and known[:2] == [source.fingerprint, self._recipe]
        if unchanged:
            recognised = bool(known[2])
        else:
            self._run.progress(f"Reading {source.name}", count=count, total=total)
            recognised = self._extracted(source)
            outcome = [source.fingerprint, self._recipe, recognised]
            self._index.remember(mark, None if source.problems else outcome)
        wanted = self._run.options.get("keep_sources") and recognised and not source.problems
        if wanted and not (unchanged and source.fingerprint in self.kept.names):
            try:
                self.kept.keep(source.fingerprint, source.name, source.files)
            except Failure as failure:
                self._run.fail_later(failure)
            else:
                self._index.remember(f"kept {source.fingerprint}", self._recipe)
        return recognised

    def read_kept(self, except_for: set[str]) -> int:
        """Extract again from the kept sources that need it, and count them."""
        restored = 0
        for fingerprint, name in self.kept.names.items():
            mark = f"kept {fingerprint}"
            if fingerprint in except_for or self._index.recall(mark) == self._recipe:
                continue
            self._run.progress(f"Reading the kept copy of {name}")
            try:
                with self.kept.restored(fingerprint) as files:
                    source = Source(self._run, name, files, self._skip, self._opaque)
                    self._extracted(source)
            except InputError as error:
                self._run.fail_later(error)
                continue
            restored += 1
            if not source.problems:
                self._index.remember(mark, self._recipe)
        return restored

    def _extracted(self, source: Source) -> bool:
        source.unrecognised = self._index.unrecognised.reading(f"source {source.name}", source.name)
        try:
            recognised = self._extract(source)
        except InputError as error:
            source.problem(error)
            return False
        if not source.problems:
            if recognised:
                self._run.covered(source.name)
            else:
                self._run.progress(f"Passed over {source.name}: nothing in it is of this source")
        return recognised


def exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return True  # Reading it will name the real cause.


def recipe(run: Run) -> str:
    """What decides the rows besides the files. When it changes, every file is read again."""
    declared = run.manifest.get("options_schema", {}).get("properties", {})
    paths = {
        name for name, spec in declared.items() if spec.get("items", spec).get("format") == "path"
    }
    options = sorted(
        item for item in run.options.items() if item[0] not in {"keep_sources", *paths}
    )
    return _digest([run.manifest["version"], options])


def _digest(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def input_missing(root: Path, expected: str) -> InputError:
    problem = f"there is no such file or folder. Point the connection at {expected}."
    return InputError("input_missing", str(root), problem)


def nothing_found(roots: list[Path], names: list[str], expected: str) -> InputError:
    seen = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    problem = f"no file here is of this source (looked at {seen})" if names else "no files here"
    return InputError(
        "no_input", ", ".join(map(str, roots)), f"{problem}. Point the connection at {expected}."
    )
