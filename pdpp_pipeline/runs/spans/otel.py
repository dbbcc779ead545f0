"""Stored spans through OpenTelemetry's own exporters. Only `export` imports this."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from pdpp_pipeline import __version__
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.runs.spans import axiom
from pdpp_pipeline.runs.spans.model import FETCH, RUN_ID, SERVICE, Span

_RESOURCE = Resource({"service.name": SERVICE, "service.version": __version__})
_SCOPE = InstrumentationScope("pdpp_pipeline", __version__)


def send(spans: list[Span], run_id: str, target: str) -> None:
    readable = [_readable(span, run_id) for span in spans]
    if target == "axiom":
        # Not by the OTLP exporter, which would add the headers that are meant for a collector.
        axiom.ingest(encode_spans(readable).SerializeToString())
        return
    try:
        exporter: SpanExporter = OTLPSpanExporter() if target == "otlp" else ZipkinExporter()
        outcome = exporter.export(readable)
        exporter.shutdown()
    except Exception as error:  # They raise whatever their HTTP client does.
        problem = f"could not be reached ({type(error).__name__})"
    else:
        if outcome is SpanExportResult.SUCCESS:
            return
        problem = "did not take them"
    raise PdppError(f"The collector {problem}. Check OTEL_EXPORTER_{target.upper()}_ENDPOINT.")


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
