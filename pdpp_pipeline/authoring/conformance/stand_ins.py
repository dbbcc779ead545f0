"""What plays the source in a test: a bundle's own stand-in, or a cassette with its login broken."""

import hashlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from pdpp_pipeline.authoring.conformance.bundle import BundleError, Json
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.cassettes import replay_server

# `refuses` turns down every login and session. `signs_out` seems to take a login, and then treats
# the connector as nobody.
LoginMode = Literal["accepts", "refuses", "signs_out"]
_START_SECONDS = 60


class _Greeting(msgspec.Struct):
    options: Json


@contextmanager
def stand_in(
    command: list[str], cwd: Path, environment: Mapping[str, str], mode: LoginMode = "accepts"
) -> Iterator[Json]:
    """Yield the options that lead the connector to it."""
    env = {**environment, "PDPP_STAND_IN": mode}
    with tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            message = f"Cannot start the stand-in {command[0]} ({error.strerror})."
            raise BundleError(f"{message} Correct `stand_in` in bundle.json.") from None
        with process:
            try:
                assert process.stdout
                is_ready = select.select([process.stdout], [], [], _START_SECONDS)[0]
                line = process.stdout.readline() if is_ready else b""
                try:
                    greeting = msgspec.json.decode(line, type=_Greeting)
                except ValueError:
                    stderr.seek(0)
                    raise BundleError(
                        'The stand-in did not print {"options": {...}} as its first line.'
                        f" Its stderr ends: {stderr.read()[-500:].decode(errors='replace')}"
                    ) from None
                yield greeting.options
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def cassette_server(cassette: Path) -> Iterator[str]:
    """Yield its base URL. A cassette that cannot be read is the bundle's fault."""
    with ExitStack() as stack:
        try:
            base_url = stack.enter_context(replay_server(cassette))
        except UsageError as error:
            raise BundleError(str(error)) from None
        yield base_url


def break_login(cassette: Path, identity_path: str, mode: LoginMode, copy: Path) -> None:
    """Only the question of who is signed in goes wrong. The data stays there for the taking."""
    heading, *entries = map(msgspec.json.decode, cassette.read_bytes().strip().splitlines()[:-1])
    wanted = heading.get("base_path", "") + identity_path
    asked = [entry for entry in entries if entry.get("get", "").partition("?")[0] == wanted]
    if not asked:
        raise BundleError(
            f"{cassette} has no request for {identity_path}."
            " Correct `verifier.identity_path` in bundle.json."
        )
    for entry in asked:
        target = entry["get"]
        entry.clear()
        entry |= {"get": target, "status": 401 if mode == "refuses" else 200, "body": "{}"}
    content = b"".join(msgspec.json.encode(line) + b"\n" for line in (heading, *entries))
    copy.write_bytes(content + msgspec.json.encode({"sha256": hashlib.sha256(content).hexdigest()}))
