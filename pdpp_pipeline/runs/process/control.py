"""Reaching a run in progress from another process: loopback HTTP, with a token of its own."""

import http.client
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.runs.process.server import Handler, LoopbackServer

_TIMEOUT_SECONDS = 30


class NotRunning(UsageError):
    """No run of the connection is in progress."""


class Refused(UsageError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def serving(home: Home, connection: str, routes: dict[tuple[str, str], Handler]) -> Iterator[None]:
    with LoopbackServer(routes) as server:
        address = {"version": 1, "port": server.server_address[1], "token": server.token}
        write_file(_address_file(home, connection), json.dumps(address).encode())
        try:
            yield
        finally:
            _address_file(home, connection).unlink(missing_ok=True)


def call(home: Home, connection: str, method: str, path: str, body: Any = None) -> Any:
    not_running = NotRunning(f"No run of {connection} is in progress.")
    if not _is_serving(home, connection):
        raise not_running
    try:
        address = json.loads(_address_file(home, connection).read_bytes())
        client = http.client.HTTPConnection("127.0.0.1", address["port"], _TIMEOUT_SECONDS)
        with closing(client):
            headers = {"Authorization": f"Bearer {address['token']}"}
            client.request(method, path, None if body is None else json.dumps(body), headers)
            response = client.getresponse()
            reply = json.load(response)
    except (OSError, ValueError, http.client.HTTPException):
        raise not_running from None
    if response.status != 200:
        raise Refused(f"{connection}: {reply['error']['message']}.", response.status)
    return reply


def waiting_prompt(home: Home, connection: str) -> dict[str, Any] | None:
    try:
        prompt: dict[str, Any] | None = call(home, connection, "GET", "/v1/prompt")
    except NotRunning:
        return home.backend.remote_question(connection)
    return prompt


def waiting_assistance(home: Home, connection: str) -> str | None:
    """What a run on this machine has asked the owner to do elsewhere, such as on a phone."""
    try:
        text: str | None = call(home, connection, "GET", "/v1/assistance")
    except (NotRunning, Refused):
        return None
    return text


def give_answer(
    home: Home,
    connection: str,
    request_id: str,
    data: dict[str, Any] | None,
    prompt_id: str | None = None,
) -> None:
    """No `data` declines. With a `prompt_id`, no later prompt can take the answer."""
    answer = {"request_id": request_id, "prompt_id": prompt_id, "data": data}
    is_here = _is_serving(home, connection)
    outcome = None if is_here else home.backend.answer_remotely(connection, answer)
    if outcome is None:
        call(home, connection, "POST", "/v1/answer", answer)
    elif outcome[1] is not None:
        raise Refused(f"{connection}: {outcome[1]}.", outcome[0])


def running_connections(home: Home) -> list[str]:
    names = sorted(path.name.partition(".")[0] for path in home.live.glob("*.address.json"))
    return [name for name in names if _is_serving(home, name)]


def _is_serving(home: Home, connection: str) -> bool:
    # A file that a crash left names a port that may be anyone's by now.
    return _address_file(home, connection).exists() and is_locked(home, connection)


def _address_file(home: Home, connection: str) -> Path:
    return home.live / f"{connection}.address.json"
