"""Bringing a whole home up to date before a command reads it."""

import sys
from contextlib import suppress

from filelock import Timeout

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import CONNECTION_NAME
from pdpp_pipeline.operations.cluster.errors import DamagedObject
from pdpp_pipeline.operations.cluster.holding import has_holder
from pdpp_pipeline.operations.cluster.leases import lease_statuses
from pdpp_pipeline.operations.cluster.membership import cluster_of
from pdpp_pipeline.operations.cluster.pulling import pull
from pdpp_pipeline.operations.cluster.shared_settings import exchange_settings
from pdpp_pipeline.operations.cluster.working_copy import WorkingCopy


def refresh(home: Home) -> list[str]:
    """Returns the connections whose last holder left work unfinished."""
    cluster = cluster_of(home)
    home.backend.prepare_dagster()
    exchange_settings(cluster)
    with cluster.transaction() as sql:
        found = lease_statuses(sql)
    has_ledger, abandoned = home.ledger.exists(), []
    for name in sorted(filter(CONNECTION_NAME.fullmatch, found)):
        copy, status = WorkingCopy(home, name), found[name]
        if copy.state.revision != status.revision or not has_ledger:
            try:
                # A holder on this machine has fetched it already.
                with suppress(Timeout), copy.refresh_lock(), copy.holder_lock():
                    if copy.state.revision != status.revision or not has_ledger:
                        pull(cluster, copy)
            except DamagedObject as error:  # One connection's damage hides no other.
                print(f"This machine's copy of {name} is out of date: {error}", file=sys.stderr)
        if status.unfinished and not has_holder(copy, status):
            abandoned.append(name)
    return abandoned
