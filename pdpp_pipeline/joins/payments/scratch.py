"""Working tables that Python fills."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection as Database


def store(db: Database, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
    """Makes a temporary table. `columns` is their SQL definition."""
    db.execute(f"CREATE OR REPLACE TEMP TABLE {table} ({columns})")
    append(db, table, rows)


def append(db: Database, table: str, rows: Iterable[Sequence[Any]]) -> None:
    if columns := list(zip(*rows, strict=True)):
        db.from_arrow(pa.table({f"c{n}": c for n, c in enumerate(columns)})).insert_into(table)


def fetch(db: Database, query: str, *parameters: Any) -> list[Any]:
    return db.execute(query, parameters).fetchall()
