"""The totals that sources have stated. Each stays in force until a later one replaces it."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import msgspec

from pdpp_pipeline.protocol.messages import Total
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.schema import facts, totals


class StoredTotal(msgspec.Struct, omit_defaults=True):
    id: str
    total: Total
    run_id: str | None = None  # None for the owner's own.
    offset: int | None = None
    observed: int | None = None  # For a total about one run: what that run came to.

    def is_met_by(self, found: float) -> bool:
        # Integers are exact. A sum of fractions carries the rounding of its order.
        slack = 0 if isinstance(found, int) else 1e-9 * max(abs(found), 1)
        if self.total.relation == "at_least":
            return found >= self.total.value - slack
        return abs(found - self.total.value) <= slack


def total_id(total: Total) -> str:
    shape = [total.basis, total.measure, total.field, total.where, total.period]
    encoded = msgspec.json.encode([total.stream, total.id or shape], order="deterministic")
    return f"total_{hashlib.sha256(encoded).hexdigest()[:16]}"


def stored_totals(ledger: Ledger, stream: str) -> list[StoredTotal]:
    return ledger.documents(ledger.select(totals, stream=stream), StoredTotal)


def totals_revisions(ledger: Ledger) -> dict[str, str]:
    """By stream: the last run that stated a total for it."""
    return ledger.document(facts, dict[str, str], name="totals") or {}


def update_totals(ledger: Ledger, run: JudgedRun) -> None:
    stated = {stored.id: stored for stored in _stated(run)}
    changed = [stored for stored in stated.values() if _replaces_earlier(ledger, stored, run)]
    rows = [{"stream": s.total.stream, "id": s.id, "document": s} for s in changed]
    ledger.put(totals, [row for row, s in zip(rows, changed, strict=True) if not s.total.withdrawn])
    ledger.remove(totals, [row for row, s in zip(rows, changed, strict=True) if s.total.withdrawn])
    if changed:
        revisions = totals_revisions(ledger) | {stored.total.stream: run.id for stored in changed}
        ledger.put(facts, [{"name": "totals", "document": revisions}])


def _stated(run: JudgedRun) -> Iterator[StoredTotal]:
    report, finished = run.verdict.report, run.verdict.finished
    for at, total in report.totals:
        # A total for an undeclared stream is kept too: the audit says that it cannot be judged.
        is_undeclared = total.stream not in run.manifest.streams
        if total.stream in finished or (finished and (is_undeclared or total.withdrawn)):
            observed = report.received[total.stream] if total.basis == "run" else None
            yield StoredTotal(total_id(total), total, run.id, at.offset, observed)

    considered: Counter[tuple[str, str]] = Counter()
    covered: Counter[tuple[str, str]] = Counter()
    first_offsets: dict[tuple[str, str], int] = {}
    messages: Counter[str] = Counter()
    for at, coverage in report.coverage:
        pair = coverage.stream, coverage.state_stream
        messages[coverage.stream] += 1
        if coverage.stream in finished and None not in (coverage.considered, coverage.covered):
            considered[pair] += coverage.considered or 0
            covered[pair] += coverage.covered or 0
            first_offsets.setdefault(pair, at.offset)
    for (stream, parent), offset in first_offsets.items():
        observed = covered[stream, parent]
        # From nothing, all that a stream's one list covered must also have been sent.
        is_own_list = stream == parent and messages[stream] == 1
        if is_own_list and run.is_whole(stream):
            observed = min(observed, report.received[stream])
        total = Total(
            stream,
            considered[stream, parent],
            relation="at_least",
            basis="run",
            id=f"considered under {parent}",
            label="the items that the connector considered",
        )
        yield StoredTotal(total_id(total), total, run.id, offset, observed)


def _replaces_earlier(ledger: Ledger, stored: StoredTotal, run: JudgedRun) -> bool:
    """A quiet run's "0 of 0" does not make up for an earlier "72 of 100"."""
    total = stored.total
    if stored.observed is None or total.withdrawn or run.is_whole(total.stream):
        return True
    earlier = ledger.document(totals, StoredTotal, stream=total.stream, id=stored.id)
    if earlier is None or earlier.observed is None or earlier.is_met_by(earlier.observed):
        return True
    return total.value >= earlier.total.value
