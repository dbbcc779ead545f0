"""What the owner wants forgotten, and the texts that give a record away elsewhere."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import msgspec

from pdpp_pipeline.store.traces.store import file_chunks

ERASURE_VERSION = 1
_EDGE_BYTES = 2048  # More than the longest spelling of a quote.
_ESCAPE_BEFORE = re.compile(rb"(\\[nrt]|%[0-9A-F]{2})\Z")


class Quotes:
    """Texts, in each spelling that JSON or a URL gives them."""

    def __init__(self, texts: Iterable[str], key: str | None) -> None:
        self._spellings = {text: _spellings(text) for text in texts}
        self._key = key

    def among(self, content: bytes) -> set[str]:
        return {
            text
            for text, spellings in self._spellings.items()
            if any(
                _stands_alone(s, content) if text == self._key else s in content for s in spellings
            )
        }

    def are_in(self, content: bytes | str) -> bool:
        return bool(self.among(_encoded(content) if isinstance(content, str) else content))

    def are_in_file(self, path: Path) -> bool:
        edge = b""
        for chunk in file_chunks(path) if self._spellings else ():
            if self.are_in(edge + chunk):
                return True
            edge = chunk[-_EDGE_BYTES:]
        return False


class Erasure(msgspec.Struct, dict=True):
    """A connection; with `stream`, that stream; with `key` too, that record."""

    connection: str
    stream: str | None = None
    key: str | None = None
    drop_sources: bool = False
    texts: list[str] = []  # The record's key and values, where no other record has them.
    quoting_keys: dict[str, list[str]] = {}  # By stream: the other records that hold its key.
    totals: list[str] = []  # The source's totals that count it.
    was_paused: bool = False
    told: list[str] = []
    version: int = ERASURE_VERSION

    @cached_property
    def quotes(self) -> Quotes:
        return Quotes(self.texts, self.key)


@dataclass(frozen=True)
class Holding:
    """Something that holds what is to be forgotten. `what` has counts, names and keys only."""

    what: str
    erase: Callable[[], object] | None = None  # None when it stays.
    goes_with_sources: bool = False


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _spellings(text: str) -> set[bytes]:
    escaped = [json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    slashed = [spelling.replace("/", "\\/") for spelling in escaped]
    return set(map(_encoded, (text, *escaped, *slashed, quote(_encoded(text), safe=""))))


def _stands_alone(key: bytes, content: bytes) -> bool:
    """order-1 is not quoted by order-12."""
    at = content.find(key)
    while at >= 0:
        before, after = content[max(at - 3, 0) : at], content[at + len(key) : at + len(key) + 1]
        if not after.isalnum() and (not before[-1:].isalnum() or _ESCAPE_BEFORE.search(before)):
            return True
        at = content.find(key, at + 1)
    return False
