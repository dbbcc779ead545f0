"""What the word index takes from a stream's tables: texts, and the keys of deleted rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.protocol.decoding import decode_json
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.snapshot import Snapshot, scanning, sequence_in
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.traces.store import sequence_of

_ROWS_A_BATCH = 512


def indexed_fields(stream: StoredStream) -> list[str]:
    """A search by meaning needs words too, also of a stream that lists no `lexical_fields`."""
    return stream.lexical_fields or stream.semantic_fields


def deleted_keys(snapshot: Snapshot, since: int, until: int) -> Iterator[str]:
    stream = snapshot.stream
    if paths := stream.tables.side(stream.name, "tombstones").paths:
        runs = f"{sequence_in()} BETWEEN {since + 1} AND {until}"
        with scanning(stream) as database:
            query = f"SELECT _key FROM {duck.parquet(paths)} WHERE {runs}"
            yield from (key for (key,) in database.sql(query).iter_rows())


def texts_since(snapshot: Snapshot, since: int) -> Iterator[list[tuple[str, str]]]:
    """Keys and texts of the rows that runs after `since` sent. The latest year comes last."""
    fields, live = indexed_fields(snapshot.stream), snapshot.live
    columns = [column for field in fields if (column := snapshot.layout.by_field.get(field))]
    names = ["_key", "_rescued", *(column.name for column in columns)]
    are_texts = all(column.kind == "string" and not column.is_list for column in columns)

    def text_of(rescued: str | None, *cells: Any) -> str:
        if are_texts and not rescued:
            return "\n".join(filter(None, cells))
        values = [
            decode_json(cell) if column.kind == "json" and cell else cell
            for column, cell in zip(columns, cells, strict=True)
        ]
        if rescued:  # What did not fit its column is still the owner's text.
            values += map(decode_json(rescued).get, fields)
        return "\n".join(_leaves(values))

    for file in sorted(live.files, key=lambda file: file.year or 0):
        chunks = live.unread_chunks(file, list(dict.fromkeys(names)))
        for runs, chunk in zip(live.chunks(file, ["_run_id"]), chunks, strict=True):
            later = [run for run in runs[0].unique().to_pylist() if sequence_of(run) > since]
            if later:
                rows = chunk.read().filter(pc.is_in(runs[0], pa.array(later)))
                for batch in rows.to_batches(_ROWS_A_BATCH):
                    cells = zip(*(batch[name].to_pylist() for name in names), strict=True)
                    yield [(key, text_of(*rest)) for key, *rest in cells]


def _leaves(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            yield from _leaves(value.values() if isinstance(value, dict) else value)
        elif value is not None and value != "":
            yield str(value)
