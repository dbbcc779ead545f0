"""Each indexed row's time, thread and people: what a hit shows, and what a search is narrowed by.

They are in an Arrow file beside the stream's word index, in the order in which threads read. The
file is mapped into memory, and is made anew when a table behind it has changed.
"""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pdpp_pipeline.home.durable import move_into_place
from pdpp_pipeline.home.names import sql_text
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.joins.conversations import ATTACHMENT, MESSAGE
from pdpp_pipeline.joins.events import EVENT, events_of
from pdpp_pipeline.joins.meanings import Expressions, RoleType, WrongValue
from pdpp_pipeline.joins.sources import Source, live_rows, sources_of
from pdpp_pipeline.joins.timeline import NO_EVENTS
from pdpp_pipeline.reading.index import StreamIndex
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.snapshot import reading_of, sequence_in
from pdpp_pipeline.reading.tokens import digest
from pdpp_pipeline.store.lake import duck

FACTS_VERSION = 1
_ROWS_A_BATCH = 32_768
_INDEXED = pa.schema({"id": pa.int32(), "key": pa.string()})
# A process may also hold the model and the vectors. Only very long rows need the larger limit.
_USUAL_MEMORY, _MOST_MEMORY = "80MB", "2GB"
_FLAT: dict[str, Any] = {
    "threads": 1,
    "enable_external_file_cache": False,
    "preserve_insertion_order": False,
    "read_ahead_depth": 0,
    "allocator_flush_threshold": "8MB",
    "allocator_bulk_deallocation_flush_threshold": "8MB",
}
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]  # Rows, by their place in the facts.


@dataclass(frozen=True)
class Facts:
    index: StreamIndex
    stamp: str
    table: pa.Table
    are_messages: bool  # Or parts of messages. It takes a `thread_field`.

    @cached_property
    def ids(self) -> NDArray[np.int32]:
        """Each row's id in the word index."""
        return np.asarray(self.table["id"].to_numpy())

    @cached_property
    def place_of_id(self) -> Places:
        places = np.zeros(self.ids.max(initial=-1) + 1, np.intp)
        places[self.ids] = np.arange(len(self.ids))
        return places

    def places_of(self, ids: list[int]) -> dict[int, int]:
        """For a few ids, without the memory that `place_of_id` takes."""
        places = pc.indices_nonzero(pc.is_in(self.table["id"], pa.array(ids, pa.int32())))
        return {self.table["id"][place].as_py(): place for place in places.to_pylist()}

    def row(self, place: int) -> dict[str, Any]:
        return dict(self.table.slice(place, 1).to_pylist()[0])

    def match_condition(self, db: sqlite3.Connection, allowed: Mask | None) -> str:
        """SQL over the table `words` that only the allowed rows meet."""
        if allowed is None:
            return "true"
        db.create_function("is_allowed", 1, allowed[self.place_of_id].tobytes().__getitem__)
        return "is_allowed(rowid)"


def conversation_sources(connection: Connection) -> list[Source]:
    """A wrong declaration is passed over here, since the joined tables report it."""
    found = sources_of(connection, (EVENT, MESSAGE, ATTACHMENT))
    return [source for source in found if isinstance(source, Source)]


