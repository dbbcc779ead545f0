"""Archive and compression formats, as streams whose faults are `InputError`s.

The libraries are imported where they are used: a run over unchanged files needs none of them.
"""

import io
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any, NamedTuple, Protocol

from .errors import InputError, cut_off, unreadable
from .text import well_formed

COMPRESSIONS = ("gzip", "zstd", "bzip2", "xz")
_MAGIC = (
    (0, b"PK\x03\x04", "zip"),
    (0, b"PK\x05\x06", "zip"),
    (0, b"\x1f\x8b\x08", "gzip"),
    (0, b"\x28\xb5\x2f\xfd", "zstd"),
    (4, b"1AY&SY", "bzip2"),
    (0, b"\xfd7zXZ\x00", "xz"),
    (257, b"ustar\x00", "tar"),
    (257, b"ustar  \x00", "tar"),
)
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def close(self) -> None: ...


class Member(NamedTuple):
    name: str
    size: int
    modified: float
    open: Callable[[], Readable]


def container_kind(head: bytes) -> str | None:
    """The kind of archive or compression that starts with these bytes (512 are enough)."""
    return next((kind for at, magic, kind in _MAGIC if head.startswith(magic, at)), None)


def tidy_name(name: str) -> str:
    """NFC, because macOS gives NFD, and nothing that UTF-8 cannot hold."""
    return unicodedata.normalize("NFC", well_formed(name))


def fault(place: str, error: Exception) -> InputError:
    """What an exception from opening or reading a file means to its owner."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, EOFError):
        return cut_off(place)
    if isinstance(error, OSError) and error.errno:
        return unreadable(place, error)
    if isinstance(error, NotImplementedError):
        return _unsupported(place, "packed with a method that cannot be read here")
    return InputError(
        "damaged_archive", place, f"the archive is damaged ({error}). Download or copy it again."
    )


def _unsupported(place: str, how: str) -> InputError:
    return InputError("unsupported_archive", place, f"it is {how}. Unpack it, and use the folder.")


def decompress(kind: str, stream: IO[bytes]) -> Readable:
    if kind == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=stream)
    if kind == "bzip2":
        import bz2

        return bz2.BZ2File(stream)
    if kind == "xz":
        import lzma

        return lzma.LZMAFile(stream)
    return _Zstd(stream)


class _Zstd:
    """zstandard's own reader takes a cut-off frame for the end of the file."""

    _STEP_BYTES = 2048  # Small, as one step can expand 30,000 times.

    def __init__(self, stream: IO[bytes]) -> None:
        import zstandard

        self._stream = stream
        self._new_frame = zstandard.ZstdDecompressor().decompressobj
        self._frame = self._new_frame()
        self._ready = io.BytesIO()

    def read(self, size: int, /) -> bytes:
        while not (block := self._ready.read(size)):
            if self._frame.eof:
                packed = self._frame.unused_data or self._stream.read(self._STEP_BYTES)
                if not packed:
                    break
                self._frame = self._new_frame()
            elif not (packed := self._stream.read(self._STEP_BYTES)):
                raise EOFError
            self._ready = io.BytesIO(self._frame.decompress(packed))
        return block

    def close(self) -> None:
        self._ready.close()


def zip_members(file: IO[bytes], place: str) -> Iterator[Member]:
    import zipfile

    def open_member(info: zipfile.ZipInfo) -> Readable:
        if info.flag_bits & _ZIP_ENCRYPTED:
            raise _unsupported(place, "protected by a password")
        return archive.open(info)

    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise cut_off(place, "without the zip's table of contents") from None
    with archive:
        # A cut-off zip can end with a whole inner zip, whose table of contents is then found.
        if min((info.header_offset for info in archive.infolist()), default=0) > 0:
            raise cut_off(place, "without the zip's table of contents")
        for info in archive.infolist():
            name, modified = info.filename, 0.0
            if not info.flag_bits & _ZIP_UTF8:
                with suppress(UnicodeError):  # Many programs write UTF-8 without saying so.
                    name = name.encode("cp437").decode()
            with suppress(ValueError):
                modified = datetime(*info.date_time, tzinfo=UTC).timestamp()
            name = name.replace("\\", "/")
            if not name.endswith("/"):
                yield Member(name, info.file_size, modified, partial(open_member, info))


def tar_members(stream: IO[bytes], place: str) -> Iterator[Member]:
    """One pass and no seeking, so that a big tgz is decompressed once."""
    import tarfile

    class StrictHeader(tarfile.TarInfo):
        """tarfile takes a missing or broken header for the end of the archive."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            try:
                return super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                    raise
                raise fault(place, error if stream.read(1) else EOFError()) from None

    class Content:
        def __init__(self, info: tarfile.TarInfo) -> None:
            content = archive.extractfile(info)
            assert content
            self._read, self.close = content.read, content.close

        def read(self, size: int, /) -> bytes:
            try:
                return self._read(size)
            except tarfile.ReadError:
                raise cut_off(place) from None

    try:
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=StrictHeader) as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # Or they pile up.
                if info.isfile():
                    opener: Callable[[], Any] = partial(Content, info)
                    yield Member(info.name, info.size, info.mtime, opener)
    except tarfile.ReadError:
        raise cut_off(place) from None
    while stream.read(1 << 20):  # A compressed tar's checksum is at the very end.
        pass
