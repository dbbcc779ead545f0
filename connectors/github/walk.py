"""One pass over a stream's lists, which knows whether it saw everything."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..kit import Index, Json, Shape
from ..kit.errors import Hint
from ..kit.http import Api, Reply
from ..kit.http_errors import HttpFailure, Transient
from . import records, shapes

PAGE = {"per_page": 100}
_OUTAGE = 3  # Requests in a row that fail on every try.
_REQUESTS_PER_PROGRESS = 100


class Walk:
    def __init__(self, index: Index, api: Api, stream: str) -> None:
        self.run, self.api, self.stream = index.run, api, stream
        self.ground = f"GitHub's {stream.replace('_', ' ')}"
        self.clean = True  # Only a clean walk may move a position.
        self.hidden: set[str] = set()  # The organisations that single sign-on keeps out of it.
        self._parts = index.unrecognised
        self.unrecognised = self._parts.reading(stream, self.ground)  # For what has no record.

    @property
    def complete(self) -> bool:
        """Only then does absence mean deletion."""
        return self.clean and not self.hidden

    def gap(self, reason: str, message: str, hint: Hint, locator: str | None = None) -> None:
        self.clean = False
        self.run.skip(self.stream, reason, message, ground=self.ground, locator=locator, hint=hint)

    def hide(self, organisations: set[str]) -> None:
        """A gap, which does not hold the position back: the stream is reread when they show."""
        if organisations and not self.hidden:
            self.run.skip(
                self.stream,
                "single_sign_on_required",
                "GitHub left out organisations that need single sign-on. "
                "Authorise the token for them in its settings, then sync again.",
                ground=self.ground,
            )
        self.hidden |= organisations

    def read(self, page: Reply, items: Any, make: Callable[[Json], Json]) -> Iterator[Json]:
        """The records of one page."""
        if not isinstance(items, list):
            raise unexpected_reply(self.stream)
        if "partial-results" in (header := page.headers.get("x-github-sso", "")):
            self.hide(set(re.findall(r"\d+", header)) or {"unnamed"})
        for number, item in enumerate(items, 1):
            try:
                record = make(item)
            except records.MALFORMED:
                known = item.get("id") if isinstance(item, dict) else None
                place = f"id {known}" if known else f"item {number} of a page"
                self.unrecognised.keep("malformed item", item, place, (self.stream, {}))
                self.gap(
                    "malformed_item",
                    "An item in GitHub's reply lacks a field that it must have. "
                    "It is asked for again on every sync; please report it if it stays.",
                    "retry_on_connector_upgrade",
                    place,
                )
            else:
                self.check(shapes.BY_STREAM[self.stream], item, record)
                yield record

    def check(self, shape: Shape, item: Json, record: Json, stream: str | None = None) -> None:
        """Report what is unrecognised in an object, in place of what was when it last came."""
        # An issue comes by list and by search, and a pull request by search and in detail.
        route = "search" if "score" in item else "detail" if shape is shapes.PULL else "list"
        reading = self._parts.reading(f"{self.stream} {route} {record['id']}", self.ground)
        reading.check(shape, item, f"id {record['id']}", (stream or self.stream, record))

    def fetch_each(self, due: Sequence[Json], fetch: Callable[[Json], None], lacks: str) -> None:
        """Requests for one row after another. A row whose request fails is a gap."""
        failures = 0
        for count, record in enumerate(due, 1):
            try:
                fetch(record)
                failures = 0
            except (HttpFailure, *records.MALFORMED) as error:
                failures = failures + 1 if isinstance(error, Transient) else 0
                if failures == _OUTAGE:
                    raise
                cause = error if isinstance(error, HttpFailure) else "GitHub's reply is malformed."
                self.gap(
                    "detail_not_fetched",
                    f"{lacks}, which every sync asks for again. {cause}",
                    error.hint if isinstance(error, HttpFailure) else "retry_on_connector_upgrade",
                    f"id {record['id']}",
                )
            if count % _REQUESTS_PER_PROGRESS == 0:
                self.run.progress(
                    "Fetching details", stream=self.stream, count=count, total=len(due)
                )


def unexpected_reply(stream: str) -> HttpFailure:
    return HttpFailure(
        "unexpected_reply",
        f"GitHub's reply for {stream} is not the list that it should be. "
        "Its API may have changed: upgrade pdpp-pipeline, or report this.",
        "retry_on_connector_upgrade",
    )
