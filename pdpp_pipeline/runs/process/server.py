"""A small HTTP server on loopback that lives as long as one run."""

import hmac
import json
import secrets
import socketserver
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from pdpp_pipeline.errors import explain


class HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message


@dataclass(frozen=True)
class Request:
    rest: str  # Of the path, after the route's prefix.
    query: dict[str, str]
    content_type: str | None
    body: Iterator[bytes]

    def json(self) -> Any:
        try:
            return json.loads(b"".join(self.body) or b"{}")
        except ValueError:
            raise HttpError(400, "the body is not JSON") from None


Handler = Callable[[Request], Any]  # Returns a JSON value, or the Path of a file to send.


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Every route needs the bearer token."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, routes: dict[tuple[str, str], Handler]) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.routes = routes
        self.token = f"pdpp_{secrets.token_hex(24)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is no news, and a traceback could quote its request."""

    def finish_request(self, request: Any, client_address: object) -> None:
        # Most runs get no request, and need not wait for h11 to load.
        from pdpp_pipeline.runs.process.http_connection import HttpConnection

        HttpConnection(request).serve(self._respond)

    def _respond(
        self, method: str, target: str, headers: dict[bytes, bytes], body: Iterator[bytes]
    ) -> tuple[int, Any]:
        url = urlsplit(target)
        content_type = headers.get(b"content-type", b"").decode("latin-1") or None
        try:
            given = headers.get(b"authorization", b"")
            if not hmac.compare_digest(given, f"Bearer {self.token}".encode()):
                raise HttpError(401, "the bearer token is missing or wrong")
            for (routed, prefix), handler in self.routes.items():
                if routed == method and f"{url.path}/".startswith(f"{prefix}/"):
                    rest, query = url.path[len(prefix) + 1 :], dict(parse_qsl(url.query))
                    return 200, handler(Request(rest, query, content_type, body))
            raise HttpError(404, "there is no such route")
        except HttpError as error:
            return error.status, {"error": {"message": error.message}}
        except OSError as error:
            return 500, {"error": {"message": explain(error)}}
