"""Starting a tap, with the files that it wants on its command line."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol.schemas import Json

_SECONDS_TO_DESCRIBE_ITSELF = 120


class Tap(msgspec.Struct, frozen=True):
    """`x_singer` in the manifest."""

    version: Literal[1]
    command: list[str]
    cwd: str
    catalog_flags: tuple[str, ...] = ("--catalog",)


class TapError(UsageError):
    def __init__(self, message: str, stderr: bytes = b"") -> None:
        super().__init__(message)
        self.stderr = stderr  # Apart, since it may quote secrets and records.


@dataclass(frozen=True)
class TapRunner:
    tap: Tap
    env: Mapping[str, str]

    def about(self) -> Json:
        """Empty for a tap that cannot describe itself. Those of the Meltano SDK can."""
        try:
            about = json.loads(self._say("--about", "--format", "json"))
        except ValueError:
            return {}
        return about if isinstance(about, dict) else {}

    def catalog_flags(self) -> tuple[str, ...]:
        """An older tap may accept both and read only --properties."""
        usage = self._say("--help")
        flags = [flag for flag in ("--catalog", "--properties") if flag.encode() in usage]
        return tuple(flags) or self.tap.catalog_flags

    def discover(self, config: Path, stderr: int | None = subprocess.PIPE) -> bytes:
        with self.start(["--config", str(config), "--discover"], stderr) as process:
            catalog, complaints = process.communicate()
        if process.returncode:
            raise TapError(f"The tap's --discover {ending(process.returncode)}.", complaints or b"")
        return catalog

    def start(self, arguments: list[str], stderr: int | None = None) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                [*self.tap.command, *arguments],
                cwd=self.tap.cwd,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except OSError as error:
            place = error.filename or self.tap.command[0]
            raise TapError(f"The tap could not be started: {error.strerror} ({place}).") from None

    def _say(self, *arguments: str) -> bytes:
        with self.start(list(arguments), subprocess.DEVNULL) as process:
            try:
                return process.communicate(timeout=_SECONDS_TO_DESCRIBE_ITSELF)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                return b""


def ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


@contextmanager
def private_folder() -> Iterator[Path]:
    """Outside the home, for the owner alone, and removed even when this process is killed."""
    in_memory = os.environ.get("XDG_RUNTIME_DIR", "")
    parent = in_memory if os.access(in_memory, os.W_OK) else None
    folder = tempfile.mkdtemp(prefix="pdpp-tap-", dir=parent)
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"', folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield Path(folder)


def json_file(folder: Path, name: str, document: Any) -> Path:
    path = folder / f"{name}.json"
    path.touch(0o600)
    path.write_text(json.dumps(document))
    return path
