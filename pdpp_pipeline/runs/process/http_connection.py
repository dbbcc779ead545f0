"""One client's HTTP/1.1 connection. h11 does the framing, and bodies are streamed."""

import io
import json
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h11

_BLOCK = 2**20
# From the method, the target, the headers and the body: a status, and JSON or a file's Path.
Respond = Callable[[str, str, dict[bytes, bytes], Iterator[bytes]], tuple[int, Any]]


class HttpConnection:
    def __init__(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket, self._http = client, h11.Connection(h11.SERVER)

    def serve(self, respond: Respond) -> None:
        try:
            while isinstance(request := self._next_event(), h11.Request):
                method, target, body = (
                    request.method.decode(),
                    request.target.decode("latin-1"),
                    self._body(),
                )
                status, reply = respond(method, target, dict(request.headers), body)
                for _ in body:
                    pass  # A client that is still sending would not see the reply.
                self._reply(status, reply)
                if self._http.our_state is not h11.DONE:
                    break
                self._http.start_next_cycle()
        except h11.RemoteProtocolError:
            self._reply(400, {"error": {"message": "the request is cut off or malformed"}})

    def _body(self) -> Iterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := self._next_event(), h11.Data):
            yield bytes(event.data)

    def _reply(self, status: int, reply: Any) -> None:
        is_file = isinstance(reply, Path)
        with reply.open("rb") if is_file else io.BytesIO(json.dumps(reply).encode()) as content:
            headers = [
                ("Content-Type", "application/octet-stream" if is_file else "application/json"),
                ("Content-Length", str(content.seek(0, io.SEEK_END))),
            ]
            self._send(h11.Response(status_code=status, headers=headers))
            content.seek(0)
            while block := content.read(_BLOCK):
                self._send(h11.Data(data=block))
        self._send(h11.EndOfMessage())

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._socket.recv(_BLOCK))
        return event

    def _send(self, event: h11.Event) -> None:
        self._socket.sendall(self._http.send(event) or b"")
