"""Waiting until a page is understood, and keeping one that never is."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeVar, cast

from ..run import Run
from ..spans import span
from .errors import NOT_UNDERSTOOD, Missing, Obstacle, PageError
from .kept import KeptPages
from .pace import Pacer
from .page import Page

if TYPE_CHECKING:
    from .tab import Tab

_T = TypeVar("_T")
_POLL_SECONDS = 0.1
# In multiples of the pace: how long a sign-in or a challenge may take to pass by itself.
_GRACE = 3
# A changed layout fails on every page, so each failure in a row halves the next wait for its kind.
_MOST_HALVINGS = 3


class Waiter:
    def __init__(self, run: Run, tab: "Tab", pacer: Pacer, may_ask_about_unknown: bool) -> None:
        self.address = ""  # What was last asked for.
        self.secrets: set[str] = set()
        self._run, self._tab, self._pacer = run, tab, pacer
        self._kept = KeptPages(run.work_dir)
        self._may_ask_about_unknown = may_ask_about_unknown
        self._failures: Counter[str] = Counter()  # In a row, by kind.

    def until(
        self, kind: str, reader: Callable[[Page], _T], *, is_pure: bool = True, patience: int = 1
    ) -> _T:
        """A reader that `is_pure` is not given the same page twice."""
        halvings = min(self._failures[kind], _MOST_HALVINGS) if is_pure else 0
        deadline = time.monotonic() + self._tab.timeout * patience / 2**halvings
        tried, obstacle_since = None, 0.0
        obstacle: str | None = None
        error: Exception = Missing(kind)
        while True:
            is_late = time.monotonic() > deadline
            page = self._tab.snapshot()
            if page and (page is not tried or not is_pure):
                # The owner's own data may hold any words, so those count only on a strange page.
                tried, before, obstacle = page, obstacle, page.obstacle(by_text=False)
                if obstacle is None:
                    try:
                        read = self._settled if is_pure and page.site.fills_gradually else _at_once
                        return self.understood(kind, read(reader, page))
                    except NOT_UNDERSTOOD as raised:
                        error, obstacle = raised, page.obstacle()
                obstacle_since = obstacle_since if obstacle == before else time.monotonic()
            has_lasted = time.monotonic() - obstacle_since >= _GRACE * self._pacer.seconds
            if obstacle and (is_late or has_lasted):
                raise Obstacle(obstacle)
            if page and not obstacle and self._tab.fault:
                raise self._tab.fault
            if is_late and isinstance(error, Missing) and error.is_enough:
                return self.understood(kind, cast("_T", error.partial))
            if is_late:
                self.give_up(kind, tried, error)
            self._pacer.pause(_POLL_SECONDS)

    def _settled(self, reader: Callable[[Page], _T], page: Page) -> _T:
        """The value, once no script awaits a reply and a further look shows the same."""
        value, deadline = reader(page), time.monotonic() + self._tab.timeout
        while time.monotonic() < deadline:
            was_busy = self._tab.is_busy
            self._pacer.pause(_POLL_SECONDS)
            before, later = value, self._tab.snapshot()
            if later is None:
                raise Missing("a page that stays")
            if later is not page:
                page, value = later, reader(later)
            if value == before and not (was_busy or self._tab.is_busy):
                break
        return value

    def understood(self, kind: str, value: _T) -> _T:
        del self._failures[kind]
        self._kept.drop(kind, self.address)
        return value

    def give_up(self, kind: str, page: Page | None, error: Exception) -> NoReturn:
        if page is None:
            raise Obstacle("outage")
        is_known = "signed_in" not in page.site.selectors or page.shows("signed_in")
        if not is_known and self._may_ask_about_unknown:
            self._may_ask_about_unknown = False
            raise Obstacle("unknown")
        self._failures[kind] += 1
        self.keep(kind, page, "selector_missing" if is_known else "unknown_page", error)

    def keep(self, kind: str, page: Page, code: str, error: Exception) -> NoReturn:
        """Other errors than `Missing` are not quoted, since they may hold the owner's data."""
        missing = error if isinstance(error, Missing) else None
        selector = page.site.describe(missing.selector) if missing else None
        problem = (
            f"nothing was found for {selector}"
            if selector
            else f"its reader stopped on a {type(error).__name__}"
        )
        secrets = [*self.secrets, *self._tab.cookies()]
        path = self._kept.keep(kind, self.address, page, problem, secrets)
        message = (
            f"{self._run.manifest['display_name']} gave something other than the expected {kind}:"
            f" {problem}. It is kept as {path.name}; `pdpp pages {self._run.work_dir.name}` tries"
            " the connector on it offline."
        )
        with span("connector.page.read", "decode", {"pdpp.selector": selector}):
            raise PageError(code, message, partial=missing and missing.partial) from None


def _at_once(reader: Callable[[Page], _T], page: Page) -> _T:
    return reader(page)
