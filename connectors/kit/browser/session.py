"""What a connector does at a site: open pages, call its API, and download files."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ..errors import Failure
from ..origins import target_of
from ..run import Run
from ..spans import span
from ..text import decode_text
from .account import require_account
from .errors import FOR_THE_OWNER, NOT_UNDERSTOOD, Missing, Obstacle, PageError
from .kept import KeptPages
from .page import Download, Page
from .site import Site

if TYPE_CHECKING:
    from playwright.sync_api import Locator

    from .tab import Tab

_T = TypeVar("_T")
_RETRIES = 2
_PROMPTS_PER_STEP = 3
_POLL_SECONDS = 0.1
_SECONDS_PER_PROGRESS = 15
_LONGEST_PAUSE_SECONDS = 300
# In multiples of the pace: the first pause after a fault and after a 429, which then double, and
# how long a sign-in or a challenge is given to pass by itself.
_AFTER_FAULT, _AFTER_THROTTLING, _GRACE = 2, 20, 3


class Browser:
    """Made by `browse`, which has checked the session and the account."""

    def __init__(self, run: Run, site: Site, tab: "Tab", base_url: str, timeout: float) -> None:
        self.run, self.site, self.tab, self.base_url = run, site, tab, base_url
        self.pace: float = run.options.get("pace_seconds", site.pace_seconds)
        self.secrets: set[str] = set()  # Add each token, so that no kept page shows it.
        self.check_account: Callable[[], None] = self._check_identity
        self._name: str = run.manifest["display_name"]
        self._timeout, self._kept = timeout, KeptPages(run.work_dir)
        self._address = site.home
        self._last_request, self._last_progress = float("-inf"), time.monotonic()
        self._requests = 0
        self._may_ask_about_unknown = self._has_window
        self._account_is_checked = False

    def start(self) -> None:
        """Check the session, and then the account."""
        try:
            self.attempt(self._open_home)
        except PageError as error:
            if error.code != "unknown_page":
                raise
            advice = f"Run `pdpp login {self.run.work_dir.name}` to see it."
            message = f"It is not certain that you are signed in. {error.message} {advice}"
            raise Failure("login_unconfirmed", message) from None
        self.attempt(self.check_account)
        self._account_is_checked = True

    def attempt(self, step: Callable[[], _T]) -> _T:
        """Do `step`, and again from its start once the owner has acted or a fault may be over."""
        retries, prompts = count(), count(1)
        while True:
            try:
                return step()
            except Obstacle as obstacle:
                if obstacle.kind == "refused":
                    message = f"{self._name} {obstacle.words}. Wait some hours, then sync again."
                    raise Failure("blocked", message, "upstream_unblock") from None
                if obstacle.kind in (*FOR_THE_OWNER, "unknown"):
                    self._ask_owner(obstacle, next(prompts))
                else:
                    self._back_off(obstacle, next(retries))

    def read(self, kind: str, path: str) -> Any:
        """Open a page, and give what the site's reader of that kind makes of it."""

        def step() -> Any:
            self.open(path)
            return self.wait(kind)

        return self.attempt(step)

    def open(self, path: str) -> None:
        """`path` is below `base_url`. Of a whole link, only the path and the query are used."""
        self._address = path if path.startswith("/") else target_of(path)
        self._keep_pace()
        try:
            status, headers = self.tab.go(self.base_url + self._address)
        finally:
            self._last_request = time.monotonic()
        if status >= 400:
            page = self.tab.snapshot()
            if page and page.obstacle() in (*FOR_THE_OWNER, "refused"):
                return  # A challenge may come with any status. The wait for the page reports it.
            if status in (401, 403):
                raise Obstacle("sign_in" if status == 401 else "refused")
            _raise_if_passing(status, headers)
            message = f"{self._name} answered with HTTP {status}. Sync again later."
            raise PageError("not_found", message, "retry_by_runtime")

    def wait(self, kind: str) -> Any:
        """Wait until the reader of that kind understands the page that is open."""
        return self._wait(kind, self.site.readers[kind])

    def wait_for(self, *names: str) -> str:
        """Wait until the page shows one of these selectors, and say which."""
        return self._wait(names[0], lambda page: _shown(page, names))

    def control(self, name: str, within: "Locator | None" = None) -> "Locator":
        """Wait for a control. This is Playwright's locator of all its visible matches."""

        def find(_: Page) -> "Locator":
            if (found := self.tab.find(name, within)) is None:
                raise Missing(name)
            return found

        return self._wait(name, find, is_pure=False)

    def click(self, name: str, within: "Locator | None" = None) -> None:
        control = self.control(name, within).first
        self._keep_pace()
        self.act(name, control.click)

    def act(self, name: str, action: Callable[[], _T]) -> _T:
        """Call Playwright on the control `name`. If it cannot be used, that is a `PageError`."""
        from playwright.sync_api import Error

        try:
            return action()
        except Error:
            page = self.tab.snapshot()
            if obstacle := page and page.obstacle():
                raise Obstacle(obstacle) from None
            self._give_up(name, page, Missing(name))
        finally:
            self._last_request = time.monotonic()

    def download(
        self,
        name: str,
        is_wanted: Callable[[bytes], bool],
        *,
        within: "Locator | None" = None,
        otherwise: Sequence[str] = (),
    ) -> Download | str:
        """Press a control and take its file; or give the one of `otherwise` that shows instead."""
        unwanted: list[Download] = []

        def outcome(page: Page) -> Download | str:
            while file := self.tab.next_file():
                if is_wanted(file.content):
                    return file
                unwanted.append(file)
            if unwanted:
                self._reject(unwanted[-1])
            return _shown(page, otherwise) if any(map(page.shows, otherwise)) else _no_file(name)

        with self.tab.receiving_files():
            self.click(name, within)
            return self._wait("download", outcome, is_pure=False, patience=3)

    def fetch(
        self, path: str, *, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Page:
        """One call from inside the page: a GET, or with `body` a POST of JSON.

        A 429, a 5xx, a challenge and no answer raise `Obstacle`, so call it within `attempt`.
        """
        self._address = target_of(path)
        url, options = self.base_url + self._address, {"headers": dict(headers or {})}
        request: dict[str, object] = dict(options)
        if body is not None:
            if not self.site.reads_by_post(url):
                raise ValueError("this path is not among the site's read_only_posts")
            options["headers"]["Content-Type"] = "application/json"
            request |= {"method": "POST", "body": json.dumps(body)}
        self._keep_pace()
        try:
            reply = self.tab.fetch(url, request)
        finally:
            self._last_request = time.monotonic()
        is_html = reply.body.lstrip().startswith("<")
        if is_html and (obstacle := reply.obstacle()):
            raise Obstacle(obstacle)
        _raise_if_passing(reply.status, reply.headers)
        return reply

    def understand(self, kind: str, reply: Page) -> Any:
        """What the reader of that kind makes of the last reply. One that it cannot read is kept."""
        try:
            value = self.site.readers[kind](reply)
        except NOT_UNDERSTOOD as error:
            self._fail(kind, reply, "unexpected_reply", error)
        self._kept.drop(kind, self._address)
        return value

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.tab.pause(min(left, _SECONDS_PER_PROGRESS))
            self._show_life()

    @property
    def _has_window(self) -> bool:
        return bool(self.run.bindings["browser_automation"].get("headed_supported"))

    def _open_home(self) -> None:
        self.open(self.site.home)
        has_marker = "signed_in" in self.site.selectors
        self._wait("signed_in", lambda page: _shown(page, ["signed_in"]) if has_marker else None)

    def _check_identity(self) -> None:
        if self.site.identify:
            require_account(self.run, self.site.identify(self))

    def _wait(
        self, kind: str, reader: Callable[[Page], _T], *, is_pure: bool = True, patience: int = 1
    ) -> _T:
        began, tried, obstacle, obstacle_since = time.monotonic(), None, None, 0.0
        error: Exception = Missing(kind)
        while True:
            is_late = time.monotonic() - began > self._timeout * patience
            page = self.tab.snapshot()
            if page and (page is not tried or not is_pure):
                # The owner's own data may hold any words, so those count only on a strange page.
                tried, before, obstacle = page, obstacle, page.obstacle(by_text=False)
                if obstacle is None:
                    try:
                        value = reader(page)
                    except NOT_UNDERSTOOD as raised:
                        error, obstacle = raised, page.obstacle()
                    else:
                        self._kept.drop(kind, self._address)
                        return value
                obstacle_since = obstacle_since if obstacle == before else time.monotonic()
            if obstacle and (is_late or time.monotonic() - obstacle_since >= _GRACE * self.pace):
                raise Obstacle(obstacle)
            if is_late:
                self._give_up(kind, tried, error)
            self.pause(_POLL_SECONDS)

    def _give_up(self, kind: str, page: Page | None, error: Exception) -> NoReturn:
        if page is None:
            raise Obstacle("outage")
        is_known = "signed_in" not in self.site.selectors or page.shows("signed_in")
        if not is_known and self._may_ask_about_unknown:
            self._may_ask_about_unknown = False
            raise Obstacle("unknown")
        self._fail(kind, page, "selector_missing" if is_known else "unknown_page", error)

    def _reject(self, file: Download) -> NoReturn:
        page = Page(self.site, self.base_url + self._address, decode_text(file.content[: 1 << 20]))
        if obstacle := page.obstacle():
            raise Obstacle(obstacle)
        self._fail("download", page, "unexpected_download", Missing("a file of the kind asked for"))

    def _fail(self, kind: str, page: Page, code: str, error: Exception) -> NoReturn:
        """Other errors are not quoted, since they may hold the owner's data."""
        missing = error if isinstance(error, Missing) else None
        selector = self.site.describe(missing.selector) if missing else None
        problem = (
            f"nothing was found for {selector}"
            if selector
            else f"its reader stopped on a {type(error).__name__}"
        )
        path = self._kept.keep(
            kind, self._address, page, problem, [*self.secrets, *self.tab.cookies()]
        )
        message = (
            f"{self._name} gave something other than the expected {kind}: {problem}. It is kept as "
            f"{path.name}; `pdpp pages {self.run.work_dir.name}` tries the connector on it offline."
        )
        with span("connector.page.read", "decode", {"pdpp.selector": selector}):
            raise PageError(code, message, partial=missing and missing.partial) from None

    def _ask_owner(self, obstacle: Obstacle, number: int) -> None:
        said, login = f"{self._name} {obstacle.words}.", f"`pdpp login {self.run.work_dir.name}`"
        if not self._has_window or number > _PROMPTS_PER_STEP:
            raise Failure("login_needed", f"{said} Run {login}, then sync again.")
        with self.tab.lent_to_owner():
            answer = self.run.ask("manual_action", f"{said} Deal with it in the browser's window.")
        if answer is None and obstacle.kind != "unknown":
            raise Failure("login_needed", f"{said} Run {login}, then sync again.")
        if self._account_is_checked:  # The owner may have signed in to another one.
            self._account_is_checked = False
            self.start()

    def _back_off(self, obstacle: Obstacle, retries: int) -> None:
        is_throttled = obstacle.kind == "throttled"
        base = _AFTER_THROTTLING if is_throttled else _AFTER_FAULT
        seconds = obstacle.retry_after or min(base * self.pace * 2**retries, _LONGEST_PAUSE_SECONDS)
        if retries < _RETRIES and seconds <= _LONGEST_PAUSE_SECONDS:
            self.run.progress(f"{self._name} {obstacle.words}. Trying again in {seconds:.0f} s")
            self.pause(seconds)
            return
        message = f"{self._name} {obstacle.words}. What was read is kept; sync again later."
        if is_throttled:
            raise Failure("rate_limited", message, "upstream_unblock") from None
        if obstacle.kind == "unreachable":
            raise Failure("connection_failed", message, "retry_by_runtime") from None
        raise PageError("server_error", message, "retry_by_runtime") from None

    def _keep_pace(self) -> None:
        self.pause(self._last_request + self.pace - time.monotonic())
        self._requests += 1
        self._show_life()

    def _show_life(self) -> None:
        """The runtime ends a run that is silent for long."""
        if time.monotonic() - self._last_progress >= _SECONDS_PER_PROGRESS:
            self._last_progress = time.monotonic()
            self.run.progress(f"Reading {self._name}", count=self._requests)


def _shown(page: Page, names: Sequence[str]) -> str:
    if (found := next(filter(page.shows, names), None)) is None:
        raise Missing(names[0])
    return found


def _no_file(control: str) -> NoReturn:
    raise Missing(f"a file from the control {control}")


def _raise_if_passing(status: int, headers: Mapping[str, str]) -> None:
    if status in (408, 429) or status >= 500:
        stated = headers.get("retry-after", "")
        seconds = float(stated) if stated.isdecimal() else None
        raise Obstacle("throttled" if status == 429 else "outage", seconds)
