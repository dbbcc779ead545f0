"""Issue search, past its cap of 1,000 results and its timeouts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from ..kit import Json
from ..kit.http import Reply
from ..kit.http_errors import HttpFailure
from . import records, shapes
from .walk import PAGE, Walk, unexpected_reply

_CAP = 1000
_TRIES = 3
_DAWN = datetime(1970, 1, 1, tzinfo=UTC)  # Imported issues can be older than GitHub.
_SECOND = timedelta(seconds=1)

_Window = tuple[datetime, datetime]


class Search:
    """`total` is GitHub's count for the query, or None if it timed out."""

    def __init__(self, walk: Walk, query: str, page: Json = PAGE) -> None:
        self._walk, self._query, self._page = walk, query, page
        self._first = self._ask(query)
        self.total = None if _timed_out(self._first) else int(self._first.body["total_count"])

    def results(self, make: Callable[[Json], Json]) -> Iterator[Json]:
        tomorrow = self._walk.api.identity.date + timedelta(days=1)
        return self._within((_DAWN, tomorrow.replace(microsecond=0)), self._first, make)

    def _within(
        self, window: _Window, first: Reply, make: Callable[[Json], Json]
    ) -> Iterator[Json]:
        start, end = window
        if first.body["total_count"] > _CAP and start < end:
            middle = start + (end - start) // _SECOND // 2 * _SECOND
            for half in ((start, middle), (middle + _SECOND, end)):  # Both ends are inclusive.
                created = "..".join(map(records.stamp, half))
                yield from self._within(half, self._ask(f"{self._query} created:{created}"), make)
            return
        seen, fewest, timed_out = set(), first.body["total_count"], False
        for page in self._pages(first):
            for record in self._walk.read(page, page.body["items"], make):
                seen.add(record["id"])
                yield record
            fewest, timed_out = min(fewest, page.body["total_count"]), timed_out or _timed_out(page)
            if len(seen) >= _CAP:
                break
        if timed_out or (len(seen) < fewest and self._walk.complete):
            self._walk.gap(
                "search_incomplete",
                "GitHub's search timed out, or gave fewer results than it counts. Sync again.",
                "retry_by_runtime",
            )

    def _ask(self, query: str) -> Reply:
        for _ in range(_TRIES):
            parameters = {"q": query, "sort": "created", "order": "asc", **self._page}
            with _refusal_explained():
                reply = self._walk.api.get("/search/issues", parameters)
            self._check(reply)
            if not _timed_out(reply):
                break
        return reply

    def _pages(self, first: Reply) -> Iterator[Reply]:
        with _refusal_explained():
            for page in self._walk.api.pages(first):
                self._check(page)
                self._walk.unrecognised.check(shapes.SEARCH_PAGE, page.body, "a search")
                yield page

    def _check(self, page: Reply) -> None:
        match page.body:
            case {"total_count": int(), "items": list()}:
                return
        raise unexpected_reply(self._walk.stream)


def _timed_out(page: Reply) -> bool:
    return bool(page.body.get("incomplete_results"))


@contextmanager
def _refusal_explained() -> Iterator[None]:
    try:
        yield
    except HttpFailure as failure:
        if failure.status != 422:
            raise
        raise HttpFailure(
            "search_refused",
            "GitHub refused to search for the account's issues and pull requests (HTTP 422), as "
            "it may for a private profile or a restricted token. Try a classic token with `repo`, "
            "or accept the gap.",
            status=422,
        ) from None
