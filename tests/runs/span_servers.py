"""A real Jaeger on loopback, and a mock of Axiom written from its API reference."""

import json
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import eventually, program

AXIOM_TOKEN, AXIOM_DATASET = "xaat-for-tests", "pdpp-spans"
_JAEGER_LISTENERS = (
    *("admin.http.host-port", "http-server.host-port", "collector.zipkin.host-port"),
    *("collector.grpc-server.host-port", "collector.http-server.host-port"),
    *("query.grpc-server.host-port", "query.http-server.host-port"),
    *(
        f"processor.{p}.server-host-port"
        for p in ("jaeger-binary", "jaeger-compact", "zipkin-compact")
    ),
)
_APL = re.compile(
    r"""\["([\w-]+)"\] \| where \['attributes\.custom'\]\['([\w.]+)'\] """
    r'== "([\w-]+)" \| limit (\d+)'
)
_CONVENTIONS = ("http.", "url.", "process.", "code.", "error.type")


@contextmanager
def jaeger(folder):
    """Yields the URLs of its Zipkin collector and of its query service."""
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _JAEGER_LISTENERS
        ]
        at = {
            n: f"127.0.0.1:{s.getsockname()[1]}"
            for n, s in zip(_JAEGER_LISTENERS, sockets, strict=True)
        }
    at["reporter.grpc.host-port"] = at["collector.grpc-server.host-port"]
    command = [program("jaeger-all-in-one"), *(f"--{name}={place}" for name, place in at.items())]
    log = folder / "jaeger.log"
    with log.open("wb") as file:
        # Or it would send spans about itself to the default port.
        server = subprocess.Popen(
            command, env={"JAEGER_DISABLED": "true"}, stdout=file, stderr=file
        )

    def is_ready():
        assert server.poll() is None, log.read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://{at['admin.http.host-port']}", trust_env=False).is_success

    try:
        eventually(is_ready)
        yield (
            f"http://{at['collector.zipkin.host-port']}/api/v2/spans",
            f"http://{at['query.http-server.host-port']}",
        )
    finally:
        server.kill()
        server.wait()


@contextmanager
def axiom():
    """Yields its URL. Its /v1/traces is plain OTLP, so it stands in for any collector too."""
    with HTTPServer(("127.0.0.1", 0), _Axiom) as server:
        server.rows = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Axiom(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {AXIOM_TOKEN}":
            status, reply = 403, {"code": 403, "message": "forbidden"}
        elif self.path == "/v1/traces" and self.headers["X-Axiom-Dataset"] == AXIOM_DATASET:
            self.server.rows += _rows(ExportTraceServiceRequest.FromString(body))
            status, reply = 200, None
        elif self.path == "/v1/datasets/_apl?format=tabular":
            status, reply = self._query(json.loads(body))
        else:
            status, reply = 404, {"code": 404, "message": "not found"}
        content = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

    def _query(self, request):
        dataset, key, value, limit = _APL.fullmatch(request["apl"]).groups()
        if dataset != AXIOM_DATASET:
            return 404, {"code": 404, "message": "dataset not found"}
        since, until = (datetime.fromisoformat(request[name]) for name in ("startTime", "endTime"))
        rows = [
            row
            for row in reversed(self.server.rows)
            if row["attributes.custom"].get(key) == value
            and since <= datetime.fromisoformat(row["_time"]) < until
        ][: int(limit)]
        names = sorted({name for row in rows for name in row})
        table = {
            "name": "0",
            "sources": [{"name": dataset}],
            "fields": [{"name": name, "type": "unknown"} for name in names],
            "columns": [[row.get(name) for row in rows] for name in names],
        }
        status = {"isPartial": False, "rowsMatched": len(rows)}
        return 200, {"format": "tabular", "status": status, "tables": [table]}


def _rows(request):
    for span in (s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans):
        attributes = _values(span.attributes)
        standard = [name for name in attributes if name.startswith(_CONVENTIONS)]
        seconds, nanoseconds = divmod(span.start_time_unix_nano, 10**9)
        yield {
            "_time": f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z",
            "trace_id": span.trace_id.hex(),
            "span_id": span.span_id.hex(),
            "parent_span_id": span.parent_span_id.hex() or None,
            "name": span.name,
            "duration": f"{(span.end_time_unix_nano - span.start_time_unix_nano) / 1e6:f}ms",
            "error": span.status.code == 2 or None,
            "status.code": [None, "OK", "ERROR"][span.status.code],
            "status.message": span.status.message or None,
            **{f"attributes.{name}": attributes.pop(name) for name in standard},
            "attributes.custom": attributes,
            "events": [
                {"name": e.name, "timestamp": e.time_unix_nano, "attributes": _values(e.attributes)}
                for e in span.events
            ],
        }


def _values(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}
