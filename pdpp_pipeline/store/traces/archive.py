"""A trace as Parquet: a row for each line, with its exact bytes."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pdpp_pipeline.home.durable import move_into_place
from pdpp_pipeline.home.versions import refuse_newer
from pdpp_pipeline.protocol.decoding import UnreadableLine, decode_line, without_surrogates
from pdpp_pipeline.protocol.report import Limits
from pdpp_pipeline.store.lake.threads import Background
from pdpp_pipeline.store.lake.writer import BufferedParquet

_VERSION_KEY, _VERSION = b"pdpp.archive.version", 1
SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "line": pa.int64(),
        "offset": pa.int64(),
        "type": pa.string(),
        "stream": pa.string(),
        "bytes": pa.large_binary(),  # With the newline, so that the rows add up to the file.
    },
    metadata={_VERSION_KEY: str(_VERSION)},
)
_GROUP_BYTES = 8 * 2**20


class _Heading(msgspec.Struct, gc=False):
    type: str | None = None
    stream: str | None = None


_decode_heading = msgspec.json.Decoder(_Heading).decode


class ArchiveWriter:
    """Writes a draft beside `target`. Another thread compresses."""

    def __init__(self, run_id: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        self.draft, self.lines = target.with_suffix(".draft"), 0
        self._run_id, self._offset = run_id, 0
        self._held: list[bytes] = []
        self._held_bytes, self._background = 0, Background()
        self._writer = BufferedParquet(
            self.draft,
            SCHEMA,
            compression="zstd",
            compression_level=2,
            use_dictionary=["run_id", "type", "stream"],
            column_encoding=dict.fromkeys(["line", "offset"], "DELTA_BINARY_PACKED")
            | {"bytes": "DELTA_LENGTH_BYTE_ARRAY"},
            data_page_size=_GROUP_BYTES,  # A group is read whole, and a long page packs better.
            write_statistics=["run_id", "line", "offset"],
            write_page_checksum=True,
        )

    def write(self, chunk: bytes) -> None:
        end = chunk.rfind(b"\n") + 1 if self._held_bytes + len(chunk) >= _GROUP_BYTES else 0
        if end:
            self._write_group(b"".join([*self._held, chunk[:end]]))
            self._held, self._held_bytes = [], 0
        self._held.append(chunk[end:])
        self._held_bytes += len(chunk) - end

    def close(self) -> None:
        with closing(self._writer), closing(self._background):
            rest, self._held = b"".join(self._held), []
            if rest:
                self._write_group(rest)

    def _write_group(self, block: bytes) -> None:
        lines = io.BytesIO(block).readlines()
        ends = pa.array(accumulate(map(len, lines), initial=0), pa.int64(), size=len(lines) + 1)
        headings, first = list(map(_heading, lines)), self.lines + 1
        buffers = [None, ends.buffers()[1], pa.py_buffer(block)]
        columns: list[Any] = [
            pa.repeat(self._run_id, len(lines)),
            pa.arange(first, first + len(lines)),
            pc.add(ends[:-1], self._offset),
            [heading.type for heading in headings],
            [heading.stream for heading in headings],
            pa.Array.from_buffers(pa.large_binary(), len(lines), buffers),
        ]
        self.lines, self._offset = self.lines + len(lines), self._offset + len(block)
        self._background.start(partial(self._writer.write, pa.table(columns, schema=SCHEMA)))


def write_archive(run_id: str, chunks: Iterable[bytes], target: Path) -> int:
    """Returns the number of lines."""
    with closing(ArchiveWriter(run_id, target)) as writer:
        for chunk in chunks:
            writer.write(chunk)
    move_into_place(writer.draft, target)
    return writer.lines


def count_lines(path: Path) -> int:
    return int(pq.read_metadata(path).num_rows)


def archived_chunks(path: Path, offset: int = 0) -> Iterator[bytes]:
    with pq.ParquetFile(path, page_checksum_verification=True) as reader:
        refuse_newer(int(reader.schema_arrow.metadata[_VERSION_KEY]), _VERSION, path)
        groups = range(reader.num_row_groups)
        index = SCHEMA.get_field_index("offset")
        starts = [reader.metadata.row_group(g).column(index).statistics.min for g in groups]
        for group, start in zip(groups, starts, strict=True):
            if group + 1 == len(starts) or starts[group + 1] > offset:
                column = reader.read_row_group(group, ["bytes"], use_threads=False)["bytes"]
                lines = column.combine_chunks()
                block = lines.buffers()[2][: lines.total_values_length]
                yield block.to_pybytes()[max(offset - start, 0) :]


def holds_exactly(path: Path, chunks: Iterable[bytes]) -> bool:
    """Whether the archive can be read to its end, and gives these very bytes."""
    expected, rest = iter(chunks), b""
    try:
        for block in archived_chunks(path):
            at = 0
            while at < len(block):
                rest = rest or next(expected, b"")
                piece, rest = rest[: len(block) - at], rest[len(block) - at :]
                if not (piece and block.startswith(piece, at)):
                    return False
                at += len(piece)
        return not (rest or any(expected))
    except (OSError, pa.ArrowException):
        return False


def digest_of(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def _heading(line: bytes) -> _Heading:
    try:
        return _decode_heading(line)
    except (ValueError, RecursionError):
        pass
    try:
        message = decode_line(line, Limits().max_depth) or {}
    except UnreadableLine:
        return _Heading()
    values = (message.get("type"), message.get("stream"))
    return _Heading(*(without_surrogates(v) if isinstance(v, str) else None for v in values))
