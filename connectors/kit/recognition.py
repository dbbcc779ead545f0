"""The subcommand `recognise`: say of each file, from its content, whether it is this source's.

Most files that it is shown are other people's, and some are huge or broken. So it looks at
beginnings only, and gives up early on an archive in which no name is promising.
"""

import json
import re
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from .archives import Entry, Limits, walk
from .errors import InputError
from .text import decode_text
from .unpack import tidy_name

_GLANCE = Limits(free_bytes=16 << 20, expansion=0)
_GLANCE_MEMBERS = 200
_GLANCE_SECONDS = 120
_BEGINNING_BYTES = 8192
_STRAY_NULS = 4
_MEDIA_OR_PROGRAM = re.compile(
    r"(?i)\.(jpe?g|png|gif|webp|heic|svg|ico|mp[34]|m4a|mov|wav|ttf|otf|woff2?|class|jar|dll|exe|so"
    r"|dylib|pyc?|[cm]?js|ts|map|css|x?html?|xml|rels|c|h|cpp|java|go|rs)$"
)


class Sign(msgspec.Struct, omit_defaults=True, kw_only=True):
    """What a file shows. `docs/importing.md` explains each field."""

    what: str = ""  # Such as `Gmail Takeout`. Without it, the file alone is no export.
    account: str | None = None
    account_name: str | None = None
    account_is_guess: bool = False
    keys: dict[str, list[str]] = {}
    keys_are_complete: bool = False
    part_of: str | None = None
    depth: int = 0
    companions: str | None = None
    folder: str | None = None
    question: str | None = None
    choices: list[str] = []
    answer_pattern: str | None = None
    can_wait: bool = False
    note: str | None = None
    problem: str | None = None
    gave_up: bool = False

    def add(self, other: "Sign") -> None:
        """What another member of the same archive shows."""
        for stream, keys in other.keys.items():
            self.keys.setdefault(stream, []).extend(keys)
        if other.account and not self.account:
            self.account_is_guess = other.account_is_guess
        self.keys_are_complete |= other.keys_are_complete
        for name in ("what", "account", "account_name", "part_of", "folder", "note", "problem"):
            setattr(self, name, getattr(self, name) or getattr(other, name))


@dataclass(frozen=True)
class Recogniser:
    """`look` is given each file and member. An entry's name starts with its whole path."""

    look: Callable[[Entry], Sign | None]
    promising: str = r"(?!)"  # A pattern for names that make an archive worth reading to its end.
    skip: Callable[[str], bool] = lambda name: False
    # Given the connections' working folders once all is seen, it yields the signs that change.
    reconsider: Callable[[list[Path]], Iterable[tuple[Path, Sign]]] = lambda work_dirs: ()


def beginning(entry: Entry) -> str:
    """The first lines of a text file, and nothing of any other."""
    head = entry.head[:_BEGINNING_BYTES]
    is_binary = head.count(0) > _STRAY_NULS and json.detect_encoding(head) == "utf-8"
    return "" if is_binary else decode_text(head)


def depth_below(entry: Entry, root: str) -> int:
    """The `depth` of a file whose export is the folder `root`, a beginning of its name."""
    return entry.name.removeprefix(root).count("/")


def answer(recogniser: Recogniser, out: IO[bytes]) -> None:
    request = json.load(sys.stdin)

    def send(path: Path, sign: Sign) -> None:
        out.write(json.dumps({"path": str(path), **msgspec.to_builtins(sign)}).encode() + b"\n")
        out.flush()  # If the next file ends this process, the runtime goes on after it.

    for path in map(Path, request["files"]):
        send(path, _examine(recogniser, path, thorough=request.get("thorough", False)))
    for path, sign in recogniser.reconsider([Path(name) for name in request.get("work_dirs", ())]):
        send(path, sign)


def _examine(recogniser: Recogniser, path: Path, *, thorough: bool) -> Sign:
    if not thorough:
        glance = _Examination(recogniser, path, thorough=False)
        signal.alarm(_GLANCE_SECONDS)  # It ends the process, even within a PDF library.
        sign = glance.run()
        signal.alarm(0)
        if not (sign.gave_up and (glance.is_promising or sign.what)):
            return sign
    return _Examination(recogniser, path, thorough=True).run()


class _Examination:
    def __init__(self, recogniser: Recogniser, path: Path, *, thorough: bool) -> None:
        self._recogniser, self._path, self._thorough = recogniser, path, thorough
        self._name = tidy_name(str(path))
        self._sign, self._members = Sign(), 0
        self.is_promising = bool(re.search(recogniser.promising, path.name))

    def run(self) -> Sign:
        if self._recogniser.skip(self._name):
            return self._sign
        limits = Limits() if self._thorough else _GLANCE
        entries = walk(self._path, self._name, skip=self._skip, on_error=self._fault, limits=limits)
        with closing(entries):
            for entry in entries:
                if not (found := self._look(entry)):
                    continue
                if entry.name == self._name:
                    return found
                self._sign.add(found)
                if self._sign.what and self._sign.account and self._sign.keys:
                    self._sign.gave_up = False
                    break
        return self._sign

    def _look(self, entry: Entry) -> Sign | None:
        try:
            return self._recogniser.look(entry)
        except InputError as error:
            self.is_promising = True  # It has read past the beginning, so it saw something.
            self._fault(error)
            return None

    def _skip(self, name: str) -> bool:
        inner = name.removeprefix(self._name)
        is_promising = bool(re.search(self._recogniser.promising, inner))
        self.is_promising |= is_promising
        if self._recogniser.skip(name) or _MEDIA_OR_PROGRAM.search(inner):
            return True
        self._members += 1
        if is_promising or self._thorough or self._members <= _GLANCE_MEMBERS:
            return False
        self._sign.gave_up = True
        return True

    def _fault(self, error: InputError) -> None:
        if error.code == "input_too_large" and not self._thorough:
            self._sign.gave_up = True
        elif not self._sign.problem:
            self._sign.problem = error.message.removeprefix(self._name).lstrip(":/ ")
