"""Sending a run's spans elsewhere, when the owner asks. The libraries are an extra."""

import os
from collections.abc import Callable

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.settings.model import HomeSettings
from pdpp_pipeline.runs.spans.model import Span
from pdpp_pipeline.runs.spans.store import read_spans
from pdpp_pipeline.store.traces.store import Trace

VARIABLE = "PDPP_EXPORT_SPANS"
TARGETS = ("otlp", "zipkin", "axiom")


def export(spans: list[Span], run_id: str, target: str) -> None:
    if target not in TARGETS:
        raise PdppError(f"{target!r} is no place to export to. There are: {', '.join(TARGETS)}.")
    try:
        from pdpp_pipeline.runs.spans.otel import send
    except ImportError:
        raise PdppError(
            "Exporting spans needs OpenTelemetry: run `pip install '.[otel]'` in a clone."
        ) from None
    send(spans, run_id, target)


def export_if_asked(trace: Trace, settings: HomeSettings, warn: Callable[[str], None]) -> None:
    """After a run, whose outcome no failure here changes."""
    given = os.environ.get(VARIABLE)
    targets = settings.export_spans if given is None else given.replace(",", " ").split()
    for target in targets:
        try:
            if spans := read_spans(trace):
                export(spans, trace.run_id, target)
        except (PdppError, OSError) as error:
            again = f"pdpp traceview {trace.run_id} --export {target}"
            warn(f"The spans were not exported. {error} They are kept: `{again}` sends them.")
