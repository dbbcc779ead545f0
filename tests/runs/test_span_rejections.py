"""A receiver that answers HTTP 200 and still rejects spans."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.runs.spans.export import export
from pdpp_pipeline.runs.spans.model import Span

SPANS = [Span(trace_id="a" * 32, span_id="b" * 16, name="run", start_ns=1000, end_ns=2000)]


def partial_success(count):
    answer = {"rejected_spans": count, "error_message": "Too old."}
    return ExportTraceServiceResponse(partial_success=answer).SerializeToString()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.reply)))
        self.end_headers()
        self.wfile.write(self.server.reply)


@pytest.mark.parametrize("target", ["otlp", "axiom"])
def test_rejected_spans_are_not_reported_as_sent(target, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for variable in ("OTEL_EXPORTER_OTLP_ENDPOINT", "AXIOM_URL"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AXIOM_TOKEN", "token")
        monkeypatch.setenv("AXIOM_DATASET", "spans")
        as_json = b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "Too old."}}'
        for server.reply in (partial_success(1), as_json):
            with pytest.raises(PdppError, match=r"rejected 1 of 1 span: Too old\. "):
                export(SPANS, "c-1", target)
        for server.reply in (b"", b"{}", b"OK", partial_success(0)):  # The last is only a warning.
            export(SPANS, "c-1", target)
        server.shutdown()
