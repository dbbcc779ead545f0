"""A small HTTP server on loopback that lives as long as one run."""

import hmac
import json
import secrets
import shutil
import socketserver
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from pdpp_pipeline.errors import explain

_BLOCK = 2**20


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
        super().__init__(("127.0.0.1", 0), _Dispatcher)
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


class _Dispatcher(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: LoopbackServer

    def do_GET(self) -> None:
        body = self._body()
        try:
            status, reply = 200, self._route(body)
        except HttpError as error:
            status, reply = error.status, {"error": {"message": error.message}}
        except OSError as error:
            status, reply = 500, {"error": {"message": explain(error)}}
        for _ in body:
            pass  # A client that is still sending would not see the reply.
        self._reply(status, reply)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Request lines hold record keys."""

    def _route(self, body: Iterator[bytes]) -> Any:
        given = self.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self.server.token}".encode()):
            raise HttpError(401, "the bearer token is missing or wrong")
        url = urlsplit(self.path)
        for (method, prefix), handler in self.server.routes.items():
            if method == self.command and f"{url.path}/".startswith(f"{prefix}/"):
                rest, query = url.path[len(prefix) + 1 :], dict(parse_qsl(url.query))
                return handler(Request(rest, query, self.headers.get("Content-Type"), body))
        raise HttpError(404, "there is no such route")

    def _reply(self, status: int, reply: Any) -> None:
        content = b"" if isinstance(reply, Path) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header(
            "Content-Type", "application/json" if content else "application/octet-stream"
        )
        self.send_header("Content-Length", str(len(content) or reply.stat().st_size))
        self.end_headers()
        self.wfile.write(content)
        if isinstance(reply, Path):
            with reply.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)

    def _body(self) -> Iterator[bytes]:
        try:
            if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
                yield from self._exactly(int(self.headers.get("Content-Length", 0)))
                return
            while size := int(self.rfile.readline(1024).split(b";")[0], 16):
                yield from self._exactly(size)
                self.rfile.readline(3)
            while self.rfile.readline(8192).strip():
                pass  # Trailers.
        except ValueError:
            self.close_connection = True
            raise HttpError(400, "the body is cut off or malformed") from None

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            block = self.rfile.read(min(size, _BLOCK)) if size > 0 else b""
            if not block:
                raise ValueError
            size -= len(block)
            yield block
