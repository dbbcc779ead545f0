"""The list of people, and all that involves one of them."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.people.answers import people_with_identities
from pdpp_pipeline.joins.people.corrections import find_person
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.browsing import browsing
from pdpp_pipeline.reading.timeline import owners_zone, span_of
from pdpp_pipeline.web import charts, periods
from pdpp_pipeline.web.links import changed, page_number, person_path
from pdpp_pipeline.web.owner.common import EVENTS_A_PAGE, by_day, home_of, show
from pdpp_pipeline.web.owner.matches import outcome_of

_PEOPLE_A_PAGE = 60
_LISTED = """
    SELECT id, name, is_owner, is_automated, sent_count + received_count AS events,
        timezone($zone, last_seen)::DATE::VARCHAR AS last_day
    FROM people WHERE CASE WHEN $text = '' THEN $all OR NOT is_automated ELSE
        contains(strip_accents(lower(name)), strip_accents(lower($text)))
        OR id IN (SELECT person_id FROM identities WHERE contains(lower(value), lower($text))) END
    ORDER BY is_owner DESC, events DESC, name, id LIMIT $limit OFFSET $offset"""


def listing(request: Request) -> Response:
    joined, query = Joined(home_of(request)), request.query_params
    page, text = page_number(request) or 1, query.get("name", "").strip()
    with joined.open("people", "identities") as database:
        people = select(
            database,
            _LISTED,
            text=text,
            all="all" in query,
            zone=owners_zone(joined).key,
            limit=_PEOPLE_A_PAGE + 1,
            offset=(page - 1) * _PEOPLE_A_PAGE,
        )
    return show(
        "people",
        request,
        joined,
        people=people[:_PEOPLE_A_PAGE],
        page=page,
        has_more=len(people) > _PEOPLE_A_PAGE,
        text=text,
        notes=joined.notes(["people"]),
    )


def page(request: Request) -> Response:
    joined, query = Joined(home_of(request)), request.query_params
    with joined.open("people", "identities") as database:
        person_id = find_person(database, request.path_params["who"]).id
        if person_id != request.path_params["who"]:
            return RedirectResponse(person_path(person_id), 303)
        (person,) = people_with_identities(database, person_id, True, 1)
    source, asked = query.get("source") or None, query.get("on") or None
    with browsing(joined) as browser:
        span, by_month = span_of(asked, asked, browser.zone), browser.counts("month", "", person_id)
        found = browser.events(
            span,
            EVENTS_A_PAGE,
            person=person_id,
            connection=source,
            newest_first=True,
            cursor=query.get("after"),
        )
    period, sources = asked and periods.spanning(span), {n for c in by_month.values() for n in c}
    chart = by_month and charts.column_chart(
        *charts.over_all_time(by_month),
        [gap for gap in joined.gaps(["participants"]) if gap.connection in sources],
        lambda period: changed(request, on=period, after=None),
        describe=lambda count: counted(count, "event"),
        chosen=period,
    )
    return show(
        "person",
        request,
        joined,
        person=person,
        months=sorted(by_month),
        chart=chart,
        period=period,
        source=source,
        sources=sorted(sources),
        days=by_day(found.events),
        next_cursor=found.next_cursor,
        notes=joined.notes(["participants"], *span),
        outcome=outcome_of(request),
        is_read_only=joined.home.is_read_only,
    )
