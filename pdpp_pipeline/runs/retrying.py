"""Going after the gaps that can be retried."""

from datetime import datetime

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import StoredGap, open_gaps


def plan_retry(connection: Connection, now: datetime, ignore_back_off: bool) -> RunRequest | str:
    """The run to make, or why there is none."""
    with open_ledger(connection.home, connection.name) as ledger:
        gaps = [
            stored
            for stored in open_gaps(ledger)
            if not connection.settings.acceptance("no_open_gaps", stored.gap.stream, id=stored.id)
        ]
    times = {stored.id: stored.next_retry for stored in gaps if stored.next_retry}
    due = [s for s in gaps if s.id in times and (ignore_back_off or times[s.id] <= now)]
    if due:
        needs_full = any(map(_is_behind_the_cursor, due))
        return RunRequest(full=needs_full, retried_gaps=tuple(stored.id for stored in due))
    if times:
        first = min(times.values())
        return f"the next retry is due at {first:%Y-%m-%d %H:%M} UTC. --now does not wait."
    return "no open gap can be retried." if gaps else "there are no open gaps."


def _is_behind_the_cursor(stored: StoredGap) -> bool:
    """A detail gap is handed back, and some gaps lie ahead of the cursor. The rest need --full."""
    gap = stored.gap
    comes_again = gap.kind in ("detail", "coverage") or gap.continues or stored.reached_from
    # A connector that names its ground usually goes back to it by itself, so that is tried first.
    return not (comes_again or (gap.ground is not None and stored.retries == 0))
