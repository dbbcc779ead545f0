"""The spans that say how a run came out. Every run gets them: live, imported or recovered."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pdpp_pipeline.protocol.report import Fault
from pdpp_pipeline.runs.spans import model
from pdpp_pipeline.runs.spans.collecting import adopt_what_a_crash_left
from pdpp_pipeline.runs.spans.fields import Misfits, misfits_in, place_of
from pdpp_pipeline.runs.spans.log import SpanLog, add_event, fail, known, word
from pdpp_pipeline.runs.spans.model import Attributes, Span
from pdpp_pipeline.runs.spans.store import read_spans
from pdpp_pipeline.store.lake.plan import Plan
from pdpp_pipeline.store.lake.tables import folder_of
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.results import RunResult

_MOST_FAULTS = 10
_MOST_STREAMS = 100
_MOST_FIELDS = 10
# A fault's own message can carry the connector's words, and spans may leave the machine.
_FAULTS = {
    "unreadable": ("decode", "A line of the connector's output could not be read."),
    "violation": ("protocol", "The connector broke the protocol."),
    "connector": ("collect", "The connector reported a failure."),
    "stopped": ("supervise", "The connector was stopped, or never started."),
    "storage": ("publish", "The runtime could not store the run."),
}


@contextmanager
def harmless() -> Iterator[None]:
    """Tracing never changes what lands."""
    try:
        yield
    except Exception as error:
        print(f"Some spans were not recorded ({type(error).__name__}).", file=sys.stderr)


@contextmanager
def run_span(log: SpanLog, run: JudgedRun) -> Iterator[None]:
    """Around the landing. The root covers all spans that came before it."""
    notes, verdict = run.notes, run.verdict
    facts: Attributes = {
        model.RUN_ID: run.id,
        "pdpp.connection": notes.connection,
        "pdpp.run.kind": notes.kind,
        "pdpp.run.status": verdict.status,
        "pdpp.gaps": len(verdict.gaps),
        "connector.version": run.manifest.version,
    }
    root = log.start(model.RUN, None, known(facts))
    root.span_id = log.root_id
    with harmless():
        adopt_what_a_crash_left(log)
    with harmless():
        _note_process(log, run)
        root.start_ns = min(span.start_ns for span in (root, *read_spans(log.trace)))
        if verdict.fault:
            _mark(root, verdict.fault, log)
    try:
        yield
    except Exception as error:
        phase, message = _FAULTS["storage"]
        fail(root, phase, type(error).__name__, message)
        root.attributes["pdpp.run.status"] = "failed"
        raise
    finally:
        log.end(root)


def note_landing(log: SpanLog, publish: Span, run: JudgedRun, plan: Plan) -> None:
    """Once the tables have their files."""
    lake = log.trace.home.lake / run.notes.connection
    added = {change.folder: change.added for change in plan.changes}
    with harmless():
        for name, landing in list(plan.streams.items())[:_MOST_STREAMS]:
            stream = run.manifest.streams.get(name)
            named = known({model.STREAM: name if stream else word(name)})
            counts = {f"pdpp.{what}": count for what, count in landing.total.counts().items()}
            add_event(publish, "stream.landed", named | counts)
            span, misfits = log.start(model.VALIDATE, publish.span_id, named), Misfits()
            if stream:
                files = [lake / folder_of(name) / f.path for f in added.get(folder_of(name), ())]
                misfits = misfits_in(files, stream, run.id)
                _mark_misfits(span, misfits)
            if landing.lost:
                code = "unusable_key" if stream else "undeclared_stream"
                fail(span, "validate", code, "Records were rejected.")
                (line, offset), key = (
                    landing.first_lost[0],
                    ",".join(stream.primary_key if stream else ()),
                )
                place: Attributes = {model.LINE: line, model.OFFSET: offset, model.ERROR_FIELD: key}
                span.attributes |= known(place | {"pdpp.rejected": landing.lost})
            if span.failed or misfits.undeclared:
                log.end(span)


def note_cursors(span: Span, result: RunResult) -> None:
    for stream in result.state_committed:
        add_event(span, "checkpoint.committed", {model.STREAM: stream})
    for stream, reason in result.state_withheld.items():
        add_event(span, "checkpoint.withheld", {model.STREAM: stream, "pdpp.reason": reason})


def _mark_misfits(span: Span, misfits: Misfits) -> None:
    for kind, fields in vars(misfits).items():
        span.attributes |= known({f"pdpp.fields.{kind}": ",".join(list(fields)[:_MOST_FIELDS])})
    for code, fields, message in (
        ("missing_field", misfits.missing, "Records lack a required field."),
        ("wrong_type", misfits.mistyped, "Values do not fit their column, and were rescued."),
    ):
        if fields:
            fail(span, "validate", code, message)
            name, offset = min(fields.items(), key=lambda item: item[1])
            span.attributes |= {model.ERROR_FIELD: name, model.OFFSET: offset}


def _note_process(log: SpanLog, run: JudgedRun) -> None:
    ending, report, fault = run.notes.ending, run.verdict.report, run.verdict.fault
    facts = {
        "process.exit.code": ending.exit_code if ending else None,
        "pdpp.trace.bytes": report.end.offset,
    }
    process = log.start(model.PROCESS, log.root_id, known(facts))
    process.span_id = log.process_id
    # By its files' times, which a crash does not lose. They are coarse, so children count too.
    files = (log.trace.beside(suffix) for suffix in ("start.json", "run.json", "jsonl"))
    began, *written = (path.stat().st_mtime_ns for path in files)
    earlier = read_spans(log.trace)
    below = [span for span in earlier if span.parent_id == log.process_id]
    began = max([began, *(span.end_ns + 1000 for span in earlier if span.name == model.STATE_GET)])
    process.start_ns = min([began, *(span.start_ns for span in below)])
    process.end_ns = max([began, *written, *(span.end_ns for span in below)])
    for at, skip in report.skips[:_MOST_FAULTS]:
        gap = {model.STREAM: skip.stream, "pdpp.reason": word(skip.reason), model.LINE: at.line}
        add_event(process, "gap.opened", known(gap))
        process.events[-1].time_ns = process.end_ns
    if fault:
        _mark(process, fault, log)
    log.write(process)
    if not any(span.name == model.BATCH and span.failed for span in below):
        for number, fault in enumerate(report.faults[:_MOST_FAULTS]):
            span = log.start(model.BATCH, log.process_id, {})
            span.start_ns = span.end_ns = process.end_ns + 1000 * number
            _mark(span, fault, log)
            log.write(span)


def _mark(span: Span, fault: Fault, log: SpanLog) -> None:
    (phase, message), (stream, field) = _FAULTS[fault.kind], place_of(fault, log.trace)
    fail(span, phase, fault.code or fault.kind, message)
    place = {model.LINE: fault.line, model.OFFSET: fault.byte_offset}
    span.attributes |= known({model.STREAM: stream, model.ERROR_FIELD: field, **place})
