"""A run's spans as Markdown, for people and for coding agents: the failure first."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

from pdpp_pipeline.debugging.spans.outline import Placed, failures, outline
from pdpp_pipeline.home.text import counted, markdown_text
from pdpp_pipeline.runs.spans import model
from pdpp_pipeline.runs.spans.model import Attributes, Span

_MOST_OTHER_FAILURES = 20
_KEPT_AT_EACH_END = 5


def render(
    run_id: str, source: str, spans: list[Span], cause: str = "", whole: bool = False
) -> str:
    """`cause` is the run's own error, which spans do not hold."""
    placed = outline(spans)
    first = placed[0].span
    status = first.attributes.get("pdpp.run.status", "not finished")
    began = datetime.fromtimestamp(first.start_ns // 10**9, UTC)
    lines = [
        f"# Run {run_id}: {markdown_text(status)}",
        "",
        f"Connector {markdown_text(first.attributes.get(model.CONNECTOR, 'unknown'))}, begun"
        f" {began:%Y-%m-%d %H:%M:%S} UTC. {counted(len(placed), 'span')} of trace"
        f" {markdown_text(first.trace_id)}, from {source}.",
        "",
        *_failure(run_id, placed, cause),
        "",
        "## Spans",
        "",
        *_tree(placed, whole),
    ]
    return "\n".join(lines) + "\n"


def _failure(run_id: str, placed: list[Placed], cause: str) -> Iterator[str]:
    if not (failed := failures(placed)):
        yield "No span failed."
        return
    position, span = failed[0]
    above = [entry for entry in placed if f"{position}.".startswith(f"{entry.position}.")]
    yield from ("## Failure", "", f"**{position} {markdown_text(span.name)}**: {_said(span)}", "")
    if cause:
        yield from (f"The run's error: {markdown_text(cause)}", "")
    yield from ("| Attribute | Value |", "|---|---|")
    for name in sorted(span.attributes, key=lambda name: (not name.startswith("error."), name)):
        yield f"| {markdown_text(name)} | {_value(span.attributes[name])} |"
    yield from ("", "Path: " + " → ".join(map(_label, above)), "")
    if others := [entry for entry in failed if entry not in above]:
        yield from ("Also failed:", "")
        for entry in others[:_MOST_OTHER_FAILURES]:
            yield f"- {_label(entry)}: {_said(entry.span)}"
        if len(others) > _MOST_OTHER_FAILURES:
            yield f"- and {len(others) - _MOST_OTHER_FAILURES:,} more"
        yield ""
    yield f"Next: `pdpp diagnose {run_id}` names the cause, and `pdpp replay {run_id}` replays it."


def _tree(placed: list[Placed], whole: bool) -> Iterator[str]:
    def likeness(entry: Placed) -> tuple[str, str, bool]:
        return entry.position.rpartition(".")[0], entry.span.name, entry.span.failed

    origin = placed[0].span.start_ns
    for (_, _, failed), group in groupby(placed, likeness):
        alike = list(group)
        middle = [] if whole or failed else alike[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
        if len(middle) < 2:
            yield from (line for entry in alike for line in _item(entry, origin))
            continue
        yield from (line for entry in alike[:_KEPT_AT_EACH_END] for line in _item(entry, origin))
        yield (
            f"{'  ' * alike[0].depth}- {middle[0].position} to {middle[-1].position}:"
            f" {len(middle):,} more like these, none failed (`--all` lists them)"
        )
        yield from (line for entry in alike[-_KEPT_AT_EACH_END:] for line in _item(entry, origin))


def _item(entry: Placed, origin_ns: int) -> Iterator[str]:
    span, indent = entry.span, "  " * entry.depth
    shown = {name: v for name, v in span.attributes.items() if name != model.CONNECTOR}
    timing = f"at {_lapse(origin_ns, span.start_ns)} for {_lapse(span.start_ns, span.end_ns)}"
    verdict = " **FAILED**" if span.failed else ""
    name = markdown_text(span.name)
    yield f"{indent}- **{entry.position}** {name}{verdict}, {timing}{_pairs(shown)}"
    for event in span.events:
        yield f"{indent}  - event {markdown_text(event.name)}{_pairs(event.attributes)}"


def _label(entry: Placed) -> str:
    return f"{entry.position} {markdown_text(entry.span.name)}"


def _said(span: Span) -> str:
    return markdown_text(span.message or "It failed.")


def _lapse(from_ns: int, to_ns: int) -> str:
    milliseconds = (to_ns // 1000 - from_ns // 1000) // 1000
    return f"{milliseconds} ms" if milliseconds < 10_000 else f"{milliseconds / 1000:,.1f} s"


def _pairs(attributes: Attributes) -> str:
    pairs = [f"{markdown_text(name)}={_value(attributes[name])}" for name in sorted(attributes)]
    return f": {', '.join(pairs)}" if pairs else ""


def _value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else markdown_text(value)
