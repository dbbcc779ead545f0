"""The open gaps of the streams behind an answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from pdpp_pipeline.protocol.messages import TimeRange
from pdpp_pipeline.store.stored_stream import StoredStream


@dataclass(frozen=True, kw_only=True)
class OpenGap:
    connection: str
    stream: str | None  # None is all of the connection's.
    id: str
    reason: str
    since: str | None  # A date or a date-time. With no bound at all, it could be at any time.
    until: str | None  # Exclusive.

    def __str__(self) -> str:
        place = f"{self.connection}.{self.stream}" if self.stream else self.connection
        since, until = TimeRange(self.since, self.until).bounds
        period = f" from {since:%Y-%m-%d}" if since else ""
        period += f" to {until - timedelta(microseconds=1):%Y-%m-%d}" if until else ""
        return f"{place} has a gap{period or ' at an unknown time'} ({self.reason})."


def gaps_of(
    streams: Iterable[StoredStream], since: datetime | None = None, until: datetime | None = None
) -> list[OpenGap]:
    """Those that touch the period, or may. One that the owner has accepted is still a gap."""
    # SQLAlchemy is slow to import, and a query of one stream needs no ledger.
    from pdpp_pipeline.store.ledger.database import open_ledger
    from pdpp_pipeline.store.ledger.gaps import open_gaps

    streams, found = list(streams), []
    period = TimeRange(*(bound.isoformat() if bound else None for bound in (since, until)))
    for name, connection in {s.connection.name: s.connection for s in streams}.items():
        wanted = {None, *(s.name for s in streams if s.connection.name == name)}
        with open_ledger(connection.home, name) as ledger:
            stored = open_gaps(ledger)
        for entry in stored:
            gap, span = entry.gap, entry.gap.time_range or TimeRange()
            if gap.stream in wanted and span.overlaps(period):
                found.append(
                    OpenGap(
                        connection=name,
                        stream=gap.stream,
                        id=entry.id,
                        reason=gap.reason,
                        since=span.since,
                        until=span.until,
                    )
                )
    return found
