"""Our tables in Postgres. The ledger's own stand beside them, in the same schema."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

CLUSTER_VERSION = 1
# Not "pdpp": a role of that name would find our table `runs` in place of Dagster's.
SCHEMA = "pdpp_shared"
metadata = sa.MetaData()


def _table(name: str, *keys: str, more: Sequence[sa.Column[Any]] = (), **columns: Any) -> sa.Table:
    """Its keys are text. `columns` are never null."""
    key = [sa.Column(column, sa.Text, primary_key=True) for column in keys]
    rest = [sa.Column(column, kind, nullable=False) for column, kind in columns.items()]
    return sa.Table(name, metadata, *key, *rest, *more)


identity = _table(
    "identity",
    version=sa.Integer,
    ledger_version=sa.Integer,
    cluster_id=sa.Text,
    home_id=sa.Text,  # The digests of forgotten keys depend on it.
    key_check=sa.LargeBinary,
)
# A connection's row is never deleted, so that its numbers never repeat.
leases = _table(
    "leases",
    "name",
    token=sa.BigInteger,  # One more for each holder.
    expires=sa.DateTime(timezone=True),
    revision=sa.BigInteger,  # One more for each landing or change.
    unfinished=sa.Boolean,  # Its last holder left something to do.
)
files = _table("files", "connection", "path", document=sa.Text)
settings = _table("settings", "name", toml=sa.Text)
manifests = _table(
    "manifests", "connection", source=sa.Text, sha256=sa.Text, content=sa.LargeBinary
)
secrets = _table("secrets", "connection", "name", sealed=sa.LargeBinary)
prompts = _table("prompts", "connection", token=sa.BigInteger, sealed=sa.LargeBinary)
# The status is as in HTTP, once the run has looked at the answer.
_OUTCOME: list[sa.Column[Any]] = [sa.Column("status", sa.Integer), sa.Column("refusal", sa.Text)]
answers = _table("answers", "id", connection=sa.Text, sealed=sa.LargeBinary, more=_OUTCOME)
_ARRIVAL = sa.Column("arrival", sa.BigInteger, sa.Identity())
deliveries = _table("deliveries", "connection", "id", sealed=sa.LargeBinary, more=[_ARRIVAL])
refusals = _table("refusals", "connection", number=sa.BigInteger)
