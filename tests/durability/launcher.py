"""Starting a command as a process of its own, to be killed or to meet a fault."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT


@dataclass(frozen=True)
class Fault:
    """faults.c explains the fields."""

    under: Path
    spared: Path | None = None
    kind: str = "error"
    at: int = 0


@dataclass(frozen=True)
class Outcome:
    status: int  # Negative for a signal.
    output: str
    seconds: float
    survivors: list[str]
    calls: list[str]  # With a fault: each call that changed a file, in order.


class Launcher:
    def __init__(self, folder):
        self._folder = folder

    def run(self, arguments, dagster=True, fault=None, kill_after=None):
        """Several threads may call it at once."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            output, log, counter = (Path(scratch, name) for name in ("output", "log", "counter"))
            output.touch()
            log.touch()
            counter.write_bytes(bytes(8))
            env = fault and {
                "FAULT_UNDER": str(fault.under),
                "FAULT_EXCEPT": str(fault.spared or ""),
                "FAULT_KIND": fault.kind,
                "FAULT_AT": str(fault.at),
                "FAULT_LOG": str(log),
                "FAULT_COUNTER": str(counter),
            }
            job = {"arguments": arguments, "dagster": dagster, "kill_after": kill_after}
            reply = self._ask(job | {"output": str(output), "env": env or {}})
            numbered = (line.split(" ", 1) for line in log.read_text().splitlines())
            calls = [call for _, call in sorted(numbered, key=lambda pair: int(pair[0]))]
            return Outcome(output=output.read_text(errors="replace"), calls=calls, **reply)

    def _ask(self, job):
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(str(self._folder / "socket"))
            server.sendall(json.dumps(job).encode() + b"\n")
            with server.makefile() as reply:
                return json.loads(reply.readline())


@contextmanager
def launching(compiler=None):
    """Faults need a compiler. Kills do not."""
    with tempfile.TemporaryDirectory(prefix="pdpp-") as name:  # A socket's path must be short.
        folder = Path(name)
        env = scratch_environment(folder) | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
        if compiler:
            env["LD_PRELOAD"] = str(folder / "faults.so")
            source = Path(__file__).with_name("faults.c")
            options = ["-shared", "-fPIC", "-O1", "-Wall", "-o", env["LD_PRELOAD"]]
            subprocess.run([compiler, *options, source, "-ldl"], check=True)
        command = [sys.executable, "-m", "tests.durability.fork_server", folder / "socket"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=ROOT, env=env, **pipes) as server:
            assert server.stdout.readline() == b"ready\n"
            yield Launcher(folder)


def scratch_environment(user):
    """No command may see this machine's own files, keyring or settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PDPP_", "XDG_", "DAGSTER_"))}
    return kept | {
        "HOME": str(user),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
