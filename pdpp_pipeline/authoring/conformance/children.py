"""The processes that the harness starts, each in a session of its own."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO


def start_group(
    command: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    stderr: IO[bytes],
    *,
    stdin: int = subprocess.PIPE,
    bufsize: int = -1,
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=environment,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=bufsize,
        start_new_session=True,
    )


def end_group(process: "subprocess.Popen[bytes]") -> None:
    """End it with its children, which may hold its pipes."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
