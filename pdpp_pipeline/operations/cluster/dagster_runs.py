"""Whether a Dagster run still has its worker. Celery goes on saying so of a dead machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pdpp_pipeline.home import Home
from pdpp_pipeline.operations.cluster.leases import IS_LIVE, Lease, lease_statuses
from pdpp_pipeline.operations.cluster.membership import Cluster, cluster_of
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


@dataclass(frozen=True)
class ClusterWorkers:
    home: Home

    def liveness(self) -> dict[str, bool]:
        with cluster_of(self.home).transaction() as sql:
            found = lease_statuses(sql).items()
        return {n.removeprefix(_PREFIX): s.is_live for n, s in found if n.startswith(_PREFIX)}

    def dismiss(self, run_id: str) -> None:
        with cluster_of(self.home).transaction() as sql:
            sql.execute(leases.delete().where(leases.c.name == _PREFIX + run_id, ~IS_LIVE))
