"""A backfill takes one run for each range of years, since a START can name only one period."""

import dataclasses
from collections.abc import Iterator

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.clock import Clock, system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.planning import backfill_ranges
from pdpp_pipeline.runs.process.interrupts import deferred_interrupts
from pdpp_pipeline.runs.recovery import bring_up_to_date
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.runs.year_list import describe_years
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.results import RunResult, not_started


def backfill(
    connection: Connection, request: RunRequest, observer: Observer, clock: Clock = system_clock
) -> Iterator[RunResult]:
    """Each run's result. It stops at the first that fails, or that the login limit refuses."""
    with locked(connection.home, connection.name):
        bring_up_to_date(connection, observer.warn)
        with open_ledger(connection.home, connection.name) as ledger:
            ranges = backfill_ranges(ledger, request)
        if len(ranges) <= 1:
            yield sync(connection, request, observer, clock)
            return
        with deferred_interrupts() as interrupted:
            result = sync(connection, request, observer, clock)
            yield result
            for done in range(1, len(ranges)):
                if result.failed:
                    return
                years = describe_years(year for span in ranges[done:] for year in span)
                left = f"Not collected yet: {years}. The same backfill goes on from there."
                if interrupted.is_set():
                    result = not_started(
                        connection.name, f"{interrupted.reason} {left}", "cancelled"
                    )
                    result.status = "cancelled"
                else:
                    span = ranges[done][0], ranges[-1][-1]
                    rest = dataclasses.replace(request, years=span, with_untimed=False)
                    try:
                        result = sync(connection, rest, observer, clock)
                    except UsageError as refusal:
                        result = not_started(connection.name, f"{left} {refusal}")
                yield result
