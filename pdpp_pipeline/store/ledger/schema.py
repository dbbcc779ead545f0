"""The ledger's tables. Columns hold what is searched on; the rest of a row is one JSON document."""

import sqlalchemy as sa

LEDGER_VERSION = 1
metadata = sa.MetaData()


def _table(name: str, key: dict[str, type[sa.types.TypeEngine]], *more: sa.Column) -> sa.Table:  # type: ignore[type-arg]
    keys = [sa.Column(column, kind, primary_key=True) for column, kind in key.items()]
    connection = sa.Column("connection", sa.Text, primary_key=True)
    document = sa.Column("document", sa.Text, nullable=False)
    return sa.Table(name, metadata, connection, *keys, *more, document)


version = sa.Table("version", metadata, sa.Column("number", sa.Integer, nullable=False))
runs = _table(
    "runs",
    {"sequence": sa.Integer},
    sa.Column("started", sa.Float, nullable=False),
    sa.Column("trace_bytes", sa.BigInteger, nullable=False),
    sa.Column("archived", sa.Boolean, nullable=False),
)
sa.Index("runs_by_start", runs.c.connection, runs.c.started)
sa.Index("runs_by_size", runs.c.connection, runs.c.trace_bytes)
sa.Index("runs_to_archive", runs.c.connection, runs.c.archived)
cursors = _table("cursors", {"stream": sa.Text})
streams = _table("streams", {"stream": sa.Text})
gaps = _table("gaps", {"id": sa.Text}, sa.Column("is_open", sa.Boolean, nullable=False))
sa.Index("open_gaps", gaps.c.connection, gaps.c.is_open)
totals = _table("totals", {"stream": sa.Text, "id": sa.Text})
years = _table("years", {"year": sa.Integer})
# Single documents about a connection, by name.
facts = _table("facts", {"name": sa.Text})
# Results that can be computed again; an entry counts only while its fingerprint matches.
summaries = _table(
    "summaries",
    {"topic": sa.Text, "name": sa.Text},
    sa.Column("fingerprint", sa.Text, nullable=False),
)
