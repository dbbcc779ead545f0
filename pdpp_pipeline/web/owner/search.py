"""Search: marked hits, grouped by thread, with filters."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.browsing import browsing
from pdpp_pipeline.reading.scope import Scope
from pdpp_pipeline.reading.search import Hit, Hits, Mode, Narrowing, marks, search
from pdpp_pipeline.reading.semantic.model import chosen_model
from pdpp_pipeline.web.links import page_number
from pdpp_pipeline.web.owner.common import home_of, show
from pdpp_pipeline.web.owner.results import results_of

_MODES = {"": "best", "words": "all the words", "meaning": "by meaning"}
_HITS_A_PAGE, _MOST_PAGES = 40, 25


def page(request: Request) -> Response:
    joined, query = Joined(home_of(request)), request.query_params
    text, number = query.get("q", "").strip(), min(page_number(request) or 1, _MOST_PAGES)
    person, since, until, source = (
        query.get(name, "").strip() or None for name in ("person", "from", "to", "source")
    )
    narrowing = Narrowing(
        person=person, since=since, until=until, has_attachment="attachment" in query
    )

    def find(mode: Mode) -> Hits:
        return search(
            Scope(joined.home),
            text,
            mode=mode,
            within=[source] if source else joined.connections,
            narrowing=narrowing,
            limit=number * _HITS_A_PAGE + 1,
        )

    mode: Mode = "words"
    hits, notes, refusal = list[Hit](), list[str](), None
    try:
        if text and joined.connections:
            mode, found = _best(find, _modes_to_try(joined, text, query.get("mode")))
            hits, notes = found[(number - 1) * _HITS_A_PAGE :], found.notes
    except UsageError as error:
        refusal = str(error)
    with browsing(joined) as browser:
        results = results_of(hits[:_HITS_A_PAGE], browser, lambda shown: marks(shown, text, mode))
    response = show(
        "search",
        request,
        joined,
        text=text,
        mode=mode,
        modes=_MODES,
        sources=list(joined.connections),
        is_narrowed=bool(source) or narrowing != Narrowing(),
        results=results,
        page=number,
        has_more=len(hits) > _HITS_A_PAGE,
        is_last_page=number == _MOST_PAGES,
        refusal=refusal,
        coverage=[note for note in notes if note not in joined.problems],
        notes=joined.problems,
    )
    response.status_code = 400 if refusal else 200
    return response


def _modes_to_try(joined: Joined, text: str, asked: str | None) -> list[Mode]:
    """Without an index of meanings, that mode still finds records with only some of the words."""
    if asked == "meaning":
        return ["meaning"]
    if asked == "words" or '"' in text or "*" in text:
        return ["words"]
    return ["meaning"] if chosen_model(joined.home) else ["words", "meaning"]


def _best(find: Callable[[Mode], Hits], modes: list[Mode]) -> tuple[Mode, Hits]:
    for mode in modes:
        if hits := find(mode):
            break
    return mode, hits
