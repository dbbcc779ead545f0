"""Keeping a cluster's worker running, and its working copy fresh."""

import socket
import uuid
from collections.abc import Callable
from contextlib import ExitStack

from pdpp_pipeline.home import Home
from pdpp_pipeline.operations.serving.service import (
    Service,
    alone_in,
    stop_all,
)
from pdpp_pipeline.runs.process.interrupts import deferred_interrupts


def work(home: Home, runs: int, say: Callable[[str], None]) -> None:
    """Returns on Ctrl-C or SIGTERM. Runs in progress are cancelled, and land what they have."""
    with ExitStack() as stack:
        stack.enter_context(alone_in(home, "cluster worker"))
        stop = stack.enter_context(deferred_interrupts())
        name = f"{uuid.uuid4().hex[:8]}@{socket.gethostname()}"
        command = ["celery", "--app", "pdpp_pipeline.assets.worker", "worker", "--hostname", name]
        command += ["--concurrency", str(runs), "--loglevel", "INFO"]
        command += ["--without-gossip", "--without-mingle"]
        worker = Service("worker", command, home, home.backend.service_environment())
        stack.callback(stop_all, [worker])
        worker.start()
        home.backend.keep_fresh(stop, say, recover=True)
        say(f"The worker takes runs, {runs} at a time. Its log is {worker.log}. Ctrl-C stops it.")
        while not stop.wait(1):
            worker.keep_alive(say)
