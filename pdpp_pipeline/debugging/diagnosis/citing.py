"""The evidence that a diagnosis cites: the line, the span, and what differs from a good run."""

from collections.abc import Iterator

from pdpp_pipeline.debugging.diagnosis.case import Case
from pdpp_pipeline.debugging.diagnosis.codes import by_status
from pdpp_pipeline.debugging.diagnosis.model import Cause, Evidence
from pdpp_pipeline.debugging.diagnosis.symptoms import Symptom
from pdpp_pipeline.debugging.excerpt import line_number
from pdpp_pipeline.debugging.spans.outline import Placed
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.runs.spans import model as spans
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.traces.store import Trace

_MOST_SYMPTOMS = 4
_SPAN_FACTS = {
    spans.STREAM: "stream",
    spans.ERROR_PHASE: "phase",
    spans.ERROR_FIELD: "field",
    "pdpp.selector": "nothing was found for the selector",
    spans.HTTP_STATUS: "HTTP",
    spans.API_VERSION: "API version",
    "code.file.path": "in",
    "code.line.number": "line",
}


def evidence_of(case: Case, cause: Cause) -> Iterator[Evidence]:
    run_id = case.trace.run_id
    if fault := case.result.error:
        yield Evidence("fault", fault.message, run_id, fault.line, fault.byte_offset)
    for symptom in case.symptoms[:_MOST_SYMPTOMS]:
        yield _check(case, symptom)
    if (more := len(case.symptoms) - _MOST_SYMPTOMS) > 0:
        yield Evidence("check", f"`pdpp audit` lists {counted(more, 'more problem')}.")
    if crash := case.crash:
        place = f" in {crash.place}" if crash.place else ""
        status = f", with HTTP {crash.http_status}" if crash.http_status else ""
        yield Evidence("stderr", f"Its stderr ends with {crash.exception}{place}{status}.")
    if case.logged_status and cause is by_status(case.logged_status):
        yield Evidence("stderr", f"Its log ends with HTTP {case.logged_status}.")
    if placed := case.failed_span or _span_of_first_symptom(case):
        yield _span(case, placed)
    if fault and cause.owner == "runtime" and case.peers:
        others = ", ".join(peer.run_id for peer in case.peers)
        yield Evidence("peers", f"Other connectors failed alike within two hours: {others}.")
    yield from _history(case)


def _check(case: Case, symptom: Symptom) -> Evidence:
    finding, problem = symptom.finding, symptom.problem
    text = f"{finding.check} fails on {finding.stream}: {problem.message}."
    if (place := symptom.place_in(case.trace.run_id)) is None:
        return Evidence("check", text, field=problem.field)
    trace = Trace(case.trace.home, place.run_id)
    line = line_number(trace, place.offset) if trace.exists else None
    field = None if finding.check in ("source_totals", "input_understood") else problem.field
    return Evidence("check", text, place.run_id, line, place.offset, field)


def _span_of_first_symptom(case: Case) -> Placed | None:
    """A span that failed at its line or with its code; or else the batch that holds the line."""
    place: Place | None = case.symptoms[0].place_in(case.origin.run_id) if case.symptoms else None
    if place is None or place.run_id != case.origin.run_id:
        return None
    stream, found = case.symptoms[0].finding.stream, None
    for placed in case.spans:
        span, offset = placed.span, placed.span.attributes.get(spans.OFFSET)
        has_its_code = span.attributes.get(spans.ERROR_TYPE) == case.symptoms[0].problem.kind
        if span.failed and (offset == place.offset or has_its_code):
            return placed
        is_batch = span.name == spans.BATCH and span.attributes.get(spans.STREAM) == stream
        if is_batch and isinstance(offset, int) and offset <= place.offset:
            found = placed
    return found


def _span(case: Case, placed: Placed) -> Evidence:
    span = placed.span
    facts = [
        f"{word} {span.attributes[k]}" for k, word in _SPAN_FACTS.items() if k in span.attributes
    ]
    verb = "failed" if span.failed else "holds the line"
    text = f"Span {placed.position}, {span.name}, {verb}{': ' * bool(facts)}{', '.join(facts)}."
    return Evidence("span", text, case.origin.run_id, span=placed.position)


def _history(case: Case) -> Iterator[Evidence]:
    if case.origin.run_id != case.trace.run_id:
        text = f"It began earlier, in {case.origin.run_id}."
        yield Evidence("history", text, case.origin.run_id)
    if case.last_good is None:
        yield Evidence("history", "There is no earlier good run to compare with.")
        return
    good, changes = case.last_good.run_id, list(case.changes.sentences())
    same = "" if changes else " No version, declared field or option has changed since."
    yield Evidence("history", f"The last good run was {good}.{same}", good)
    yield from (Evidence("change", sentence, good) for sentence in changes)
