"""Our tables in Postgres. The ledger's own stand beside them, in the same schema."""

import sqlalchemy as sa

CLUSTER_VERSION = 1
# Not "pdpp": a role of that name would find our table `runs` in place of Dagster's.
SCHEMA = "pdpp_shared"
metadata = sa.MetaData()


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=True)


identity = sa.Table(
    "identity",
    metadata,
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("ledger_version", sa.Integer, nullable=False),
    sa.Column("cluster_id", sa.Text, nullable=False),
    sa.Column("home_id", sa.Text, nullable=False),  # The digests of forgotten keys depend on it.
    sa.Column("key_check", sa.LargeBinary, nullable=False),
)
# A connection's row is never deleted, so that its numbers never repeat.
leases = sa.Table(
    "leases",
    metadata,
    _key("name"),
    sa.Column("token", sa.BigInteger, nullable=False),  # One more for each holder.
    sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),  # One more for each landing or change.
    sa.Column("unfinished", sa.Boolean, nullable=False),  # Its last holder left something to do.
)
files = sa.Table(
    "files",
    metadata,
    _key("connection"),
    _key("path"),
    sa.Column("document", sa.Text, nullable=False),
)
settings = sa.Table("settings", metadata, _key("name"), sa.Column("toml", sa.Text, nullable=False))
manifests = sa.Table(
    "manifests",
    metadata,
    _key("connection"),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
secrets = sa.Table(
    "secrets",
    metadata,
    _key("connection"),
    _key("name"),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)
prompts = sa.Table(
    "prompts",
    metadata,
    _key("connection"),
    sa.Column("token", sa.BigInteger, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)
answers = sa.Table(
    "answers",
    metadata,
    _key("id"),
    sa.Column("connection", sa.Text, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("status", sa.Integer),  # As in HTTP, once the run has looked at it.
    sa.Column("refusal", sa.Text),
)
deliveries = sa.Table(
    "deliveries",
    metadata,
    _key("connection"),
    _key("id"),
    sa.Column("arrival", sa.BigInteger, sa.Identity(), nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)
refusals = sa.Table(
    "refusals", metadata, _key("connection"), sa.Column("number", sa.BigInteger, nullable=False)
)
