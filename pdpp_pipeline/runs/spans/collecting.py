"""The spans of a connector at work: its stored cursors, its batches, and its own spans."""

from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.report import Ending, Report
from pdpp_pipeline.runs.listeners import Listener
from pdpp_pipeline.runs.planning import RunPlan
from pdpp_pipeline.runs.process.launch import known_secrets
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.runs.spans import model
from pdpp_pipeline.runs.spans.log import SpanLog, add_event
from pdpp_pipeline.runs.spans.model import Attributes, Span
from pdpp_pipeline.store.traces.store import Trace

MOST_BATCHES = 200
MOST_CONNECTOR_BYTES = 2**20
_LONGEST_TEXT = 300
_RECORDS = "pdpp.records"


class ConnectorSpans(Listener):
    """A batch is a stream's records up to a checkpoint. Past the limit, the last takes the rest."""

    def __init__(self, trace: Trace, connector: str, plan: RunPlan, secrets: Secrets) -> None:
        self._log, self._plan, self._secrets = SpanLog(trace, connector), plan, secrets
        self._asked = {scope.name for scope in plan.start.scope.streams}
        self._open: dict[str, Span] = {}
        self._ended = 0

    @property
    def variables(self) -> dict[str, str]:
        """Where a connector may add spans, and the W3C context that they belong under."""
        return {
            "TRACEPARENT": f"00-{self._log.trace_id}-{self._log.process_id}-01",
            "PDPP_SPANS_FILE": str(_connector_file(self._log)),
        }

    def began(self) -> None:
        log, start = self._log, self._plan.start
        span = log.start(model.STATE_GET, log.root_id, {"pdpp.mode": start.collection_mode})
        for stream in start.state or ():
            add_event(span, "checkpoint.loaded", {model.STREAM: stream})
        span.start_ns, span.end_ns = self._plan.began_ns, self._plan.ended_ns
        for event in span.events:
            event.time_ns = span.end_ns
        log.write(span)

    def progress(self, batch: Batch, report: Report) -> None:
        counted = dict.fromkeys(batch.sampled, 0)
        for at, message in batch.messages:
            if isinstance(message, wire.State) and message.stream in self._asked:
                stream = message.stream
                if stream in batch.sampled:
                    offsets = batch.sampled[stream].offsets
                    first, counted[stream] = counted[stream], bisect(offsets, at.offset)
                    self._count(stream, offsets[first : counted[stream]])
                place: Attributes = {model.LINE: at.line, model.OFFSET: at.offset}
                add_event(self._span(stream), "checkpoint.staged", place)
                if self._ended < MOST_BATCHES:
                    self._ended += 1
                    self._log.end(self._open.pop(stream))
        for stream, records in batch.sampled.items():
            self._count(stream, records.offsets[counted[stream] :])

    def connector_ended(self, ending: Ending) -> None:
        while self._open:
            self._log.end(self._open.popitem()[1])
        adopt_connector_spans(self._log, self._secrets.mask_text)

    def _count(self, stream: str, offsets: list[int]) -> None:
        if offsets:
            attributes = self._span(stream).attributes
            attributes.setdefault(model.OFFSET, offsets[0])
            attributes[_RECORDS] = int(attributes[_RECORDS]) + len(offsets)

    def _span(self, stream: str) -> Span:
        if stream not in self._open:
            attributes: Attributes = {model.STREAM: stream, _RECORDS: 0}
            self._open[stream] = self._log.start(model.BATCH, self._log.process_id, attributes)
        return self._open[stream]


def adopt_connector_spans(log: SpanLog, mask: Callable[[str], str]) -> None:
    """Into the run's own file, bounded and masked. Lines that are no spans are left out."""
    path, decode = _connector_file(log), msgspec.json.Decoder(Span).decode

    def clean(text: str) -> str:
        return mask(text)[:_LONGEST_TEXT]

    def cleaned(attributes: Attributes) -> Attributes:
        return {clean(k): clean(v) if isinstance(v, str) else v for k, v in attributes.items()}

    try:
        with path.open("rb") as file:
            lines = file.read(MOST_CONNECTOR_BYTES).splitlines()
            is_cut = bool(file.read(1))
        path.unlink()
    except OSError:
        return
    spans = []
    for line in lines:
        with suppress(ValueError):
            span = decode(line)
            if span.version == model.SPANS_VERSION and span.name != model.RUN:
                spans.append(span)
    ended = {span.span_id for span in spans}  # A connector that is killed leaves some open.
    for span in spans:
        span.trace_id = log.trace_id
        span.parent_id = span.parent_id if span.parent_id in ended else log.process_id
        span.name, span.message = clean(span.name), clean(span.message)
        span.attributes = {model.CONNECTOR: log.connector} | cleaned(span.attributes)
        for event in span.events:
            event.name, event.attributes = clean(event.name), cleaned(event.attributes)
    if is_cut and spans:
        spans[-1].attributes["pdpp.spans.cut_off"] = True
    log.write(*spans)


def adopt_what_a_crash_left(log: SpanLog) -> None:
    if _connector_file(log).exists():
        connection = load_connection(log.trace.home, log.trace.connection)
        adopt_connector_spans(log, Secrets(known_secrets(connection)).mask_text)


def _connector_file(log: SpanLog) -> Path:
    return log.trace.beside("connector-spans.jsonl")
