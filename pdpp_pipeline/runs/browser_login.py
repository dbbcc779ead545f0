"""Running a site's connector for something other than a sync: to sign in, or on kept pages."""

import dataclasses
import json
import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.browser import browser_bindings
from pdpp_pipeline.runs.process.control import give_answer, waiting_prompt
from pdpp_pipeline.runs.process.launch import prepare
from pdpp_pipeline.runs.process.subcommand import start_subcommand

_SECONDS_FOR_A_SYNC_TO_END = 120


def sign_in(connection: Connection, inform: Callable[[str], None]) -> None:
    """Returns once the site shows the connection's account. Nothing is collected or recorded.

    The connector watches the page. A line on our stdin tells it to look again.
    """
    home, name = connection.home, connection.name
    if "browser_automation" not in connection.manifest.requirements.bindings:
        raise UsageError(
            f"{name} reads exports, and needs no login. To collect from the site too, run"
            f" `pdpp set {name} live=true` first."
        )
    if (prompt := waiting_prompt(home, name)) and prompt["kind"] == "manual_action":
        inform(f"Ending the sync of {name} that waits for you. It keeps what it has read.")
        give_answer(home, name, prompt["request_id"], None, prompt.get("prompt_id"))
    settings = msgspec.structs.replace(connection.settings, show_browser=True)
    connection = dataclasses.replace(connection, settings=settings)
    with (
        locked(home, name, _SECONDS_FOR_A_SYNC_TO_END) if prompt else locked(home, name),
        browser_bindings(connection, prepare(connection)) as launch,
        start_subcommand(launch, "login") as connector,
    ):
        assert connector.stdin and connector.stdout
        scope = {"streams": [{"name": stream} for stream in connection.streams]}
        start = {"scope": scope, "bindings": launch.bindings, "connector_options": launch.options}
        _send(connector.stdin, json.dumps({"type": "START", **start}).encode())
        threading.Thread(target=_pass_on_enter, args=(connector.stdin,), daemon=True).start()
        try:
            for message in map(json.loads, connector.stdout):
                if message["type"] == "PROGRESS" and "count" not in message:
                    inform(message["message"])
                elif message["type"] == "DONE" and message["status"] == "succeeded":
                    return
                elif message["type"] == "DONE":
                    raise PdppError(message.get("error", {}).get("message", "It was cancelled."))
        except BaseException:
            connector.kill()
            raise
    raise PdppError(f"The connector of {name} ended before you were signed in. Try again.")


def _send(pipe: IO[str], line: bytes) -> None:
    with suppress(OSError, ValueError):  # The connector has ended.
        os.write(pipe.fileno(), line + b"\n")


def _pass_on_enter(pipe: IO[str]) -> None:
    # Unbuffered, since a thread that holds the lock of `sys.stdin` would block Python's exit.
    with suppress(OSError):
        while os.read(0, 4096):
            _send(pipe, b"")


def read_pages(connection: Connection, files: Sequence[Path]) -> list[Json]:
    """What the connector makes of each file, with no browser: `{file, kind, problem, read}`."""
    paths = [str(file.resolve()) for file in files]
    with start_subcommand(prepare(connection), "pages", *paths, stderr=subprocess.PIPE) as reader:
        outcomes, said = reader.communicate()
    if reader.returncode:
        cause = said.strip()[-2000:]
        raise PdppError(f"The connector of {connection.name} could not read the pages: {cause}")
    return [json.loads(line) for line in outcomes.split("\n") if line]
