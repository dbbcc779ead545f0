"""Stored spans through OpenTelemetry's own exporters. Only `export` imports this."""

from contextlib import suppress

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from pdpp_pipeline import __version__
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.text import counted, printable
from pdpp_pipeline.runs.spans import axiom
from pdpp_pipeline.runs.spans.model import FETCH, RUN_ID, SERVICE, Span

_RESOURCE = Resource({"service.name": SERVICE, "service.version": __version__})
_REASON_CHARS = 300
_SCOPE = InstrumentationScope("pdpp_pipeline", __version__)


def send(spans: list[Span], run_id: str, target: str) -> None:
    readable = [_readable(span, run_id) for span in spans]
    if target == "axiom":
        # Not by the OTLP exporter, which would add the headers that are meant for a collector.
        reply = axiom.ingest(encode_spans(readable).SerializeToString())
        _require_all_taken("Axiom", reply, len(spans))
        return
    replies = [b""]
    try:
        # The OTLP exporter takes any HTTP 200 for success, so a hook keeps the reply.
        session = requests.Session()
        session.hooks["response"].append(lambda response, **_: replies.append(response.content))
        exporter: SpanExporter = (
            OTLPSpanExporter(session=session) if target == "otlp" else ZipkinExporter()
        )
        outcome = exporter.export(readable)
        exporter.shutdown()
    except Exception as error:  # They raise whatever their HTTP client does.
        problem = f"could not be reached ({type(error).__name__})"
    else:
        if outcome is SpanExportResult.SUCCESS:
            _require_all_taken("The collector", replies[-1], len(spans))
            return
        problem = "did not take them"
    raise PdppError(f"The collector {problem}. Check OTEL_EXPORTER_{target.upper()}_ENDPOINT.")


def _require_all_taken(receiver: str, reply: bytes, sent: int) -> None:
    """OTLP reports rejected spans in the `partial_success` of a reply with HTTP 200."""
    response = ExportTraceServiceResponse()
    with suppress(DecodeError, json_format.ParseError, UnicodeDecodeError):
        if reply.startswith(b"{"):
            json_format.Parse(reply, response, ignore_unknown_fields=True)
        else:
            response.ParseFromString(reply)
    if rejected := response.partial_success.rejected_spans:
        why = printable(response.partial_success.error_message[:_REASON_CHARS]).rstrip(". ")
        raise PdppError(
            f"{receiver} rejected {rejected:,} of {counted(sent, 'span')}:"
            f" {why or 'it gave no reason'}. Look at its limits and its log."
        )


def _readable(span: Span, run_id: str) -> ReadableSpan:
    def context(span_id: str) -> SpanContext:
        sampled = TraceFlags(TraceFlags.SAMPLED)
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, sampled)

    return ReadableSpan(
        name=span.name,
        context=context(span.span_id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=_RESOURCE,
        attributes=span.attributes | {RUN_ID: run_id},
        events=[Event(event.name, event.attributes, event.time_ns) for event in span.events],
        kind=SpanKind.CLIENT if span.name == FETCH else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, span.message) if span.failed else Status(StatusCode.OK),
        # Whole microseconds, since exporters round them in different ways.
        start_time=span.start_ns // 1000 * 1000,
        end_time=span.end_ns // 1000 * 1000,
        instrumentation_scope=_SCOPE,
    )
