"""Feeds a cassette's HTTP exchanges back from loopback. `docs/kit-http.md` has the format."""

import hashlib
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec

from pdpp_pipeline.errors import UsageError

_VERSION = 1
_REPLAY_HEADER = "x-pdpp-replay"
_START_PATH = "/.pdpp-cassette/start"
_RECORD_AGAIN = "Record it again with `pdpp sync --record`."

_Request = tuple[str, tuple[tuple[str, str], ...]]


class _Heading(msgspec.Struct):
    cassette: int
    connector: str = ""
    base_path: str = ""


class _Entry(msgspec.Struct):
    start: dict[str, Any] | None = None
    get: str | None = None
    status: int = 502
    headers: list[tuple[str, str]] = []
    body: str = ""
    body_base64: bytes = b""
    fault: str | None = None


@contextmanager
def replay_server(path: Path, *, connector: str | None = None) -> Iterator[str]:
    """Yield the `base_url` of a server that answers from the cassette, and from nothing else.

    With `connector`, a cassette that another connector recorded is refused.
    """
    heading, entries = _read(path)
    if connector not in (None, heading.connector):
        raise UsageError(
            f"{path} was recorded by the connector {heading.connector}, not by {connector}. "
            "Replay it on a connection of that connector."
        )
    with _Server(entries) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server.origin + heading.base_path
        finally:
            server.shutdown()
            thread.join()


def _read(path: Path) -> tuple[_Heading, list[_Entry]]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"The cassette {path} cannot be read ({error.strerror}). Check the path."
        ) from None
    # Git or an editor may change the line ends, and no value holds a raw one.
    lines = content.removeprefix(b"\xef\xbb\xbf").strip().splitlines() or [b""]
    try:
        heading = msgspec.json.decode(lines[0], type=_Heading)
    except ValueError:
        raise UsageError(f"{path} is not a cassette, or was edited. {_RECORD_AGAIN}") from None
    if heading.cassette != _VERSION:
        raise UsageError(
            f"{path} is a cassette of version {heading.cassette}, and this pdpp reads version "
            f"{_VERSION}. Upgrade pdpp-pipeline, or record it again."
        )
    digest = hashlib.sha256(b"".join(line + b"\n" for line in lines[:-1])).hexdigest()
    if lines[-1] != msgspec.json.encode({"sha256": digest}):
        raise UsageError(
            f"The cassette {path} does not match its checksum: it was edited or cut off. "
            f"{_RECORD_AGAIN}"
        )
    try:
        return heading, [msgspec.json.decode(line, type=_Entry) for line in lines[1:-1]]
    except ValueError as error:
        raise UsageError(f"The cassette {path} is malformed ({error}). {_RECORD_AGAIN}") from None


def _request(target: str) -> _Request:
    path, _, query = target.partition("?")
    return unquote(path), tuple(sorted(parse_qsl(query, keep_blank_values=True)))


class _Server(ThreadingHTTPServer):
    def __init__(self, entries: list[_Entry]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self._replies: dict[_Request, deque[_Entry]] = defaultdict(deque)
        for entry in entries:
            if entry.get is not None:
                self._replies[_request(entry.get)].append(entry)
            elif entry.start is not None:
                body = msgspec.json.encode(entry.start).decode()
                start = _Entry(status=200, headers=[(_REPLAY_HEADER, "start")], body=body)
                self._replies[_request(_START_PATH)].append(start)

    def next_reply(self, target: str) -> _Entry | None:
        """A request's replies come in their recorded order, and the last one repeats."""
        with self._lock:
            if not (replies := self._replies.get(_request(target))):
                return None
            return replies.popleft() if len(replies) > 1 else replies[0]


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        entry = self.server.next_reply(self.path) if self.command == "GET" else None
        if entry is None:
            # A status that no client retries, and that no API uses for "nothing found".
            message = {"message": f"The cassette has no reply to {self.command} {self.path}."}
            self._reply(421, [(_REPLAY_HEADER, "unrecorded")], msgspec.json.encode(message))
        elif entry.fault:
            self._reply(entry.status, [(_REPLAY_HEADER, entry.fault)], b"")
        else:
            self._reply(entry.status, entry.headers, entry.body_base64 or entry.body.encode())

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: they would mix with a command's own output."""

    def _reply(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)  # With no Date of ours: connectors go by the recorded one.
        for name, value in headers:
            if name in ("link", "location"):
                value = value.replace("{origin}", self.server.origin)
            self.send_header(name, value.encode().decode("latin-1"))
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # The connector was stopped meanwhile.
            self.end_headers()
            self.wfile.write(body)
