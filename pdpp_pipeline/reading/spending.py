"""What was spent in a span, with what the answer lacks."""

from dataclasses import dataclass
from typing import Any

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.joins.gaps import OpenGap
from pdpp_pipeline.joins.payments import answers
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.timeline import Span


@dataclass(frozen=True, kw_only=True)
class Spending:
    by: str
    data: list[dict[str, Any]]  # Each has a name, a currency, what was spent, and its payments.
    gaps: list[OpenGap]
    notes: list[str]  # The gaps, and what may be spending but is not counted, in sentences.


def read_spending(
    joined: Joined, span: Span, by: str, merchant: str | None = None, category: str | None = None
) -> Spending:
    if by not in answers.GROUPS:
        raise UsageError(f"Spending has no grouping {by!r}. Choose: {', '.join(answers.GROUPS)}.")
    period = answers.Period.of(span)
    with joined.open(*answers.TABLES) as database:
        rows = answers.spending_by(database, by, period, merchant, category)
        notes = joined.notes(["payments"], *span) + answers.left_out_of_spending(database, period)
    return Spending(by=by, data=rows, gaps=joined.gaps(["payments"], *span), notes=notes)
