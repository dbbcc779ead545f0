"""Run a connector once, as a real process in a scratch home, and collect what it says."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .bundle import Bundle, BundleError, Json
from .children import end_group, start_group

UNREADABLE = "(not a JSON object)"
_INHERITED = ("PATH", "PYTHONPATH", "SYSTEMROOT")


@dataclass(frozen=True)
class Outcome:
    messages: list[Json]  # A line that is no JSON object has the type UNREADABLE.
    exit_code: int
    stderr: str
    timed_out: bool

    def of_type(self, kind: str) -> list[Json]:
        return [message for message in self.messages if message.get("type") == kind]

    @property
    def done(self) -> Json:
        """The closing DONE, or an empty dict."""
        last = self.messages[-1] if self.messages else {}
        return last if last.get("type") == "DONE" else {}

    @property
    def succeeded(self) -> bool:
        return self.done.get("status") == "succeeded" and self.exit_code == 0

    @property
    def cursors(self) -> Json:
        """What this run commits."""
        staged = self.of_type("STATE") if self.succeeded else []
        return {message.get("stream", ""): message.get("cursor") for message in staged}

    def ending_fault(self) -> str | None:
        """How the end of the run breaks the protocol, if it does."""
        if self.timed_out:
            return "it did not end in time"
        if self.of_type(UNREADABLE):
            return "it wrote a line that is not a JSON object"
        if not self.done or len(self.of_type("DONE")) > 1:
            return "it did not end with a single DONE"
        if self.done.get("records_emitted") != len(self.of_type("RECORD")):
            return "its DONE miscounts the records"
        if (self.done.get("status") == "succeeded") != (self.exit_code == 0):
            return f"its DONE does not agree with exit status {self.exit_code}"
        return None


def start_message(
    bundle: Bundle, options: Json, state: Json | None = None, scope: list[Json] | None = None
) -> Json:
    """START as the runtime sends it. The scope is every stream, unless one is given."""
    declared = bundle.manifest.get("options_schema", {}).get("properties", {})
    defaults = {name: spec["default"] for name, spec in declared.items() if "default" in spec}
    bindings = bundle.manifest.get("runtime_requirements", {}).get("bindings", {})
    return {
        "type": "START",
        "run_id": "trial",
        "collection_mode": "incremental" if state else "full_refresh",
        "scope": {"streams": scope or [{"name": s["name"]} for s in bundle.manifest["streams"]]},
        "state": state or None,
        "bindings": {name: {} for name in bindings},
        "connector_options": defaults | options,
    }


def scratch_environment(scratch: Path) -> dict[str, str]:
    """An environment in which nothing of the real user's can be found by default."""
    folders = {"HOME": "home", "PDPP_WORK_DIR": "work", "TMPDIR": "tmp"}
    for folder in folders.values():
        (scratch / folder).mkdir(parents=True, exist_ok=True)
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **{name: str(scratch / folder) for name, folder in folders.items()},
        "TZ": "UTC",
        "LANG": "C.UTF-8",
    }


def run_connector(
    bundle: Bundle,
    start: Json,
    environment: Mapping[str, str],
    *,
    answer: Json | None = None,
    timeout: float = 60,
) -> Outcome:
    """Each INTERACTION gets `answer`, or is cancelled when there is none."""
    with tempfile.TemporaryFile() as stderr:
        try:
            process = start_group(bundle.command, bundle.folder, environment, stderr)
        except OSError as error:
            raise BundleError(
                f"{bundle.name}: cannot start {bundle.command[0]} ({error.strerror}). "
                "Correct `command` in its manifest."
            ) from None
        expired = threading.Event()

        def stop() -> None:
            expired.set()
            end_group(process)

        watchdog = threading.Timer(timeout, stop)
        watchdog.start()
        try:
            messages = _converse(process, start, answer)
            process.wait()
        finally:
            watchdog.cancel()
            if process.poll() is None:
                stop()
        stderr.seek(0)
        errors = stderr.read().decode(errors="replace")
    return Outcome(messages, process.returncode, errors, expired.is_set())


def _converse(process: "subprocess.Popen[bytes]", start: Json, answer: Json | None) -> list[Json]:
    assert process.stdin and process.stdout
    messages = []
    _send(process.stdin, start)
    with process.stdout:
        for line in process.stdout:
            message = parse_line(line)
            messages.append(message)
            if message.get("type") == "INTERACTION":
                reply = {"type": "INTERACTION_RESPONSE", "request_id": message.get("request_id")}
                outcome = {"status": "success", "data": answer} if answer else {}
                _send(process.stdin, {**reply, "status": "cancelled", **outcome})
            elif message.get("type") == "DONE":
                _close(process.stdin)  # Some connectors stay until stdin closes.
    _close(process.stdin)
    return messages


def _send(stdin: IO[bytes], message: Json) -> None:
    with suppress(BrokenPipeError, ValueError):  # It has ended, and its output will show how.
        stdin.write(json.dumps(message).encode() + b"\n")
        stdin.flush()


def _close(stdin: IO[bytes]) -> None:
    with suppress(BrokenPipeError):
        stdin.close()


def parse_line(line: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(message := json.loads(line.decode()), dict):
            return message
    return {"type": UNREADABLE, "line": line.decode(errors="replace")}
