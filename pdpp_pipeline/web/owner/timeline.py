"""A year, a month or a day across all sources."""

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins.gaps import OpenGap
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.browsing import Counts, browsing
from pdpp_pipeline.reading.timeline import span_of
from pdpp_pipeline.web import charts, periods
from pdpp_pipeline.web.links import changed
from pdpp_pipeline.web.owner.common import EVENTS_A_PAGE, by_day, home_of, show


def page(request: Request) -> Response:
    joined, query = Joined(home_of(request)), request.query_params
    source, cursor = query.get("source") or None, query.get("after")
    with browsing(joined) as browser:
        months = sorted(_of_source(browser.counts("month"), source))
        this_month = f"{system_clock():%Y-%m}"
        latest = max((month for month in months if month <= this_month), default=this_month)
        asked = query.get("on") or latest
        span = span_of(asked, asked, browser.zone)
        period = periods.spanning(span)
        frame = period[: periods.MONTH]
        everyones = browser.counts("month" if len(frame) == periods.YEAR else "day", frame)
        found = browser.events(span, EVENTS_A_PAGE, connection=source, cursor=cursor)
    counts = _of_source(everyones, source)
    gaps = [gap for gap in joined.gaps(["timeline"]) if source in (None, gap.connection)]

    def at(period: str) -> str:
        return changed(request, on=period, after=None)

    chart = charts.column_chart(
        periods.parts_of(frame),
        counts,
        gaps,
        at,
        describe=lambda count: counted(count, "event"),
        chosen=period,
    )
    listed = by_day(found.events)
    nearest = (
        max((month for month in months if month < period[: periods.MONTH]), default=None),
        min((month for month in months if month > f"{period}~"), default=None),
    )
    return show(
        "timeline",
        request,
        joined,
        period=period,
        at=at,
        wider=[period[:length] for length in (periods.YEAR, periods.MONTH) if length < len(period)],
        earlier=periods.shifted(period, -1),
        later=periods.shifted(period, 1),
        nearest=list(filter(None, nearest)),
        total=sum(sum(c.values()) for part, c in counts.items() if part.startswith(period)),
        source=source,
        sources=sorted({name for each in everyones.values() for name in each} | {source} - {None}),
        chart=chart,
        days=listed,
        gaps=_placed([g for g in gaps if periods.touches(g, period)], [day for day, _ in listed]),
        next_cursor=found.next_cursor,
        notes=joined.notes(["timeline"], *span),
        zone=browser.zone.key,
        is_empty=not months and not source,
    )


def _of_source(counts: Counts, source: str | None) -> Counts:
    if source is None:
        return counts
    return {period: {source: each[source]} for period, each in counts.items() if source in each}


def _placed(gaps: list[OpenGap], days: list[str]) -> dict[str, list[OpenGap]]:
    """By the listed day that each stands before. The empty text is after the last."""
    placed: dict[str, list[OpenGap]] = {}
    for gap in gaps:
        first, _ = periods.days_of(gap) or ("", "")
        placed.setdefault(next((day for day in days if day >= first), ""), []).append(gap)
    return placed
