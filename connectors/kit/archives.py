"""Walk a file and the archives inside it. Nothing is ever unpacked to a path that they name."""

import io
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from .errors import InputError
from .text import open_text
from .unpack import (
    COMPRESSIONS,
    Member,
    Readable,
    container_kind,
    decompress,
    fault,
    tar_members,
    tidy_name,
    zip_members,
)

HEAD_BYTES = 1 << 16
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|\.DS_Store$)")
_COMPRESSED_SUFFIX = re.compile(r"\.(gz|zst|bz2|xz)$", re.IGNORECASE)


class Limits(NamedTuple):
    """What one file on disk may unfold into."""

    depth: int = 6  # Layers of packing. A tgz is two.
    members: int = 2_000_000
    expansion: int = 200  # Bytes unpacked, over all layers, for each byte of the file ...
    free_bytes: int = 2 << 30  # ... beyond this many.
    whole_read_bytes: int = 512 << 20  # For `Entry.read`. Streams have no such limit.


def is_litter(name: str) -> bool:
    """What macOS leaves beside the real files."""
    return bool(_LITTER.search(name))


def _too_large(place: str, problem: str) -> InputError:
    return InputError("input_too_large", place, f"{problem}. Unpack it, and use the folder.")


class _Budget:
    def __init__(self, place: str, size: int, limits: Limits) -> None:
        self.limits = limits
        self._place = place
        self._allowed = limits.free_bytes + size * limits.expansion
        self._bytes = self._members = 0

    def spend(self, size: int = 0, members: int = 0) -> None:
        self._bytes += size
        self._members += members
        if self._bytes > self._allowed:
            raise _too_large(self._place, f"it unpacks to over {self._allowed:,} bytes, the limit")
        if self._members > self.limits.members:
            raise _too_large(self._place, f"it has over {self.limits.members:,} files, the limit")


class _Guarded(io.RawIOBase):
    """Charges what is read to the budget, and names the place of any fault."""

    def __init__(self, opener: Callable[[], Readable], place: str, budget: _Budget) -> None:
        self._opener, self._place, self._budget = opener, place, budget
        self._source: Readable | None = None
        self._fault: InputError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._fault:
            raise self._fault
        filled = 0
        try:
            self._source = self._source or self._opener()
            # Fill the buffer, so that one `peek` sees a whole head.
            while filled < len(buffer) and (block := self._source.read(len(buffer) - filled)):
                buffer[filled : filled + len(block)] = block
                filled += len(block)
                self._budget.spend(len(block))
        except Exception as error:  # Each decompressor has exceptions of its own.
            self._fault = fault(self._place, error)
            raise self._fault from None
        return filled

    def close(self) -> None:
        if self._source:
            self._source.close()
        super().close()


class Entry:
    """A file that is no archive. It can be read once, and only until the walk moves on."""

    def __init__(
        self,
        name: str,
        size: int | None,
        modified: float,
        opener: Callable[[], Readable],
        budget: _Budget,
        path: Path | None = None,
    ) -> None:
        self.name = name  # Through the archives around it: `export.zip/inner/user.json`.
        self.folder, _, last = name.rpartition("/")
        self.base_name = _COMPRESSED_SUFFIX.sub("", last)  # `a.json` for `a.json.gz` too.
        self.size = size  # Unknown for the content of a gz or the like.
        self.modified = modified
        self.path = path  # Set when it lies on disk as it is.
        self.stream: io.BufferedReader = io.BufferedReader(
            _Guarded(opener, name, budget), HEAD_BYTES
        )
        self.head = self.stream.peek(HEAD_BYTES)
        self._limit = budget.limits.whole_read_bytes

    def text(self) -> io.TextIOWrapper:
        return open_text(self.stream)

    def read(self) -> bytes:
        content = bytearray()
        while block := self.stream.read(HEAD_BYTES):
            content += block
            if len(content) > self._limit:
                raise InputError(
                    "input_too_large",
                    self.name,
                    f"it is over the limit of {self._limit:,} bytes for a file of its kind. "
                    "Split it, or move it away.",
                )
        return bytes(content)

    @contextmanager
    def on_disk(self, scratch: Path | None = None) -> Iterator[Path]:
        """A path to the content, for libraries that must seek: the file itself, or a copy."""
        if self.path:
            yield self.path
            return
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            copy = Path(folder, "content")
            with copy.open("wb") as out:
                shutil.copyfileobj(self.stream, out)
            yield copy


def _raise(error: InputError) -> None:
    raise error


def walk(
    path: Path,
    name: str | None = None,
    *,
    skip: Callable[[str], bool] | None = None,
    opaque: Callable[[str], bool] | None = None,
    on_error: Callable[[InputError], None] = _raise,
    limits: Limits = Limits(),  # noqa: B008  # Immutable.
    scratch: Path | None = None,
) -> Generator[Entry, None, None]:
    """Yield the file at `path` or, if it is an archive, the files in it, in their stored order.

    Members whose name `skip` accepts are never opened. A file whose name `opaque` accepts is given
    as it is, even if it is an archive. When `on_error` returns, the walk goes on after the member
    or archive at fault. A zip inside another archive is copied to `scratch`.
    """
    name = name or tidy_name(path.name)
    try:
        status = path.stat()
    except OSError as error:
        on_error(fault(name, error))
        return
    budget = _Budget(name, status.st_size, limits)

    def visit(make_entry: Callable[[], Entry], depth: int) -> Iterator[Entry]:
        try:
            entry = make_entry()
            with entry.stream:
                kind = container_kind(entry.head)
                if kind is None or (opaque and opaque(entry.name)):
                    yield entry
                elif depth >= limits.depth:
                    raise _too_large(entry.name, f"it is packed over {depth} deep, the limit")
                elif kind in COMPRESSIONS:
                    yield from visit(lambda: _decompressed(entry, kind, budget), depth + 1)
                else:
                    with closing(_members(entry, kind, scratch)) as members:
                        for member in members:
                            budget.spend(members=1)
                            yield from visit_member(entry.name, member, depth + 1)
        except InputError as error:
            on_error(error)

    def visit_member(archive: str, member: Member, depth: int) -> Iterator[Entry]:
        parts = [part for part in tidy_name(member.name).split("/") if part not in ("", ".")]
        inner = "/".join((archive, *parts))
        if not is_litter(inner) and not (skip and skip(inner)):
            yield from visit(
                lambda: Entry(inner, member.size, member.modified, member.open, budget), depth
            )

    def open_file() -> IO[bytes]:
        return path.open("rb", buffering=0)

    yield from visit(
        lambda: Entry(name, status.st_size, status.st_mtime, open_file, budget, path), 0
    )


def _decompressed(packed: Entry, kind: str, budget: _Budget) -> Entry:
    return Entry(
        packed.name, None, packed.modified, lambda: decompress(kind, packed.stream), budget
    )


def _members(archive: Entry, kind: str, scratch: Path | None) -> Generator[Member, None, None]:
    try:
        if kind == "tar":
            yield from tar_members(archive.stream, archive.name)
        else:
            with archive.on_disk(scratch) as path, path.open("rb") as file:
                yield from zip_members(file, archive.name)
    except Exception as error:  # The archive libraries fail in many ways on damaged input.
        raise fault(archive.name, error) from None
