"""What a live run owes to the other machines of a cluster. On one machine, nothing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.process.prompts import PromptDesk
from pdpp_pipeline.store.traces.store import Trace


def commit_so_far(home: Home, name: str) -> None:
    if home.in_cluster:
        from pdpp_pipeline.operations.cluster.holding import hold_of

        hold_of(home, name).commit()


@contextmanager
def shared_while_running(trace: Trace, desk: PromptDesk, stop: threading.Event) -> Iterator[None]:
    """`stop` is set when the lease is lost."""
    if not trace.home.in_cluster:
        yield
        return
    from pdpp_pipeline.operations.cluster.holding import hold_of
    from pdpp_pipeline.operations.cluster.membership import cluster_of
    from pdpp_pipeline.operations.cluster.shared_prompts import relaying

    hold = hold_of(trace.home, trace.connection)
    with relaying(cluster_of(trace.home), hold.lease, desk), hold.recording(trace, stop):
        yield


def share_ended_run(trace: Trace) -> None:
    """From here on any machine can land it whole."""
    if trace.home.in_cluster:
        from pdpp_pipeline.operations.cluster.holding import hold_of

        hold_of(trace.home, trace.connection).pusher.push_run(trace)
