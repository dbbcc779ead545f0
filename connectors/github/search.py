"""Issue search, past its cap of 1,000 results and its timeouts."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from ..kit import Json
from ..kit.http import Reply
from . import records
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
        for page in self._walk.api.pages(first):
            self._check(page)
            for record in self._walk.read(page, page.body["items"], make):
                seen.add(record["id"])
                yield record
            fewest, timed_out = min(fewest, page.body["total_count"]), timed_out or _timed_out(page)
            if len(seen) >= _CAP:
                break
        if timed_out or (len(seen) < fewest and self._walk.clean):
            self._walk.gap(
                "search_incomplete",
                "GitHub's search timed out, or gave fewer results than it counts. Sync again.",
                "retry_by_runtime",
            )

    def _ask(self, query: str) -> Reply:
        for _ in range(_TRIES):
            parameters = {"q": query, "sort": "created", "order": "asc", **self._page}
            reply = self._walk.api.get("/search/issues", parameters)
            self._check(reply)
            if not _timed_out(reply):
                break
        return reply

    def _check(self, page: Reply) -> None:
        match page.body:
            case {"total_count": int(), "items": list()}:
                return
        raise unexpected_reply(self._walk.stream)


def _timed_out(page: Reply) -> bool:
    return bool(page.body.get("incomplete_results"))
