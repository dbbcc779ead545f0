"""One pass over a list of GitHub's, which knows whether it saw everything."""

from collections.abc import Callable, Iterator
from typing import Any

from ..kit import Json, Run
from ..kit.errors import Hint
from ..kit.http import Api, Reply
from ..kit.http_errors import HttpFailure
from . import records

PAGE = {"per_page": 100}


class Walk:
    def __init__(self, run: Run, api: Api, stream: str) -> None:
        self.run, self.api, self.stream = run, api, stream
        self.ground = f"GitHub's {stream.replace('_', ' ')}"
        self.clean = True  # Only a clean walk may delete, or move a position.

    def gap(self, reason: str, message: str, hint: Hint, locator: str | None = None) -> None:
        self.clean = False
        self.run.skip(self.stream, reason, message, ground=self.ground, locator=locator, hint=hint)

    def read(self, page: Reply, items: Any, make: Callable[[Json], Json]) -> Iterator[Json]:
        """The records of one page."""
        if not isinstance(items, list):
            raise unexpected_reply(self.stream)
        if "partial-results" in page.headers.get("x-github-sso", ""):
            self.gap(
                "single_sign_on_required",
                "GitHub left out organisations that need single sign-on. "
                "Authorise the token for them in its settings, then sync again.",
                "manual_action_required",
            )
        for number, item in enumerate(items, 1):
            try:
                record = make(item)
            except records.MALFORMED:
                known = item.get("id") if isinstance(item, dict) else None
                self.gap(
                    "malformed_item",
                    "An item in GitHub's reply lacks a field that it must have. "
                    "It is asked for again on every sync; please report it if it stays.",
                    "retry_on_connector_upgrade",
                    f"id {known}" if known else f"item {number} of a page",
                )
            else:
                yield record


def unexpected_reply(stream: str) -> HttpFailure:
    return HttpFailure(
        "unexpected_reply",
        f"GitHub's reply for {stream} is not the list that it should be. "
        "Its API may have changed: upgrade pdpp-pipeline, or report this.",
        "retry_on_connector_upgrade",
    )
