"""Where the sandbox page is, and the token that opens it."""

import json
import os
import secrets
from pathlib import Path

from filelock import FileLock

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.names import TRACE, table_name

LOOPBACK = "127.0.0.1"
PORT_VARIABLE = "PDPP_SANDBOX_PORT"
# A browser sends a cookie to every port of a host. The path keeps ours from Dagster and the rest.
ROOT = "/pdpp"


def entry_url(home: Home, port: int) -> str:
    """With the token, so it is for the owner's terminal alone. It holds until the server stops."""
    return f"http://{LOOPBACK}:{port}{ROOT}/?token={token_of(home, port)}"


def page_url(home: Home, connection: str, stream: str | None = None) -> str | None:
    """Without the token: it opens in a browser that has been to `entry_url`."""
    return url_of(page_path(connection, stream))


def run_url(run_id: str) -> str | None:
    return url_of(run_path(run_id))


def url_of(path: str) -> str | None:
    port = os.environ.get(PORT_VARIABLE, "")
    return f"http://{LOOPBACK}:{port}{path}" if port.isdecimal() else None


def page_path(connection: str, stream: str | None = None) -> str:
    below = "" if stream in (None, TRACE) else f"/streams/{table_name(stream or '')}"
    return f"{ROOT}/connections/{connection}{below}"


def run_path(run_id: str) -> str:
    return f"{ROOT}/runs/{run_id}"


def token_of(home: Home, port: int) -> str:
    """Made by whichever asks first: the server, or the command that started it."""
    path = _token_file(home, port)
    with FileLock(home.live / "sandbox.lock"):
        try:
            return str(json.loads(path.read_bytes())["token"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            token = secrets.token_urlsafe(32)
            write_file(path, json.dumps({"version": 1, "token": token}).encode())
            return token


def revoke_token(home: Home, port: int) -> None:
    _token_file(home, port).unlink(missing_ok=True)


def _token_file(home: Home, port: int) -> Path:
    return home.live / f"sandbox-{port}.token.json"
