"""One of the processes that `pdpp up` keeps running."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file

# By its entry point, since the folder of scripts need not be on the PATH.
_RUN_SCRIPT = (
    "import sys, importlib.metadata as m; del sys.argv[0];"
    " sys.exit(m.entry_points(group='console_scripts')[sys.argv[0]].load()())"
)
_SECONDS_TO_STOP = 15
_SHORTEST_HEALTHY_LIFE = 60
_LOG_BYTES = 8 * 2**20


@dataclass
class Service:
    name: str
    arguments: list[str]  # A console script's name, or -m, and what follows it.
    home: Home
    env: dict[str, str]
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0.0

    @property
    def log(self) -> Path:
        return self.home.dagster / f"{self.name}.log"

    def start(self) -> None:
        env = {
            **os.environ,
            **self.env,
            "PDPP_HOME": str(self.home.root),
            "DAGSTER_HOME": str(self.home.dagster),
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }
        script = [] if self.arguments[0] == "-m" else ["-c", _RUN_SCRIPT]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", *script, *self.arguments],
                cwd=self.home.dagster,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started_at = time.monotonic()
        with suppress(psutil.Error):
            identity = self.process.pid, psutil.Process(self.process.pid).create_time()
            document = {"version": 1, "process": identity, "home": str(self.home.root)}
            write_file(_process_file(self.home, self.name), json.dumps(document).encode())

    def keep_alive(self, say: Callable[[str], None]) -> None:
        if self.process is None:
            return
        if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
            self.log.write_bytes(self.log.read_bytes()[-_LOG_BYTES // 8 :])
        if self.process.poll() is not None:
            if time.monotonic() - self.started_at < _SHORTEST_HEALTHY_LIFE:
                raise PdppError(f"The {self.name} stopped soon after it began. See {self.log}.")
            say(f"The {self.name} stopped, and is started again. See {self.log}.")
            self.signal(signal.SIGKILL)
            self.start()

    def signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self.process is not None:
                os.killpg(self.process.pid, number)


def end_leftover(home: Home, name: str) -> None:
    """Ends a service that outlived a killed `pdpp up`, unless it serves this home's original."""
    with suppress(OSError, ValueError, KeyError, TypeError, psutil.Error):
        document = json.loads(_process_file(home, name).read_bytes())
        pid, started = document["process"]
        process = psutil.Process(pid)
        if document["home"] == str(home.root) and process.create_time() == started:
            family = [process, *process.children(recursive=True)]
            os.killpg(pid, signal.SIGKILL)
            psutil.wait_procs(family, timeout=3)  # Until then they hold their ports and locks.


def _process_file(home: Home, name: str) -> Path:
    return home.live / f"{name}.process.json"


@contextmanager
def alone_in(home: Home, command: str) -> Iterator[None]:
    lock = FileLock(home.live / f"{command.replace(' ', '-')}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(
            f"`pdpp {command}` already runs for {home.root}. Stop that first."
        ) from None
    try:
        yield
    finally:
        lock.release()


def stop_all(services: list[Service]) -> None:
    for service in services:
        service.signal(signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for service in services:
        with suppress(subprocess.TimeoutExpired):
            if service.process is not None:
                service.process.wait(max(deadline - time.monotonic(), 0))
        service.signal(signal.SIGKILL)
