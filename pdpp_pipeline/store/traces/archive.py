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


def write_archive(run_id: str, chunks: Iterable[bytes], target: Path) -> int:
    """Returns the number of lines."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".draft")
    count = offset = 0
    writer = BufferedParquet(
        draft,
        SCHEMA,
        compression="zstd",
        use_dictionary=["run_id", "type", "stream"],
        column_encoding=dict.fromkeys(["line", "offset"], "DELTA_BINARY_PACKED"),
        write_statistics=["run_id", "line", "offset"],
        write_page_checksum=True,
    )
    with closing(writer), closing(Background()) as background:
        for lines in _groups_of_lines(chunks):
            *offsets, offset = accumulate(map(len, lines), initial=offset)
            headings = list(map(_heading, lines))
            columns: list[Any] = [
                pa.repeat(run_id, len(lines)),
                pa.arange(count + 1, count + 1 + len(lines)),
                offsets,
                [heading.type for heading in headings],
                [heading.stream for heading in headings],
                lines,
            ]
            background.start(partial(writer.write, pa.table(columns, schema=SCHEMA)))
            count += len(lines)
    move_into_place(draft, target)
    return count


def archived_chunks(path: Path, offset: int = 0) -> Iterator[bytes]:
    with pq.ParquetFile(path, page_checksum_verification=True) as reader:
        refuse_newer(int(reader.schema_arrow.metadata[_VERSION_KEY]), _VERSION, path)
        groups = range(reader.num_row_groups)
        column = SCHEMA.get_field_index("offset")
        starts = [reader.metadata.row_group(g).column(column).statistics.min for g in groups]
        for group, start in zip(groups, starts, strict=True):
            if group + 1 == len(starts) or starts[group + 1] > offset:
                lines = reader.read_row_group(group, ["bytes"])["bytes"].to_pylist()
                yield b"".join(lines)[max(offset - start, 0) :]


def holds_exactly(path: Path, chunks: Iterable[bytes]) -> bool:
    """Whether the archive can be read to its end, and gives these very bytes."""
    expected = digest_of(chunks)
    try:
        return digest_of(archived_chunks(path)) == expected
    except (OSError, pa.ArrowException):
        return False


def digest_of(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def _groups_of_lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    held: list[bytes] = []
    size = 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        if size >= _GROUP_BYTES and b"\n" in chunk:
            lines, rest = _split(b"".join(held))
            yield lines
            held, size = [rest], len(rest)
    lines, rest = _split(b"".join(held))
    if lines or rest:
        yield [*lines, rest] if rest else lines


def _split(block: bytes) -> tuple[list[bytes], bytes]:
    lines = io.BytesIO(block).readlines()
    return lines, lines.pop() if lines and not block.endswith(b"\n") else b""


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
