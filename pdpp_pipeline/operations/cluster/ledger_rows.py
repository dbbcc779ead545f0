"""Carrying a connection's ledger between a home's SQLite and Postgres."""

import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from pdpp_pipeline.home import Home
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.database import Ledger, open_ledger

# Summaries are a cache of one machine's files.
SHARED_TABLES = [
    table
    for table in schema.metadata.sorted_tables
    if "connection" in table.c and table is not schema.summaries
]
Rows = dict[sa.Table, set[tuple[Any, ...]]]


def local_rows(home: Home, name: str) -> Rows:
    with open_ledger(home, name) as ledger:
        return _read(ledger)


def store_local_rows(home: Home, name: str, rows: Rows) -> None:
    with open_ledger(home, name, write=True) as ledger:
        _replace(ledger, rows)


def shared_rows(sql: sa.Connection, name: str) -> Rows:
    return _with_keys(_read(Ledger(sql, name)), _unescaped)


def store_shared_rows(sql: sa.Connection, name: str, rows: Rows) -> None:
    _replace(Ledger(sql, name), _with_keys(rows, _escaped))


def _read(ledger: Ledger) -> Rows:
    return {
        table: set(map(tuple, ledger.sql.execute(ledger.select(table, *table.c.keys()))))
        for table in SHARED_TABLES
    }


def _replace(ledger: Ledger, wanted: Rows) -> None:
    for table, stored in _read(ledger).items():
        gone, new = (
            [dict(zip(table.c.keys(), row, strict=True)) for row in rows]
            for rows in (stored - wanted[table], wanted[table] - stored)
        )
        ledger.remove(table, gone)
        if new:
            ledger.sql.execute(table.insert(), new)


def _with_keys(rows: Rows, convert: Callable[[str], str]) -> Rows:
    """A connector chooses the names of streams, and text in Postgres cannot hold NUL."""
    return {
        table: {
            tuple(
                convert(value) if column.primary_key and isinstance(value, str) else value
                for column, value in zip(table.c, row, strict=True)
            )
            for row in found
        }
        for table, found in rows.items()
    }


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\0", "\\0")


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\0" if match[1] == "0" else match[1], text)
