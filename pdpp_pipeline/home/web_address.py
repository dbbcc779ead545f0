"""Where the pages are, and the token that opens them."""

import hmac
import json
import os
import secrets
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.names import TRACE, table_name

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 3001
SIGNATURE = "summary"
PORT_VARIABLE = "PDPP_SANDBOX_PORT"
DAGSTER_PORT_VARIABLE = "PDPP_DAGSTER_PORT"
# A browser sends a cookie to every port of a host. The path keeps ours from Dagster and the rest.
ROOT = "/pdpp"
_SECONDS_TO_LISTEN = 60


def entry_url(home: Home, port: int) -> str:
    """With the token, so it is for the owner's terminal alone. It holds until the server stops."""
    return f"http://{LOOPBACK}:{port}{ROOT}/?token={token_of(home, port)}"


def ticket_of(token: str, nonce: str) -> str:
    """Stands in for the token once. Other users of a machine can see a browser's arguments."""
    digest = hmac.new(token.encode(), nonce.encode(errors="replace"), "sha256").hexdigest()
    return f"{nonce}.{digest}"


def open_in_browser(home: Home, port: int) -> None:
    """In the background, once the pages answer, if the owner is at a terminal with a display."""
    has_display = sys.platform == "darwin" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
    if has_display and sys.stdout.isatty():
        ticket = ticket_of(token_of(home, port), secrets.token_hex(8))
        threading.Thread(target=_open_when_listening, args=(port, ticket), daemon=True).start()


def _open_when_listening(port: int, ticket: str) -> None:
    import webbrowser

    deadline = time.monotonic() + _SECONDS_TO_LISTEN
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((LOOPBACK, port)):
            webbrowser.open(f"http://{LOOPBACK}:{port}{ROOT}/?token={ticket}")
            return
        time.sleep(0.2)


def dagster_url() -> str | None:
    """Known only in a process that `pdpp up` started."""
    port = os.environ.get(DAGSTER_PORT_VARIABLE)
    return f"http://{LOOPBACK}:{port}/" if port else None


def page_url(home: Home, connection: str, stream: str | None = None) -> str:
    """A link for Dagster. Without the token, it opens a summary that holds no record values."""
    return _signed_url(home, page_path(connection, stream))


def run_page_url(home: Home, run_id: str) -> str:
    return _signed_url(home, run_path(run_id))


def signature_of(home: Home, path: str) -> str:
    """Shows that a link came from this home's Dagster. It outlives the server, as events do."""
    return hmac.new(home.id.encode(), path.encode(errors="replace"), "sha256").hexdigest()[:24]


def remember_port(home: Home, port: int) -> None:
    """So that the links of runs that `pdpp up` did not start lead to its pages too."""
    write_file(_port_file(home), json.dumps({"version": 1, "port": port}).encode())


def _signed_url(home: Home, path: str) -> str:
    return f"http://{LOOPBACK}:{_port_of(home)}{path}?{SIGNATURE}={signature_of(home, path)}"


def _port_of(home: Home) -> int:
    try:
        return int(
            os.environ.get(PORT_VARIABLE) or json.loads(_port_file(home).read_bytes())["port"]
        )
    except (OSError, ValueError, KeyError, TypeError):
        return DEFAULT_PORT


def _port_file(home: Home) -> Path:
    return home.live / "sandbox.port.json"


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
