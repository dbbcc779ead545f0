"""What a cluster's workers need. One machine does not pay for loading it."""

from dagster._core.launcher import WorkerStatus
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import unpack_value

__all__ = ["ExecuteRunArgs", "WorkerStatus", "unpack_value"]
