"""A stream's texts to embed, as SQL over its table, and their hashes."""

import hashlib
from collections.abc import Iterator

import duckdb
import pyarrow as pa

from pdpp_pipeline.joins.meanings import Expressions
from pdpp_pipeline.joins.sources import live_rows
from pdpp_pipeline.reading.facts import Facts, derived_table
from pdpp_pipeline.reading.index_input import indexed_fields
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.tokens import digest
from pdpp_pipeline.store.lake.layout import layout_of

SHORT_HASH = "('0x' || left(sha256(text), 16))::UBIGINT"  # As `short_hash`, in SQL.


def select_texts(database: duckdb.DuckDBPyConnection, stream: StoredStream) -> str:
    """SQL for each row's `key`, its `text` to embed if it has one, and its indexed `words`."""
    return f"""
        SELECT _key AS key, {_joined(stream, stream.semantic_fields)} AS text,
            {_joined(stream, indexed_fields(stream))} AS words
        FROM ({live_rows(database, stream)}) AS source"""


def hashes_of(facts: Facts) -> pa.Table:
    """In the order of the facts, under whose lock it is called.

    `text` is the short hash of the text to embed, or 0. `words` is equal for repeated rows, and
    `length` is that of the indexed text.
    """

    def query(database: duckdb.DuckDBPyConnection) -> str:
        keys = facts.table.select(["key"])
        database.register("keys", keys.append_column("place", pa.arange(0, len(keys))))
        database.execute(f"""
            CREATE TABLE hashes AS
            SELECT place, coalesce(text, 0) AS text, coalesce(words, 0) AS words,
                coalesce(length, 0)::FLOAT AS length
            FROM keys LEFT JOIN (
                SELECT key, {SHORT_HASH} AS text,
                    hash(coalesce(words, key)) AS words, strlen(words) AS length
                FROM ({select_texts(database, facts.index.stream)})
            ) USING (key)""")
        return "SELECT text, words, length FROM hashes ORDER BY place"

    return derived_table(facts.index, "hashes", hashes_stamp(facts), query)


def hashes_stamp(facts: Facts) -> str:
    return digest(facts.stamp, facts.index.stream.semantic_fields)


def short_hash(text: str) -> int:
    """The first 64 bits of its SHA-256."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def wrong_fields(stream: StoredStream) -> Iterator[str]:
    """A sentence for each field that the manifest names for the search, and does not declare."""
    thread = [stream.thread_field] if stream.thread_field else []
    for setting, fields in ("semantic_fields", stream.semantic_fields), ("thread_field", thread):
        for field in fields:
            if stream.declared and field not in stream.declared.fields:
                yield f"{stream} has no field {field!r}. Correct {setting} in its manifest."


def _joined(stream: StoredStream, fields: list[str]) -> str:
    """The fields' values, one to a line. Null when all are empty."""
    assert stream.declared is not None
    columns = layout_of(stream.declared).by_field
    expressions = Expressions(stream.connection, stream.name)
    values = [
        f"nullif(array_to_string({expressions.of(field, 'texts')}, chr(10)), '')"
        if columns[field].is_list
        else expressions.of(field, "text")
        for field in fields
        if field in columns
    ]
    return f"nullif(concat_ws(chr(10), {', '.join(values) or 'NULL'}), '')"
