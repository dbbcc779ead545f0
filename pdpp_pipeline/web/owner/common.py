"""What the owner's pages share."""

from itertools import groupby
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.home import Home
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.scope import Scope
from pdpp_pipeline.reading.timeline import Event
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.store.stored_stream import StoredStream
from pdpp_pipeline.web.rendering import COLOURS, render

EVENTS_A_PAGE = 100


def home_of(request: Request) -> Home:
    home: Home = request.app.state.home
    finish_interrupted_work(home)
    return home


def stream_of(request: Request) -> StoredStream:
    return Scope(home_of(request)).stream("{name}.{stream}".format_map(request.path_params))


def show(template: str, request: Request, joined: Joined, **context: Any) -> Response:
    """A source has one colour on every page."""
    colours = {name: f"c{number % COLOURS}" for number, name in enumerate(joined.connections)}
    return render(f"owner/{template}", request=request, colours=colours, **context)


def by_day(events: list[Event]) -> list[tuple[str, list[list[Event]]]]:
    """Within a day, a run of events of one thread is one entry. Those without an hour lead."""

    def thread_of(event: Event) -> tuple[str, ...]:
        return (event.connection, event.thread) if event.thread else (event.stream, event.key, "")

    days = []
    for day, of_day in groupby(events, lambda event: str(event.occurred_at.date())):
        in_order = sorted(of_day, key=lambda event: not event.all_day)
        days.append((day, [list(run) for _, run in groupby(in_order, thread_of)]))
    return days
