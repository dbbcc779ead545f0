"""The periods that runs have collected to their end, by which an empty year is known to be so."""

from datetime import UTC, datetime

from pdpp_pipeline.protocol.messages import StreamScope, TimeRange
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.store.ledger.evidence import EVERYTHING, JudgedRun

_EARLIEST = datetime.min.replace(tzinfo=UTC)


def stated_periods(run: JudgedRun, stream: str) -> list[TimeRange]:
    """Those that the connector declared `covered`. They count in a run that then failed, too."""
    report = run.verdict.report
    if any(fault.code != "cut_off" for fault in report.faults):
        return []  # A line was lost, and it may have been a record of any period.
    return [c.time_range for _, c in report.covered if c.time_range and c.stream in (None, stream)]


def extended(
    covered: list[TimeRange], run: JudgedRun, scope: StreamScope, synced_at: datetime | None
) -> list[TimeRange]:
    """A stream's covered periods after the run, in order and merged. None reaches past the run."""
    periods = stated_periods(run, scope.name)
    if not periods and scope.name in run.full_within:
        periods = [run.full_within[scope.name]]
    elif not periods and scope.name in run.incremental_streams:
        resumed = TimeRange(format_instant(synced_at)) if covered and synced_at else None
        periods = [resumed or scope.time_range or EVERYTHING]
    bounds = [
        (since or _EARLIEST, min(until or run.time, run.time))
        for since, until in (period.bounds for period in periods)
    ]
    bounds += [
        (since or _EARLIEST, until or run.time) for since, until in (p.bounds for p in covered)
    ]
    merged: list[tuple[datetime, datetime]] = []
    for since, until in sorted(bounds):
        if merged and since <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], until)
        elif since < until:
            merged.append((since, until))
    return [
        TimeRange(None if since == _EARLIEST else format_instant(since), format_instant(until))
        for since, until in merged
    ]
