"""What plays the source in a test: a bundle's own stand-in, or a cassette with its login broken."""

import hashlib
import select
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from .bundle import BundleError, Json
from .children import end_group, start_group

# `refuses` turns down every login and session. `signs_out` seems to take a login, and then treats
# the connector as nobody.
Mood = Literal["accepts", "refuses", "signs_out"]
_START_SECONDS = 60


class _Greeting(msgspec.Struct):
    options: Json


@contextmanager
def stand_in(
    command: list[str], cwd: Path, environment: Mapping[str, str], mood: Mood = "accepts"
) -> Iterator[Json]:
    """Yield the options that lead the connector to it."""
    env = {**environment, "PDPP_STAND_IN": mood}
    with tempfile.TemporaryFile() as stderr:
        try:
            process = start_group(command, cwd, env, stderr, stdin=subprocess.DEVNULL)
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
                end_group(process)


def break_login(cassette: Path, identity_path: str, mood: Mood, copy: Path) -> None:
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
        entry |= {"get": target, "status": 401 if mood == "refuses" else 200, "body": "{}"}
    content = b"".join(msgspec.json.encode(line) + b"\n" for line in (heading, *entries))
    copy.write_bytes(content + msgspec.json.encode({"sha256": hashlib.sha256(content).hexdigest()}))
