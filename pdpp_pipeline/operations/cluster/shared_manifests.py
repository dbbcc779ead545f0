"""One manifest a connection, on every machine. Two would have its tables rebuilt by turns."""

import hashlib
from contextlib import suppress

import sqlalchemy as sa

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.settings.connection import absolute, manifest_source
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.record import Record
from pdpp_pipeline.operations.cluster.schema import manifests


def exchange_manifests(cluster: Cluster) -> None:
    """A machine offers its own file when the cluster has none, or when the file has changed."""
    home, record = cluster.home, Record(cluster.home.seen / "manifests.json")
    seen, own = record.read(), _own_manifests(home)
    digests = {name: _digest(content) for name, (_, content) in own.items()}
    with cluster.transaction() as sql:
        query = sa.select(manifests.c.connection, manifests.c.source)
        sources = {row.connection: row.source for row in sql.execute(query)}
        offers = [
            {"connection": name, "source": source, "sha256": digests[name], "content": content}
            for name, (source, content) in own.items()
            if sources.get(name) != source or seen.get(name, digests[name]) != digests[name]
        ]
        put(sql, manifests, offers)
        held = {p.stem: _digest(p.read_bytes()) for p in home.shared_manifests.glob("*.json")}
        pairs = sa.tuple_(manifests.c.connection, manifests.c.sha256)
        fresh = sql.execute(sa.select(manifests).where(pairs.not_in(list(held.items())))).all()
    for row in fresh:
        write_file(home.shared_manifests / f"{row.connection}.json", row.content)
    for name in held.keys() - sources.keys() - own.keys():
        (home.shared_manifests / f"{name}.json").unlink()
    record.write(digests)


def _own_manifests(home: Home) -> dict[str, tuple[str, bytes]]:
    found = {}
    for name, settings in read_config(home).connections.items():
        if isinstance(settings, ConnectionSettings) and (source := manifest_source(settings)):
            with suppress(OSError):  # A machine that only reads need not have it.
                found[name] = source, absolute(source, home.root).read_bytes()
    return found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
