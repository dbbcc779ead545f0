"""Rows move in chunks of bounded size, so memory does not grow with the data."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

CHUNK_BYTES = 8 * 2**20
PAGE_BYTES = 2**20  # Longer pages pack a little better, but one row costs the reading of its page.
# A changed row costs a rewrite of its file, so files stay modest.
FILE_BYTES = 128 * 2**20
FILE_ROWS = 250_000


class Unread(NamedTuple):
    """A chunk that costs nothing unless it is needed."""

    rows: int
    read: Callable[[], pa.Table]


def in_chunks(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.nbytes
        if size >= CHUNK_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def take(rows: pa.Table, indices: pa.ChunkedArray) -> pa.Table:
    """`indices` ascend. Table.take would first copy each column into one piece."""
    return rows.filter(_membership(rows, indices))


def leave_out(rows: pa.Table, indices: pa.ChunkedArray) -> pa.Table:
    return rows.filter(pc.invert(_membership(rows, indices))) if len(indices) else rows


def _membership(rows: pa.Table, indices: pa.ChunkedArray) -> pa.Array:
    return pc.inverse_permutation(indices.combine_chunks(), rows.num_rows - 1).is_valid()
