"""A site played on loopback, for tests and `pdpp verify`. A subclass says what each page holds."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # The path and the query.
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


@dataclass(frozen=True)
class Reply:
    body: str | bytes = ""  # HTML, unless `headers` say otherwise.
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, value: object, status: int = 200) -> Self:
        return cls(json.dumps(value), status, {"Content-Type": "application/json"})

    @classmethod
    def redirect(cls, target: str) -> Self:
        return cls("", 303, {"Location": target})

    @classmethod
    def file(cls, name: str, content: bytes, kind: str = "application/octet-stream") -> Self:
        disposition = f'attachment; filename="{name}"'
        return cls(content, 200, {"Content-Type": kind, "Content-Disposition": disposition})


@dataclass
class _Fault:
    pattern: str
    reply: Reply | Callable[[Request], Reply]
    after: int
    times: float


class StandIn(ThreadingHTTPServer):
    sign_in_path = "/login"

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mode = os.environ.get("PDPP_STAND_IN", "accepts")  # `pdpp verify` sets it.
        self.signed_in = self.mode == "accepts"
        self.requests: list[str] = []  # Each as "GET /path?query".
        self.faults: list[_Fault] = []
        self._lock = threading.Lock()

    def page(self, request: Request) -> Reply:
        """What the owner gets, when signed in."""
        raise NotImplementedError

    def sign_in_page(self, request: Request) -> Reply:
        raise NotImplementedError

    def signed_out(self, request: Request) -> Reply:
        """Sites both redirect to their form, and show it at the address that was asked for."""
        if request.path == self.sign_in_path or self.mode == "signs_out":
            return self.sign_in_page(request)
        return Reply.redirect(self.sign_in_path)

    def end_session(self, request: Request) -> Reply:
        """A reply for `fail`."""
        self.signed_in = False
        return self.signed_out(request)

    def fail(
        self,
        pattern: str,
        reply: Reply | Callable[[Request], Reply],
        *,
        after: int = 0,
        times: float = float("inf"),
    ) -> None:
        """Answer so to the requests that match, but for the first `after` of them."""
        self.faults.append(_Fault(pattern, reply, after, times))

    def answer(self, request: Request) -> Reply:
        line = f"{request.method} {request.target}"
        with self._lock:
            self.requests.append(line)
            for fault in (fault for fault in self.faults if re.search(fault.pattern, line)):
                fault.after -= 1
                if -fault.times <= fault.after < 0:
                    return fault.reply(request) if callable(fault.reply) else fault.reply
        return self.page(request) if self.signed_in else self.signed_out(request)

    @contextmanager
    def serving(self) -> Iterator[Self]:
        """In a thread, for a test."""
        with self:
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

    def main(self) -> None:
        """As the program that `bundle.json` names."""
        print(json.dumps({"options": {"base_url": self.url, "pace_seconds": 0}}), flush=True)
        with self, suppress(KeyboardInterrupt):
            self.serve_forever()


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, sent)
        reply = Reply(status=404) if self.path == "/favicon.ico" else self.server.answer(request)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        usual = {"Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store"}
        with suppress(ConnectionError):  # The page has moved on.
            self.send_response(reply.status)
            for name, value in (usual | {"Content-Length": str(len(body))} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """`StandIn.requests` is the log."""
