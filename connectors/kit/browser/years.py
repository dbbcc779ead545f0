"""A history that a site lists by year."""

from collections.abc import Collection

from ..run import Run


def period_of(year: int) -> dict[str, str]:
    return {"since": f"{year}-01-01T00:00:00Z", "until": f"{year + 1}-01-01T00:00:00Z"}


def years_asked(run: Run, stream: str, listed: Collection[int]) -> list[int]:
    """Those that the run's time range touches, newest first. A frozen year is not asked for."""
    scope = run.streams[stream]
    return [year for year in sorted(listed, reverse=True) if scope.touches(period_of(year))]


def cover_unlisted(run: Run, stream: str, listed: Collection[int]) -> None:
    """The list of years is the site's word that no other year holds anything."""
    run.covered_period(stream, {"until": period_of(min(listed))["since"]})
    for year in range(min(listed), max(listed)):
        if year not in listed:
            run.covered_period(stream, period_of(year))
    run.covered_period(stream, {"since": period_of(max(listed))["until"]})
