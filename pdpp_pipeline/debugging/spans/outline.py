"""Spans as a tree, each with the positional id by which reports cite it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pdpp_pipeline.runs.spans.model import ERROR_TYPE, RUN, Span


class Placed(NamedTuple):
    position: str  # S1.2 is the second child of the first root.
    span: Span

    @property
    def depth(self) -> int:
        return self.position.count(".")


def outline(spans: Iterable[Span]) -> list[Placed]:
    """Parents before their children. A span whose parent is missing becomes a root."""
    # By microseconds, which is all that Jaeger keeps, so that every source gives the same ids.
    ordered = sorted(spans, key=lambda span: (span.start_ns // 1000, span.span_id))
    unplaced = {span.span_id: span for span in ordered}
    children = defaultdict[str | None, list[Span]](list)
    for span in unplaced.values():
        children[span.parent_id].append(span)
    roots = sorted(ordered, key=lambda span: (span.name != RUN, span.parent_id in unplaced))
    placed: list[Placed] = []
    for number, root in enumerate((span for span in roots if span.span_id in unplaced), 1):
        stack = [Placed(f"S{number}", root)]
        while stack:
            parent = stack.pop()
            del unplaced[parent.span.span_id]
            placed.append(parent)
            below = [span for span in children[parent.span.span_id] if span.span_id in unplaced]
            stack += [Placed(f"{parent.position}.{n}", s) for n, s in enumerate(below, 1)][::-1]
    return placed


def failures(placed: list[Placed]) -> list[Placed]:
    """The spans that failed, the likeliest cause first: the deepest with the run's own error."""
    failed = [entry for entry in placed if entry.span.failed]
    verdict = next((e.span.attributes.get(ERROR_TYPE) for e in failed if e.span.name == RUN), None)

    def rank(entry: Placed) -> tuple[bool, int, int]:
        is_cause = verdict is not None and entry.span.attributes.get(ERROR_TYPE) == verdict
        return not is_cause, -entry.depth, entry.span.start_ns // 1000

    return sorted(failed, key=rank)
