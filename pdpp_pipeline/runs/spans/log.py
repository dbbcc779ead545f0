"""Writing spans as they end, so that they outlive a crash. A failure to write harms no run."""

import re
import secrets
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec

from pdpp_pipeline.runs.spans import model
from pdpp_pipeline.runs.spans.model import Attributes, Span, SpanEvent
from pdpp_pipeline.runs.spans.store import spans_file, trace_id_of
from pdpp_pipeline.store.traces.store import Trace

MOST_EVENTS = 64
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def word(text: object) -> str:
    """A name that a connector chose. Anything but a plain word may be a value."""
    return text if isinstance(text, str) and _WORD.fullmatch(text) else "(other)"


def known(attributes: Mapping[str, str | int | float | bool | None]) -> Attributes:
    return {name: value for name, value in attributes.items() if value not in (None, "")}


def add_event(span: Span, name: str, attributes: Attributes) -> None:
    """Past the limit the latest replaces the one before it, and the span counts those."""
    if len(span.events) >= MOST_EVENTS:
        span.events.pop()
        dropped = int(span.attributes.get("pdpp.events.dropped", 0))
        span.attributes["pdpp.events.dropped"] = dropped + 1
    span.events.append(SpanEvent(name, time.time_ns(), attributes))


def fail(span: Span, phase: str, code: str, message: str) -> None:
    span.status, span.message = "error", message
    span.attributes |= {model.ERROR_PHASE: phase, model.ERROR_TYPE: code}


class SpanLog:
    def __init__(self, trace: Trace, connector: str) -> None:
        self.trace, self.connector, self.trace_id = trace, connector, trace_id_of(trace)
        # Derived, like the trace's id, for the command that finishes a crashed run.
        self.root_id, self.process_id = self.trace_id[:16], self.trace_id[16:]
        self._is_broken = False

    def start(self, name: str, parent_id: str | None, attributes: Attributes) -> Span:
        now = time.time_ns()
        return Span(
            trace_id=self.trace_id,
            span_id=secrets.token_hex(8),
            parent_id=parent_id,
            name=name,
            start_ns=now,
            end_ns=now,
            attributes=known({model.CONNECTOR: self.connector}) | attributes,
        )

    def end(self, span: Span) -> None:
        span.end_ns = max(time.time_ns(), span.start_ns)
        self.write(span)

    @contextmanager
    def step(self, name: str, phase: str) -> Iterator[Span]:
        span = self.start(name, self.root_id, {})
        try:
            yield span
        except Exception as error:
            # An exception's own text may quote a record.
            fail(span, phase, type(error).__name__, "The runtime could not store the run.")
            raise
        finally:
            self.end(span)

    def write(self, *spans: Span) -> None:
        if self._is_broken:
            return
        path = spans_file(self.trace)
        try:
            path.touch(mode=0o600)
            with path.open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(spans))
        except (OSError, UnicodeError) as error:
            self._is_broken = True
            print(f"The spans in {path} are cut short: {error}. The run goes on.", file=sys.stderr)
