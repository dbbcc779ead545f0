"""From the connectors' words on single files to exports: the files that are read together."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.operations.importing.asking import Connector, Sign
from pdpp_pipeline.operations.importing.listing import Listing

UNKNOWN = "no connector knows it."
_GAVE_UP = "no connector knows what it begins with. Name it to have all of it looked into."

Progress = Callable[[str, int, int], None]  # What is going on, how much is done, and of how much.


@dataclass(eq=False)
class Export:
    connector: Connector
    root: Path  # Its one file, or the folder that has its files.
    signs: list[Sign] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    digest: str = ""
    folder: str | None = None  # Names the account, for a connection that holds several.

    @property
    def path(self) -> Path:
        return self.files[0] if len(self.files) == 1 else self.root

    @cached_property
    def sign(self) -> Sign:
        """The first that proves it an export."""
        return next(sign for sign in self.signs if sign.what)

    @cached_property
    def identity(self) -> Sign:
        """The one that says most surely whose it is."""
        return min(self.signs, key=lambda sign: (not sign.account, sign.account_is_guess))

    @cached_property
    def keys(self) -> set[tuple[str, str]]:
        """Each a stream, and the key of a row that it gives."""
        return {(s, key) for sign in self.signs for s, keys in sign.keys.items() for key in keys}

    def inner_name(self, file: Path) -> str:
        """From the name of its root on."""
        return file.relative_to(self.root.parent).as_posix()


@dataclass
class Found:
    exports: list[Export]
    reasons: dict[Path, str]  # For the files that are in none.
    notes: list[str]


def find_exports(
    connectors: Sequence[Connector], listing: Listing, known: Collection[Path], progress: Progress
) -> Found:
    """Files that are `known` are not looked at, but may be part of an export all the same."""
    files = [path for path, status in listing.files.items() if status.st_size and path not in known]
    notes: list[str] = []
    signs = _ask_all(connectors, files, progress, notes)
    if deep := [file for file in files if file in listing.named and _all_gave_up(signs, file)]:
        for connector, more in _ask_all(list(signs), deep, progress, notes, thorough=True).items():
            signs[connector] |= more
    exports = [e for connector in signs for e in _gather(connector, signs[connector], listing)]
    taken = {file for export in exports for file in export.files}
    reasons = {
        path: _reason([each[path] for each in signs.values() if path in each], status)
        for path, status in listing.files.items()
        if path not in taken and path not in known
    }
    return Found(exports, reasons, notes)


def _ask_all(
    connectors: Sequence[Connector],
    files: list[Path],
    progress: Progress,
    notes: list[str],
    thorough: bool = False,
) -> dict[Connector, dict[Path, Sign]]:
    answers, counting, stopped = 0, threading.Lock(), threading.Event()

    def advance() -> None:
        nonlocal answers
        if stopped.is_set():
            raise KeyboardInterrupt
        with counting:
            answers += 1
            progress("Looking at files", answers // len(connectors), len(files))

    signs = {}
    with ThreadPoolExecutor(max(len(connectors), 1)) as pool:
        asked = {c: pool.submit(c.recognise, files, advance, thorough=thorough) for c in connectors}
        try:
            for connector, future in asked.items():
                try:
                    signs[connector] = future.result()
                except PdppError as error:  # One broken bundle must not stop the others.
                    notes.append(str(error))
        finally:
            stopped.set()
    return signs


def _all_gave_up(signs: dict[Connector, dict[Path, Sign]], file: Path) -> bool:
    answers = [each[file] for each in signs.values()]
    return any(sign.gave_up for sign in answers) and not any(sign.what for sign in answers)


def _gather(connector: Connector, signs: dict[Path, Sign], listing: Listing) -> list[Export]:
    exports: dict[tuple[Path, str | None], Export] = {}
    for path, sign in signs.items():
        if sign.what or sign.companions:
            root = [path, *path.parents][min(sign.depth, len(path.parents) - 1)]
            export = exports.setdefault((root, sign.companions), Export(connector, root))
            export.signs.append(sign)
            export.files.append(path)
    proven = {key: e for key, e in exports.items() if any(sign.what for sign in e.signs)}
    names = {str(path): path for path in listing.files}
    for (root, companions), export in proven.items():
        export.folder = export.sign.folder
        if companions:
            fits, prefix = re.compile(companions).fullmatch, f"{root}{os.sep}"
            within = (name for name in names if name.startswith(prefix))
            export.files += [names[name] for name in within if fits(name.removeprefix(prefix))]
        export.files = sorted(set(export.files))
    # A file that may stand alone is not read again beside the export that it is part of.
    parts = {file for e in proven.values() if len(e.files) > 1 for file in e.files}
    return [e for e in proven.values() if len(e.files) > 1 or e.files[0] not in parts]


def _reason(signs: list[Sign], status: os.stat_result) -> str:
    if not status.st_size:
        return "it is empty."
    problem = next((sign.problem for sign in signs if sign.problem), None)
    return problem or (_GAVE_UP if any(sign.gave_up for sign in signs) else UNKNOWN)


def hash_exports(found: Found, listing: Listing, progress: Progress) -> None:
    """By content, so that a copy or a moved export is known. An unreadable one is passed over."""
    done, total = 0, sum(listing.files[f].st_size for e in found.exports for f in e.files)
    for export in list(found.exports):
        digest = hashlib.sha256()
        try:
            for file in export.files:
                progress("Comparing with earlier imports", done, total)
                with file.open("rb") as content:
                    digest.update(hashlib.file_digest(content, "sha256").digest())
                if len(export.files) > 1:
                    digest.update(os.fsencode(file.relative_to(export.root)))
                done += listing.files[file].st_size
        except OSError as error:
            found.exports.remove(export)
            found.reasons[export.path] = f"it cannot be read ({error.strerror})."
        export.digest = digest.hexdigest()
