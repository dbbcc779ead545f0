"""From a row back to the bytes that it came from."""

import msgspec

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces.store import Trace, sequence_of


class SourceLine(msgspec.Struct):
    state: str  # live, replaced, deleted, repeat or tombstone.
    run_id: str
    offset: int
    line: str


def lines_behind(connection: Connection, stream: str, key: str) -> list[SourceLine]:
    """Newest first."""
    tables = Tables(connection.home.lake / connection.name)
    states = {
        "'live'": tables.live(stream),
        "_ended_by": tables.side(stream, "versions"),
        "'tombstone'": tables.side(stream, "tombstones"),
    }
    found = []
    with duck.scratch() as database:
        for state, table in states.items():
            if table.files:
                rows = duck.parquet(table.paths)
                query = f"SELECT {state}, _run_id, _offset FROM {rows} WHERE _key = ?"
                found += database.execute(query, [key]).fetchall()
    found.sort(key=lambda row: (sequence_of(row[1]), row[2]), reverse=True)
    return [
        SourceLine(
            state, run, offset, Trace(connection.home, run).line_at(offset).decode(errors="replace")
        )
        for state, run, offset in found
    ]
