"""A stand-in for an API on loopback, and a built-in connector run against it.

`python -m pdpp_pipeline.authoring.life.stand_in KEY REPLIES` is a connector's command. The server
lives as long as the run, so such a connection syncs at any time, with no network and no token.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pdpp_pipeline.home.settings.connection import BUILT_IN


@contextmanager
def serve_replies(path: Path) -> Iterator[str]:
    """Gives the `base_url`. `path` has each reply by its address, or by `ADDRESS?PART_OF_QUERY`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            address, _, query = unquote(self.path).partition("?")
            reply = next((r for a, _, q, r in replies if a == address and q in query), None)
            body = json.dumps({"message": "Not Found"} if reply is None else reply).encode()
            self.send_response(404 if reply is None else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Silent."""

    replies = [(*key.partition("?"), r) for key, r in json.loads(path.read_bytes()).items()]
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_connector(key: str, replies: Path) -> int:
    manifest = json.loads((BUILT_IN / key / "manifest.json").read_bytes())
    token = {next(iter(manifest["credentials_schema"]["properties"])): "invented-token"}
    command = [sys.executable if word == "{python}" else word for word in manifest["command"]]
    start = json.loads(sys.stdin.buffer.readline())
    with (
        serve_replies(replies) as base_url,
        subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | token) as connector,
    ):
        assert connector.stdin is not None
        start.setdefault("connector_options", {})["base_url"] = base_url
        connector.stdin.write(json.dumps(start).encode() + b"\n")
        connector.stdin.flush()
        return connector.wait()


if __name__ == "__main__":
    sys.exit(run_connector(sys.argv[1], Path(sys.argv[2])))
