"""Running a site's connector for something other than a sync: to sign in, or on kept pages."""

import dataclasses
import json
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.browser import browser_bindings
from pdpp_pipeline.runs.process.launch import prepare


def sign_in(connection: Connection, ask: Callable[[str], bool]) -> None:
    """Returns once the site shows the connection's account. Nothing is collected or recorded.

    `ask` shows the connector's prompt, and says whether the owner has acted on it.
    """
    name = connection.name
    if "browser_automation" not in connection.manifest.requirements.bindings:
        raise UsageError(
            f"{name} reads exports, and needs no login. To collect from the site too, add"
            f" `live = true` to its options in {connection.home.config}."
        )
    settings = msgspec.structs.replace(connection.settings, show_browser=True)
    connection = dataclasses.replace(connection, settings=settings)
    with (
        locked(connection.home, name),
        browser_bindings(connection, prepare(connection)) as launch,
        subprocess.Popen(
            [*launch.command, "login"],
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as connector,
    ):
        assert connector.stdin and connector.stdout

        def send(kind: str, **fields: object) -> None:
            print(json.dumps({"type": kind, **fields}), file=connector.stdin, flush=True)

        scope = {"streams": [{"name": stream} for stream in connection.streams]}
        send("START", scope=scope, bindings=launch.bindings, connector_options=launch.options)
        for message in map(json.loads, connector.stdout):
            if message["type"] == "INTERACTION":
                status = "success" if ask(message["message"]) else "cancelled"
                send("INTERACTION_RESPONSE", request_id=message["request_id"], status=status)
            elif message["type"] == "DONE" and message["status"] == "succeeded":
                connection.home.backend.commit(name)
                return
            elif message["type"] == "DONE":
                raise PdppError(message.get("error", {}).get("message", "It was cancelled."))
    raise PdppError(f"The connector of {name} ended before you were signed in. Try again.")


def read_pages(connection: Connection, files: Sequence[Path]) -> list[Json]:
    """What the connector makes of each file, with no browser: `{file, kind, problem, read}`."""
    launch = prepare(connection)
    done = subprocess.run(
        [*launch.command, "pages", *(str(file.resolve()) for file in files)],
        cwd=launch.cwd,
        env=launch.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        raise PdppError(f"The connector of {connection.name} could not read the pages: {said}")
    return [json.loads(line) for line in done.stdout.splitlines()]
