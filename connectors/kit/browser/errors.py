"""The ways in which a page is not the one that was asked for."""

from collections.abc import Mapping
from typing import Any

from ..errors import Failure, Hint

# Reserved names in a table of selectors. Where several match, the first is reported.
FOR_THE_OWNER = {
    "code": "asks for a code",
    "challenge": "wants to see a person",
    "login_refused": "has refused a sign-in",
    "sign_in": "asks you to sign in",
    "notice": "shows a notice that needs your answer",
}
OBSTACLES = {**FOR_THE_OWNER, "refused": "has refused this browser", "outage": "reports a fault"}
_WORDS = {
    **OBSTACLES,
    "unknown": "shows a page that the connector does not know",
    "throttled": "says that there were too many requests",
    "unreachable": "cannot be reached",
}


class Missing(Exception):
    """Raised by a reader: the page lacks what `selector` finds, so far.

    `partial` is what could be read in spite of that. If it `is_enough`, it is the result once the
    wait is over, as for a table that stays empty.
    """

    def __init__(self, selector: str, partial: Any = None, *, is_enough: bool = False) -> None:
        super().__init__(selector)
        self.selector, self.partial, self.is_enough = selector, partial, is_enough


# What a reader raises for a page or a reply of another shape.
NOT_UNDERSTOOD = (Missing, AttributeError, LookupError, TypeError, ValueError)


class Obstacle(Failure):
    """The site shows a sign-in, a challenge or a fault. `Browser.attempt` deals with it."""

    def __init__(self, kind: str, retry_after: float | None = None) -> None:
        super().__init__("session_ended", f"The site {_WORDS[kind]}. Sync again.")
        self.args = (kind, retry_after)
        self.kind, self.words, self.retry_after = kind, _WORDS[kind], retry_after


def passing_fault(status: int, headers: Mapping[str, str]) -> Obstacle | None:
    """For a reply that is worth asking for again."""
    if status not in (408, 429) and status < 500:
        return None
    stated = headers.get("retry-after", "")
    return Obstacle(
        "throttled" if status == 429 else "outage", float(stated) if stated.isdecimal() else None
    )


class PageError(Failure):
    """One page, reply or download cannot be used. Others still can: report it as a gap."""

    def __init__(
        self, code: str, message: str, hint: Hint = "update_selector", partial: Any = None
    ) -> None:
        super().__init__(code, message, hint)
        self.partial = partial
