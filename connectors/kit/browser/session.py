"""What a connector does at a site: open pages, call its API, and download files."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ..errors import Failure
from ..origins import target_of
from ..run import Run
from ..text import decode_text
from .account import require_account
from .errors import FOR_THE_OWNER, NOT_UNDERSTOOD, Missing, Obstacle, PageError, passing_fault
from .owner import Owner, OwnerSigningIn
from .pace import Pacer
from .page import Download, Page
from .site import Site
from .waiting import Waiter

if TYPE_CHECKING:
    from playwright.sync_api import Locator

    from .tab import Tab

_T = TypeVar("_T")


class Browser:
    """Made by `browse`, which has checked the session and the account."""

    def __init__(self, run: Run, site: Site, tab: "Tab", base_url: str, owner: Owner) -> None:
        self.run, self.site, self.tab, self.base_url = run, site, tab, base_url
        self.pace: float = run.options.get("pace_seconds", site.pace_seconds)
        self.check_account: Callable[[], None] = self._check_identity
        self._name: str = run.manifest["display_name"]
        self._owner, self._pacer = owner, Pacer(run, self.pace, tab.pause)
        self._waiter = Waiter(run, tab, self._pacer, owner.has_window)
        self.secrets = self._waiter.secrets  # Add each token, so that no kept page shows it.
        self._sign_in = None if isinstance(owner, OwnerSigningIn) else site.sign_in
        self._account_is_checked = False

    def start(self) -> None:
        """Check the session, and then the account."""
        try:
            self.attempt(self._open_home)
        except PageError as error:
            if error.code != "unknown_page":
                raise
            advice = f"Run {self._owner.login_command} to see it."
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
                    self._get_back_in(obstacle, next(prompts))
                else:
                    self._pacer.back_off(obstacle, next(retries))

    def read(self, kind: str, path: str) -> Any:
        """Open a page, and give what the site's reader of that kind makes of it."""

        def step() -> Any:
            self.open(path)
            return self.wait(kind)

        return self.attempt(step)

    def open(self, path: str) -> None:
        """`path` is below `base_url`. Of a whole link, only the path and the query are used."""
        self._waiter.address = address = path if path.startswith("/") else target_of(path)
        with self._pacer.request():
            status, headers = self.tab.go(self.base_url + address)
        if status >= 400:
            page = self.tab.snapshot()
            if page and page.obstacle() in (*FOR_THE_OWNER, "refused"):
                return  # A challenge may come with any status. The wait for the page reports it.
            if status in (401, 403):
                raise Obstacle("sign_in" if status == 401 else "refused")
            if fault := passing_fault(status, headers):
                raise fault
            message = f"{self._name} answered with HTTP {status}. Sync again later."
            raise PageError("not_found", message, "retry_by_runtime")

    def wait(self, kind: str, *, unlike: object = None) -> Any:
        """Wait until the reader of that kind understands the page that is open.

        After a click, give its last result as `unlike`: the old page stays for a while.
        """

        def read(page: Page) -> Any:
            value = self.site.readers[kind](page)
            if unlike is not None and value == unlike:
                raise Missing(f"a further {kind}")
            return value

        return self._waiter.until(kind, read)

    def until(self, kind: str, reader: Callable[[Page], _T]) -> _T:
        """`wait`, with a reader of your own."""
        return self._waiter.until(kind, reader)

    def wait_for(self, *names: str) -> str:
        """Wait until the page shows one of these selectors, and say which."""
        return self._waiter.until(names[0], lambda page: _shown(page, names))

    def control(self, name: str, within: "Locator | None" = None) -> "Locator":
        """Wait for a control. This is Playwright's locator of all its visible matches."""

        def find(_: Page) -> "Locator":
            if (found := self.tab.find(name, within)) is None:
                raise Missing(name)
            return found

        return self._waiter.until(name, find, is_pure=False)

    def click(self, name: str, within: "Locator | None" = None) -> None:
        control = self.control(name, within).first
        with self._pacer.request():
            self.tab.fault = None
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
            self._waiter.give_up(name, page, Missing(name))

    def download(
        self,
        name: str,
        is_wanted: Callable[[bytes], bool],
        *,
        within: "Locator | None" = None,
        otherwise: Callable[[Page], str | None] = lambda _: None,
    ) -> Download | str:
        """Press a control and take its file; or give what `otherwise` finds on the page instead."""
        unwanted: list[Download] = []

        def outcome(page: Page) -> Download | str:
            while file := self.tab.next_file():
                if is_wanted(file.content):
                    return file
                unwanted.append(file)
            if unwanted:
                self._reject(unwanted[-1])
            if (instead := otherwise(page)) is None:
                raise Missing(f"a file from the control {name}")
            return instead

        with self.tab.receiving_files(is_wanted):
            self.click(name, within)
            return self._waiter.until("download", outcome, is_pure=False, patience=3)

    def fetch(
        self, path: str, *, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Page:
        """One call from inside the page: a GET, or with `body` a POST of JSON.

        A 429, a 5xx, a challenge and no answer raise `Obstacle`, so call it within `attempt`.
        """
        self._waiter.address = target_of(path)
        url = self.base_url + self._waiter.address
        request: dict[str, Any] = {"headers": dict(headers or {})}
        if body is not None:
            if not self.site.reads_by_post(url):
                raise ValueError("this path is not among the site's read_only_posts")
            request["headers"]["Content-Type"] = "application/json"
            request |= {"method": "POST", "body": json.dumps(body)}
        with self._pacer.request():
            reply = self.tab.fetch(url, request)
        is_html = reply.body.lstrip().startswith("<")
        if is_html and (obstacle := reply.obstacle()):
            raise Obstacle(obstacle)
        if fault := passing_fault(reply.status, reply.headers):
            raise fault
        return reply

    def understand(self, kind: str, reply: Page) -> Any:
        """What the reader of that kind makes of the last reply. One that it cannot read is kept."""
        try:
            return self._waiter.understood(kind, self.site.readers[kind](reply))
        except NOT_UNDERSTOOD as error:
            self._waiter.keep(kind, reply, "unexpected_reply", error)

    def pause(self, seconds: float) -> None:
        self._pacer.pause(seconds)

    def _open_home(self) -> None:
        self.open(self.site.home)
        if "signed_in" in self.site.selectors:
            self.wait_for("signed_in")
        else:
            self._waiter.until("signed_in", lambda _: None)

    def _check_identity(self) -> None:
        if self.site.identify:
            require_account(self.run, self.site.identify(self))

    def _get_back_in(self, obstacle: Obstacle, number: int) -> None:
        if obstacle.kind == "sign_in" and (sign_in := self._sign_in):
            self._sign_in = None  # A second try of a password may lock the account.
            with self.tab.lent_to_owner():
                has_tried = sign_in(self)
        else:
            has_tried = False
        if not has_tried:
            self._owner.deal_with(obstacle, number)
        if self._account_is_checked:  # It may be another one now.
            self._account_is_checked = False
            self.start()

    def _reject(self, file: Download) -> NoReturn:
        url = self.base_url + self._waiter.address
        page = Page(self.site, url, decode_text(file.content[: 1 << 20]))
        if obstacle := page.obstacle():
            raise Obstacle(obstacle)
        missing = Missing("a file of the kind asked for")
        self._waiter.keep("download", page, "unexpected_download", missing)


def _shown(page: Page, names: Sequence[str]) -> str:
    if (found := next(filter(page.shows, names), None)) is None:
        raise Missing(names[0])
    return found
