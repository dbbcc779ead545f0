"""A run's spans beside its trace, one a line, in the order in which they ended."""

import hashlib
import json
from pathlib import Path

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.spans.model import SPANS_VERSION, Span
from pdpp_pipeline.store.traces.store import Trace


def spans_file(trace: Trace) -> Path:
    return trace.beside("spans.jsonl")


def trace_id_of(trace: Trace) -> str:
    """Derived, so that the command which finishes a crashed run adds to the same trace."""
    return hashlib.sha256(f"{trace.home.id}/{trace.run_id}".encode()).hexdigest()[:32]


def read_spans(trace: Trace) -> list[Span]:
    """Empty when there are none. While the run lasts, only those that have ended."""
    try:
        lines = spans_file(trace).read_bytes().splitlines()
    except FileNotFoundError:
        return []
    spans: dict[str, Span] = {}
    for line in lines:
        try:
            document = json.loads(line)
            if document["version"] > SPANS_VERSION:
                raise UsageError(
                    f"The spans of {trace.run_id} are from a newer release. Upgrade pdpp-pipeline."
                )
            span = msgspec.convert(document, Span)
        except (ValueError, TypeError, KeyError):
            continue  # A crash can cut a line short.
        spans[span.span_id] = span  # A run that is committed again replaces its root.
    return list(spans.values())
