"""A connector's process and its pipes. Nothing here ever blocks on the connector."""

import fcntl
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal

import psutil

Pipe = Literal["stdout", "stderr"]
_READ_BYTES = 2**20
_SECONDS_TO_OBEY_SIGTERM = 3.0
_SECONDS_FOR_STRAGGLERS = 1.0


class Process:
    def __init__(self, command: list[str], cwd: Path, env: Mapping[str, str]) -> None:
        # Its own session: Ctrl-C reaches us first, and one signal ends all that it started.
        self._child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        stdin, stdout, stderr = self._child.stdin, self._child.stdout, self._child.stderr
        assert stdin and stdout and stderr
        self._stdin: IO[bytes] = stdin
        self._pipes = (stdin, stdout, stderr)
        self._selector = selectors.DefaultSelector()
        self._selector.register(stdout, selectors.EVENT_READ, "stdout")
        self._selector.register(stderr, selectors.EVENT_READ, "stderr")
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
            with suppress(AttributeError, OSError):  # Linux only.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _READ_BYTES)
        self._unsent = bytearray()
        self._kill_at: float | None = None
        self._exited_at: float | None = None
        self._drained_for_good = False

    @property
    def identity(self) -> tuple[int, float] | None:
        try:
            return self._child.pid, psutil.Process(self._child.pid).create_time()
        except psutil.Error:
            return None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    @property
    def finished(self) -> bool:
        """It has exited, and all that it wrote has been read."""
        return self.exit_code is not None and (
            not self._selector.get_map() or self._drained_for_good
        )

    def send(self, line: bytes) -> None:
        self._unsent += line
        self._write()

    def close_stdin(self) -> None:
        self._unsent.clear()
        self._stdin.close()

    def read(self, seconds: float) -> Iterator[tuple[Pipe, bytes]]:
        """What arrives within `seconds`. Call it in a loop until `finished`."""
        now = time.monotonic()
        if self._kill_at is not None and now >= self._kill_at:
            self._signal(signal.SIGKILL)
        if self._exited_at is None and self.exit_code is not None:
            self._exited_at = now
        # A grandchild may hold the pipes open for ever. One more read empties them of the rest.
        is_last = self._exited_at is not None and now - self._exited_at > _SECONDS_FOR_STRAGGLERS
        if is_last:
            self._signal(signal.SIGKILL)
        self._write()
        if not self._selector.get_map():
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
        for key, _ in (
            self._selector.select(0.002 if self._unsent else seconds)
            if self._selector.get_map()
            else ()
        ):
            if chunk := os.read(key.fd, _READ_BYTES):
                yield key.data, chunk
            else:
                self._selector.unregister(key.fileobj)
        self._drained_for_good = is_last

    def stop(self) -> None:
        """Ask it to end, and insist if it does not."""
        if self._kill_at is None:
            self._signal(signal.SIGTERM)
            self._kill_at = time.monotonic() + _SECONDS_TO_OBEY_SIGTERM

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._child.wait()
        self._selector.close()
        for pipe in self._pipes:
            pipe.close()

    def _write(self) -> None:
        if self._unsent and not self._stdin.closed:
            try:
                del self._unsent[: os.write(self._stdin.fileno(), self._unsent)]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                self.close_stdin()

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)


def end_orphan(identity: tuple[int, float]) -> None:
    """End a connector whose runtime died. Its start time guards against a reused id."""
    pid, started = identity
    with suppress(psutil.Error, ProcessLookupError, PermissionError):
        if psutil.Process(pid).create_time() == started:
            os.killpg(pid, signal.SIGKILL)
