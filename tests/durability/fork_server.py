"""Imports everything once, then runs each command in a fork. launcher.py is its other half."""

import atexit
import ctypes
import gc
import importlib
import json
import os
import select
import signal
import socketserver
import sys
import threading
import time
from contextlib import suppress

import psutil

from tests.durability.commands import execute

_PRELOADED = [
    *("cli.sync", "cli.prune", "cli.forget", "cli.replay", "cli.sql", "cli.audit", "cli.progress"),
    *("assets.housekeeping", "operations.housekeeping.forget", "reading.views", "reading.output"),
]
_PRELOADED_LIBRARIES = [  # Those that are imported only in the middle of a command.
    *(f"dagster._core.storage.{part}" for part in ("runs", "event_log", "schedules")),
    *("dagster._core.storage.sqlite_storage", "dagster._core.run_coordinator", "pandera.pyarrow"),
]
_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_FOR_A_COMMAND, _SECONDS_FOR_ITS_CHILDREN = 600, 60


def _become(job):
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(job["output"], os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.update(job["env"])
    if job["env"]:
        ctypes.CDLL(None).faults_arm()
    status = execute(job["arguments"], job["dagster"])
    # An ordinary exit, but for tearing the modules down, which is slow.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


def _survivors():
    """Orphans fall to this process. Those that do not end by themselves are named, and ended."""
    _, alive = psutil.wait_procs(psutil.Process().children(True), _SECONDS_FOR_ITS_CHILDREN)
    names = []
    for process in alive:
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                names.append(" ".join(process.cmdline()))
                process.kill()
    return names


class _Job(socketserver.StreamRequestHandler):
    def handle(self):
        job, began = json.loads(self.rfile.readline()), time.monotonic()
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if not (pid := os.fork()):
            try:
                _become(job)
            finally:
                os._exit(70)
        patience = _SECONDS_FOR_A_COMMAND if job["kill_after"] is None else job["kill_after"]
        if not select.select([os.pidfd_open(pid)], [], [], patience)[0]:
            os.kill(pid, signal.SIGKILL)  # The parent alone, as the OOM killer does.
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        reply = {"status": status, "seconds": time.monotonic() - began, "survivors": _survivors()}
        self.wfile.write(json.dumps(reply).encode() + b"\n")


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


def main():
    for name in (*(f"pdpp_pipeline.{name}" for name in _PRELOADED), *_PRELOADED_LIBRARIES):
        importlib.import_module(name)
    gc.freeze()
    with _Server(sys.argv[1], _Job) as server:
        print("ready", flush=True)
        while sys.stdin not in select.select([sys.stdin, server], [], [])[0]:
            server.handle_request()
            server.collect_children()


if __name__ == "__main__":
    main()
