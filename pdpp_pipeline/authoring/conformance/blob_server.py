"""A blob endpoint on loopback that keeps its blobs in memory, for runs without a lake."""

import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class BlobServer(ThreadingHTTPServer):
    """Serves from its creation until `close`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.blobs: dict[str, bytes] = {}
        self.token = secrets.token_hex(16)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{self.server_port}"
        return {"PDPP_RS_URL": url, "PDPP_OWNER_TOKEN": self.token}

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: BlobServer

    def do_POST(self) -> None:
        content = self._body()
        if self._authorised():
            digest = hashlib.sha256(content).hexdigest()
            blob_id = f"blob_sha256_{digest}"
            self.server.blobs[blob_id] = content
            mime_types = parse_qs(urlsplit(self.path).query).get("mime_type")
            stored = {
                "blob_id": blob_id,
                "sha256": digest,
                "size_bytes": len(content),
                "mime_type": mime_types[0] if mime_types else "application/octet-stream",
            }
            self._reply(200, json.dumps(stored).encode())

    def do_GET(self) -> None:
        if self._authorised():
            content = self.server.blobs.get(unquote(self.path.rpartition("/")[2]))
            self._reply(404 if content is None else 200, content or b"")

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: they would mix with a command's own output."""

    def _authorised(self) -> bool:
        authorised = self.headers.get("Authorization") == f"Bearer {self.server.token}"
        if not authorised:
            self._reply(401, b"")
        return authorised

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
