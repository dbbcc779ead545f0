"""What a connection's lock means in a cluster: lease it, fetch it, work on it here, commit it."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from filelock import Timeout

from pdpp_pipeline.errors import BusyError, PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.operations.cluster.background import alongside
from pdpp_pipeline.operations.cluster.errors import ClusterError, LeaseLost
from pdpp_pipeline.operations.cluster.leases import Lease, LeaseStatus, lease_status
from pdpp_pipeline.operations.cluster.membership import Cluster, cluster_of
from pdpp_pipeline.operations.cluster.pulling import end_connector, pull
from pdpp_pipeline.operations.cluster.pushing import Pusher
from pdpp_pipeline.operations.cluster.working_copy import WorkingCopy
from pdpp_pipeline.store.traces.store import Trace

_SECONDS_BETWEEN_TRIES = 0.5
_SECONDS_BETWEEN_PIECES = 2.0


@dataclass
class Hold:
    copy: WorkingCopy
    lease: Lease
    pusher: Pusher
    failure: BaseException | None = None  # What an inner lock has raised to its caller.

    def commit(self) -> bool:
        """False when the work here is halfway through, or has been reported as not committed."""
        if isinstance(self.failure, ClusterError) or not self.pusher.push():
            return False
        try:
            self.pusher.clean_up()
        except LeaseLost:
            pass  # It falls to the next holder.
        except ClusterError as error:
            raise ClusterError(
                f"The work on {self.copy.name} is committed, but its storage is not in order yet."
                f" The next command sees to that. {error}"
            ) from None
        return True

    @contextmanager
    def recording(self, trace: Trace, stop_connector: threading.Event) -> Iterator[None]:
        """The trace goes up as it grows, so that another machine can land what there is."""
        self.copy.note(recording=trace.run_id)
        self.pusher.push_run(trace)  # Before the connector starts, since its login counts.

        def follow(ended: threading.Event) -> None:
            pause = _SECONDS_BETWEEN_PIECES
            while not (ended.wait(pause) or self.lease.is_lost):
                began = time.monotonic()
                with suppress(PdppError, OSError):  # What lasts is raised at the run's end.
                    self.pusher.push_growth(trace)
                pause = max(_SECONDS_BETWEEN_PIECES, 4 * (time.monotonic() - began))
            if self.lease.is_lost:
                stop_connector.set()

        with alongside(follow):
            yield


_holds: dict[WorkingCopy, Hold] = {}  # Each is guarded by its connection's local lock.


def hold_of(home: Home, name: str) -> Hold:
    return _holds[WorkingCopy(home, name)]


@contextmanager
def holding(home: Home, name: str, wait: float) -> Iterator[None]:
    """The caller holds the local lock. Each way out but an exception commits."""
    copy = WorkingCopy(home, name)
    if hold := _holds.get(copy):
        try:
            yield
            hold.commit()
        except BaseException as error:
            hold.failure = error
            raise
        return
    cluster, is_committed = cluster_of(home), False
    with ExitStack() as stack:
        hold = stack.enter_context(leased(cluster, copy, wait))
        with copy.refresh_lock():
            stack.enter_context(copy.holder_lock())
            _begin(cluster, hold)
        _holds[copy] = hold
        try:
            yield
            is_committed = hold.commit()
            if not (is_committed or hold.failure):
                raise ClusterError(
                    f"The work on {name} stopped halfway, so none of it was committed. Try again."
                )
        finally:
            del _holds[copy]
            if is_committed and not copy.is_recording(hold.pusher.committed.catalog):
                copy.note(revision=hold.pusher.committed.revision, recording=None)
            else:
                with suppress(PdppError, OSError):  # Or else the next command here undoes it.
                    pull(cluster, copy)


@contextmanager
def leased(cluster: Cluster, copy: WorkingCopy, wait: float) -> Iterator[Hold]:
    """With the local lock ours, a lease that this home took earlier is a dead process's."""
    deadline = time.monotonic() + wait
    while not (lease := Lease.take(cluster, copy.name, copy.state.token)):
        if time.monotonic() >= deadline:
            raise BusyError(
                f"Another machine is working on {copy.name}. Try again when it has finished, or"
                f" {cluster.settings.lease_seconds:.0f} seconds after it has died."
            )
        time.sleep(_SECONDS_BETWEEN_TRIES)
    pusher, unfinished = Pusher(cluster, copy, lease), True
    try:
        copy.note(token=lease.token)
        yield Hold(copy, lease, pusher)
    finally:
        with suppress(ClusterError):
            unfinished = not pusher.is_clean or copy.marker_path in pusher.committed.catalog
        lease.release(unfinished)


def is_leased(home: Home, name: str) -> bool:
    with cluster_of(home).transaction() as sql:
        return has_holder(WorkingCopy(home, name), lease_status(sql, name))


def has_holder(copy: WorkingCopy, status: LeaseStatus) -> bool:
    if not status.is_live or status.token != copy.state.token:
        return status.is_live
    try:
        with copy.refresh_lock(), copy.holder_lock():
            return False
    except Timeout:
        return True


def _begin(cluster: Cluster, hold: Hold) -> None:
    copy, pusher = hold.copy, hold.pusher
    if copy.is_recording(pusher.committed.catalog):
        end_connector(copy)
        trace = Trace(copy.home, copy.state.recording or "")
        if trace.path.exists() and trace.beside("run.json").exists():
            pusher.push_run(trace)
        copy.note(recording=None)
    pull(cluster, copy)
    copy.note(revision=None)
