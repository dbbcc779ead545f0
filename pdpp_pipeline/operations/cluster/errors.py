"""What can go wrong between machines."""

from pdpp_pipeline.errors import PdppError


class ClusterError(PdppError):
    """A server failed, or refused."""


class DamagedObject(ClusterError):
    """It is not in the bucket as the catalog lists it. A later commit may have replaced it."""


class LeaseLost(ClusterError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"This machine's lease on {name} ran out, so its work was not committed. It was"
            " stalled, or cut off from Postgres. Try again; if it recurs, raise lease_seconds."
        )
