"""Whether a Dagster run still has its worker. Celery goes on saying so of a dead machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from pdpp_pipeline.operations.cluster.leases import IS_LIVE, Lease, standings
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.schema import leases

_PREFIX = "run:"  # No connection can have such a name.


@contextmanager
def attending(cluster: Cluster, run_id: str) -> Iterator[None]:
    lease = Lease.take(cluster, _PREFIX + run_id)
    try:
        yield
    finally:
        if lease is not None:
            lease.remove()


def attendance(cluster: Cluster) -> dict[str, bool]:
    """Each run that a worker has taken and not finished, and whether that worker lives."""
    with cluster.transaction() as sql:
        found = standings(sql).items()
    return {n.removeprefix(_PREFIX): s.is_live for n, s in found if n.startswith(_PREFIX)}


def dismiss(cluster: Cluster, run_id: str) -> None:
    with cluster.transaction() as sql:
        sql.execute(leases.delete().where(leases.c.name == _PREFIX + run_id, ~IS_LIVE))