def facts_of(index: StreamIndex, db: sqlite3.Connection, sources: list[Source]) -> Facts:
    """Call it from `index.read`."""
    stream = index.stream
    event, link = _event_of(stream, sources)
    attaching = [
        source
        for source in sources
        if (source.meaning == ATTACHMENT and (event or source.stream.name == stream.name))
        or (source.meaning == MESSAGE and event and source.stream.name == event.stream.name)
    ]
    time = _field(stream, stream.declared.consent_time_field if stream.declared else "", "instant")
    own = f"""{time} AS time, {_field(stream, stream.thread_field, "text")} AS thread,
        {link} AS link, {sequence_in()} AS run, _offset"""

    def query(database: duckdb.DuckDBPyConnection) -> str:
        """One join at a time, since several at once do not fit in flat memory."""
        events = events_of(event).select(duck.parquet) if event else NO_EVENTS
        database.execute("CREATE TABLE indexed (id INTEGER, key VARCHAR)")
        cursor = db.execute("SELECT id, key FROM records")
        while rows := cursor.fetchmany(_ROWS_A_BATCH):
            batch = pa.record_batch(list(zip(*rows, strict=True)), _INDEXED)
            database.from_arrow(batch).insert_into("indexed")
        database.execute(f"""
            CREATE TABLE own AS FROM indexed LEFT JOIN (
                SELECT _key AS key, {own} FROM ({live_rows(database, stream)}) AS source
            ) USING (key);
            DROP TABLE indexed;
            CREATE TABLE facts AS
            SELECT id, own.key, epoch_us(coalesce(occurred_at, own.time)) AS time,
                coalesce(event.thread, own.thread) AS thread, title,
                hash(coalesce(own.thread, event.thread, own.key)) AS conversation,
                account_kind || ':' || author AS author, coalesce(from_owner, false) AS from_owner,
                list_transform(recipients, lambda each: account_kind || ':' || each) AS recipients,
                CASE WHEN event.stream <> {sql_text(stream.name)} THEN event.key END AS part_of,
                false AS has_attachment, run, _offset
            FROM own LEFT JOIN ({events}) AS event ON event.key = own.link;
            DROP TABLE own""")
        for source in attaching:
            condition = _has_attachment(database, stream, source)
            database.execute(f"UPDATE facts SET has_attachment = true WHERE {condition}")
        return (
            "SELECT * EXCLUDE (run, _offset) FROM facts ORDER BY conversation, time, run, _offset"
        )

    file = index.path.stat()  # Its ids are others each time that it is made.
    behind = [source.stamp() for source in (event, *attaching) if source]
    stamp = digest(FACTS_VERSION, index.stamp(), file.st_size, file.st_mtime_ns, own, behind)
    are_messages = bool(stream.thread_field or (event and event.stream.thread_field))
    return Facts(index, stamp, derived_table(index, "facts", stamp, query), are_messages)


def derived_table(
    index: StreamIndex, name: str, stamp: str, query: Callable[[duckdb.DuckDBPyConnection], str]
) -> pa.Table:
    """A query's result, kept beside the index for as long as `stamp` holds. It needs the lock."""
    path = index.path.with_suffix(f".{name}.{stamp}.arrow")
    with suppress(OSError, pa.ArrowInvalid):
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    for older in path.parent.glob(f"{index.path.stem}.{name}.*"):
        older.unlink()
    draft = path.with_suffix(".draft")

    def write(memory_limit: str) -> None:
        spill = str(path.with_name(".spill"))  # Where `forget` removes what a crash left.
        with duck.connect(_FLAT | {"memory_limit": memory_limit, "temp_directory": spill}) as db:
            batches = db.sql(query(db)).to_arrow_reader(_ROWS_A_BATCH)
            with draft.open("wb") as file, pa.ipc.new_file(file, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)

    with reading_of(index.stream):
        try:
            write(_USUAL_MEMORY)
        except duckdb.OutOfMemoryException:
            write(_MOST_MEMORY)
    duck.give_back_memory()
    move_into_place(draft, path)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def _event_of(stream: StoredStream, sources: list[Source]) -> tuple[Source | None, str]:
    """The events that the stream's rows are, or are parts of; and SQL for each row's event."""
    events = {source.stream.name: source for source in sources if source.meaning == EVENT}
    if stream.name in events:
        return events[stream.name], "_key"
    for related in stream.declared.relationships if stream.declared else ():
        if related.stream in events and related.cardinality != "has_many":
            return events[related.stream], _field(stream, related.foreign_key, "text")
    return None, "_key"


def _field(stream: StoredStream, name: str | None, kind: RoleType) -> str:
    with suppress(WrongValue):
        if name:
            return Expressions(stream.connection, stream.name).of(name, kind)
    return "NULL::TIMESTAMPTZ" if kind == "instant" else "NULL::VARCHAR"


def _has_attachment(
    database: duckdb.DuckDBPyConnection, stream: StoredStream, source: Source
) -> str:
    """SQL for whether `source` says that a row is an attachment, or that its message has one."""
    rows, message = f"FROM ({source.select(database)})", "coalesce(part_of, key)"
    if source.meaning == MESSAGE:
        return f"{message} IN (SELECT key {rows} WHERE len(file_ids) > 0)"
    if source.stream.name == stream.name:
        return f"key IN (SELECT key {rows})"
    return f"{message} IN (SELECT message {rows})"
