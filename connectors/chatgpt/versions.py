"""A conversation as one export, or one reading of the site, has it."""

import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import msgspec

from ..kit import Json, encode
from .records import Conversation, Extras


class Version(msgspec.Struct):
    record: Json
    messages: list[Json] | None  # None once the history has them.
    checksum: int
    extras: Extras
    file: str
    place: str | None

    @classmethod
    def of(cls, read: Conversation, text: str, file: str, place: str | None = None) -> "Version":
        checksum = zlib.crc32(text.encode())
        return cls(read.record, read.messages, checksum, read.extras, file, place)

    @property
    def last_change(self) -> str:
        return str(self.record["update_time"] or self.record["create_time"] or "")


class Spool:
    """Versions in a temporary file, each known by its offset."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, 0

    def write(self, version: Version) -> int:
        offset = self._size
        self._size += self._file.write(encode(version) + b"\n")
        return offset

    def read(self, offsets: Iterable[int]) -> Iterator[Version]:
        """Only after the last `write`."""
        for offset in offsets:
            self._file.seek(offset)
            yield msgspec.json.decode(self._file.readline(), type=Version)
