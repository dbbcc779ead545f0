"""The least that DuckDB can do with a trace: one read_json, copied to zstd Parquet.

It validates nothing, resolves no keys and commits nothing. Run as: floor.py TRACE TARGET
"""

import sys

import duckdb

DATA = """STRUCT(
    id VARCHAR, title VARCHAR, created_at TIMESTAMPTZ, archived BOOLEAN, revision BIGINT,
    tags VARCHAR[], conversation_id VARCHAR, role VARCHAR, content VARCHAR, tokens BIGINT,
    attachments JSON, metadata JSON, account_id VARCHAR, number BIGINT, date DATE,
    amount_cents BIGINT, category VARCHAR, memo VARCHAR, fx_rate DOUBLE, pending BOOLEAN)"""
COLUMNS = {
    "type": "VARCHAR",
    "stream": "VARCHAR",
    "key": "JSON",
    "op": "VARCHAR",
    "emitted_at": "TIMESTAMPTZ",
    "data": DATA,
}

if __name__ == "__main__":
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    rows = "SELECT * FROM read_json($trace, format = 'newline_delimited', columns = $columns)"
    database.execute(
        f"COPY ({rows}) TO $target (FORMAT parquet, COMPRESSION zstd)",
        {"trace": sys.argv[1], "columns": COLUMNS, "target": sys.argv[2]},
    )
