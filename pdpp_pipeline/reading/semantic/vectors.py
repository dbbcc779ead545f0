"""The vectors in Parquet: `vectors/CONNECTION/MODEL/part-*.parquet`, a row for each passage.

A part never changes, and has all the passages of its texts, in order. Parts come and go only under
the connection's index lock.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import move_into_place, remove_folder
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.reading.index import index_lock
from pdpp_pipeline.reading.scope import streams_of
from pdpp_pipeline.reading.semantic.model import Model
from pdpp_pipeline.reading.semantic.state import parts_in, vectors_folder
from pdpp_pipeline.reading.semantic.texts import select_texts
from pdpp_pipeline.reading.snapshot import scanning

VECTORS_VERSION = 1
_VERSION = {b"pdpp.vectors.version": str(VECTORS_VERSION).encode()}
_ROWS_A_GROUP = 4096
_FULL_PART_BYTES = 12 * 2**20
_MOST_SMALL_PARTS = 16


class UnusablePart(PdppError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged, or from another release. `pdpp index` makes its vectors again."
        )


def rows_of(
    model: Model, sha256s: list[str], counts: list[int], vectors: NDArray[np.float32]
) -> pa.Table:
    """`counts` has each text's number of passages. A vector keeps its direction, in 8 bits."""
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    small = np.rint(vectors * (127 / largest)).astype(np.int8)
    return pa.table(
        {
            "text_sha256": pa.array(sha256s).take(np.repeat(np.arange(len(counts)), counts)),
            "model": pa.repeat(model.id, len(small)),
            "passage": pa.array((n for count in counts for n in range(count)), pa.int32()),
            "vector": pa.FixedSizeListArray.from_arrays(small.ravel(), small.shape[1]),
        }
    )


def write_part(folder: Path, rows: pa.Table) -> None:
    draft = folder / ".draft"
    with draft.open("wb") as file:
        pq.write_table(
            rows.replace_schema_metadata(_VERSION),
            file,
            row_group_size=_ROWS_A_GROUP,
            compression="zstd",
            write_page_checksum=True,
        )
    move_into_place(draft, folder / f"part-{time.time_ns():020}.parquet")


@contextmanager
def opened_part(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:
        try:
            part = pq.ParquetFile(file, page_checksum_verification=True)
            if not _VERSION.items() <= (part.schema_arrow.metadata or {}).items():
                raise UnusablePart(path)
            yield part
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):  # The disk failed, and the part may be sound.
                raise
            raise UnusablePart(path) from None


def join_small_parts(folder: Path) -> None:
    small = [path for path in parts_in(folder) if path.stat().st_size < _FULL_PART_BYTES]
    if len(small) > _MOST_SMALL_PARTS:
        tables: list[pa.Table] = []
        for path in small:
            if rows := _read(path):
                # A crash while joining leaves a text in two parts.
                seen = [chunk for table in tables for chunk in table["text_sha256"].chunks]
                is_seen = pc.is_in(rows["text_sha256"], pa.chunked_array(seen, pa.string()))
                tables.append(rows.filter(pc.invert(is_seen)))
        if tables:
            write_part(folder, pa.concat_tables(tables))
        for path in small:
            path.unlink()


def drop_unused_vectors(connection: Connection) -> None:
    """Those of texts that no row has any more, of every model."""
    home, name = connection.home, connection.name
    with index_lock(home, name), scanning(name) as database:
        database.execute("CREATE TABLE live (sha256 BLOB)")
        for stream in streams_of(connection):
            if stream.semantic_fields:
                texts = select_texts(database, stream)
                database.execute(f"INSERT INTO live SELECT unhex(sha256(text)) FROM ({texts})")
        for draft in vectors_folder(home, name).glob("*/.draft"):
            draft.unlink()
        for path in sorted(vectors_folder(home, name).glob("*/part-*.parquet")):
            if hashes := _read(path, ["text_sha256"]):
                database.register("part", hashes)
                query = "FROM part ANTI JOIN live ON unhex(text_sha256) = sha256"
                if not (unused := database.sql(query).to_arrow_table()):
                    continue
                is_used = ~pc.field("text_sha256").isin(unused[0].combine_chunks())
                if (rows := _read(path)) and (kept := rows.filter(is_used)):
                    write_part(path.parent, kept)
            path.unlink()


def remove_vectors(home: Home, connection: str) -> None:
    with index_lock(home, connection):
        remove_folder(vectors_folder(home, connection))


def _read(path: Path, columns: list[str] | None = None) -> pa.Table | None:
    """None for a part that cannot be used."""
    try:
        with opened_part(path) as part:
            return part.read(columns, use_threads=False)
    except UnusablePart:
        return None
