"""Keeping Dagster's code server, daemon and webserver running, all on loopback."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pdpp_pipeline.dagster_home import prepare_dagster_home
from pdpp_pipeline.durable import write_file
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.runtime.interrupts import deferred_interrupts
from pdpp_pipeline.settings.connection import Connection, load_connections

LOOPBACK = "127.0.0.1"
_LOCATION = "pdpp"
_SECONDS_TO_STOP = 15
_SHORTEST_HEALTHY_LIFE = 60
_LOG_BYTES = 8 * 2**20


@dataclass
class _Service:
    name: str
    arguments: list[str]
    home: Home
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0.0

    @property
    def log(self) -> Path:
        return self.home.dagster / f"{self.name}.log"

    def start(self) -> None:
        env = os.environ | {
            "PDPP_HOME": str(self.home.root),
            "DAGSTER_HOME": str(self.home.dagster),
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *self.arguments],
                cwd=self.home.dagster,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started_at = time.monotonic()

    def keep_alive(self, say: Callable[[str], None]) -> None:
        if self.log.stat().st_size > _LOG_BYTES:
            self.log.write_bytes(self.log.read_bytes()[-_LOG_BYTES // 8 :])
        if self.process is not None and self.process.poll() is not None:
            if time.monotonic() - self.started_at < _SHORTEST_HEALTHY_LIFE:
                raise PdppError(
                    f"Dagster's {self.name} stopped soon after it began. See {self.log}."
                )
            say(f"Dagster's {self.name} stopped, and is started again. See {self.log}.")
            self.signal(signal.SIGKILL)
            self.start()

    def signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self.process is not None:
                os.killpg(self.process.pid, number)


def serve(home: Home, port: int, say: Callable[[str], None]) -> None:
    """Returns on Ctrl-C or SIGTERM, once all that it started has ended."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home.live / "up.lock", timeout=0))
        except Timeout:
            raise UsageError(
                f"`pdpp up` already runs for {home.root}. Stop that one first."
            ) from None
        claim_port(port, "--port")
        # A handler of ours is reset in each child. An inherited "ignore" would make Dagster deaf.
        stop = stack.enter_context(deferred_interrupts())
        services = _services(home, port)
        stack.callback(_stop_all, services)
        code_server, webserver, daemon = services
        code_server.start()
        webserver.start()
        loaded: list[object] | None = None
        while not stop.wait(0.25 if loaded is None else 2):
            for service in services:
                service.keep_alive(say)
            settings = _settings_stamp(home)
            if settings != loaded and _reload(port):
                if loaded is None:
                    daemon.start()  # Only now: two first uses at once would race to make tables.
                    say(f"The Dagster UI is at http://{LOOPBACK}:{port}. Ctrl-C stops it.")
                loaded = settings


def claim_port(port: int, option: str) -> int:
    """Check that a port is free. Port 0 finds one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            raise UsageError(
                f"Cannot use port {port}: {error.strerror}. Choose another with {option}."
            ) from None
        return int(probe.getsockname()[1])


def _services(home: Home, port: int) -> list[_Service]:
    """One code server for both, so that a reload shows new connections to the daemon too."""
    prepare_dagster_home(home)
    code_port = claim_port(0, "")
    workspace = home.dagster / "workspace.yaml"
    location = {"host": LOOPBACK, "port": code_port, "location_name": _LOCATION}
    write_file(workspace, json.dumps({"load_from": [{"grpc_server": location}]}).encode())
    code = [
        "code-server",
        "start",
        "-m",
        "pdpp_pipeline.assets.definitions",
        "--location-name",
        _LOCATION,
    ]
    return [
        _Service(
            "code-server", ["dagster", *code, "--host", LOOPBACK, "--port", str(code_port)], home
        ),
        _Service(
            "webserver",
            ["dagster_webserver", "-h", LOOPBACK, "-p", str(port), "-w", str(workspace)],
            home,
        ),
        _Service("daemon", ["dagster.daemon", "run", "-w", str(workspace)], home),
    ]


def _settings_stamp(home: Home) -> list[object]:
    """Changes when the definitions would."""
    try:
        connections = load_connections(home).values()
    except UsageError as error:
        return [str(error)]
    return [
        (c.name, c.settings, c.manifest.document, c.home.journal(c.name).exists())
        if isinstance(c, Connection)
        else str(c)
        for c in connections
    ]


def _reload(port: int) -> bool:
    query = f"""mutation {{ reloadRepositoryLocation(repositoryLocationName: "{_LOCATION}") {{
        ... on WorkspaceLocationEntry {{ locationOrLoadError {{ __typename }} }} }} }}"""
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=120)) as client:
            body = json.dumps({"query": query})
            client.request("POST", "/graphql", body, {"Content-Type": "application/json"})
            return b'"RepositoryLocation"' in client.getresponse().read()
    except (OSError, http.client.HTTPException):
        return False


def _stop_all(services: list[_Service]) -> None:
    for service in services:
        service.signal(signal.SIGTERM)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for service in services:
        with suppress(subprocess.TimeoutExpired):
            if service.process is not None:
                service.process.wait(max(deadline - time.monotonic(), 0))
        service.signal(signal.SIGKILL)
