"""The least that DuckDB can do with a trace: one read_json, copied to zstd Parquet.

It validates nothing, resolves no keys, keeps no order and commits nothing.
Run as: floor.py TRACE TARGET
"""

import sys

import duckdb

DATA = """STRUCT(
    id VARCHAR, title VARCHAR, created_at TIMESTAMPTZ, archived BOOLEAN, revision BIGINT,
    tags VARCHAR[], conversation_id VARCHAR, role VARCHAR, content VARCHAR, tokens BIGINT,
    attachments STRUCT(name VARCHAR, bytes BIGINT)[], metadata JSON, account_id VARCHAR,
    number BIGINT, date DATE, amount_cents BIGINT, category VARCHAR, memo VARCHAR, fx_rate DOUBLE,
    pending BOOLEAN)"""
COLUMNS = {
    "type": "VARCHAR",
    "stream": "VARCHAR",
    "op": "VARCHAR",
    "emitted_at": "TIMESTAMPTZ",
    "data": DATA,
}
ROWS = """
    SELECT stream, op, emitted_at, data.*
    FROM read_json($trace, format = 'newline_delimited', columns = $columns) WHERE type = 'RECORD'
"""

if __name__ == "__main__":
    settings = {"autoinstall_known_extensions": False, "preserve_insertion_order": False}
    duckdb.connect(config=settings).execute(
        f"COPY ({ROWS}) TO $target (FORMAT parquet, COMPRESSION zstd)",
        {"trace": sys.argv[1], "columns": COLUMNS, "target": sys.argv[2]},
    )
