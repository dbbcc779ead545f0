"""Ranked search over many streams, by words or by words and meaning together."""

from collections.abc import Iterable
from typing import Literal, get_args

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.reading.index import Inform
from pdpp_pipeline.reading.pages import checked_limit
from pdpp_pipeline.reading.scope import Scope
from pdpp_pipeline.reading.search import by_words
from pdpp_pipeline.reading.search.hits import Coverage, Hit, Hits, described
from pdpp_pipeline.reading.search.request import Narrowing, Request
from pdpp_pipeline.reading.search.stems import Question
from pdpp_pipeline.reading.words import Query

__all__ = ["Coverage", "Hit", "Hits", "Mode", "Narrowing", "marks", "search"]
Mode = Literal["words", "meaning"]


def search(
    scope: Scope,
    text: str,
    *,
    mode: Mode = "words",
    within: Iterable[str] = (),
    narrowing: Narrowing | None = None,
    limit: int = 20,
    inform: Inform = lambda _: None,
) -> Hits:
    """`within` holds names of connections or streams. `inform` hears of long waits."""
    if mode not in get_args(Mode):
        raise UsageError(f"There is no search mode {mode!r}. Use 'words' or 'meaning'.")
    streams, limit = scope.streams(within), checked_limit(limit)
    request = Request(scope, streams, narrowing or Narrowing(), limit, inform)
    if mode == "words":
        return Hits(described(request, by_words.best(request, Query.of(text))), request.notes)
    from pdpp_pipeline.reading.search import by_meaning  # It loads the model's libraries.

    matches, coverage = by_meaning.best(request, text)
    return Hits(described(request, matches), [str(coverage), *request.notes], coverage)


def marks(snippet: str, text: str, mode: Mode = "words") -> list[tuple[int, int]]:
    """The spans of a hit's snippet that have the words of the search for `text`."""
    query = Query.of(text) if mode == "words" else Question.of(text).as_spelled_in(snippet)
    return query.spans(snippet)
