"""The session, and calls with its bearer token. The token stays in this module."""

import json
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import unquote

from ...kit import Failure, Json
from ...kit.browser import Browser, Obstacle, Page, PageError, other_account
from ...kit.origins import origin_of
from ...kit.redaction import MASK
from ..values import as_object, as_text

_PREFIX = "/backend-api"
_WORKSPACES = "/accounts/check/v4-2023-04-27"
_BOOTSTRAP = "document.getElementById('client-bootstrap')?.textContent"
_SHORTEST_TOKEN = 8  # A shorter one would be found in the owner's own words.


class Denied(PageError):
    """HTTP 403 or 404 from the API itself: this account has no such thing, or may not read it."""


class Api:
    def __init__(self, browser: Browser) -> None:
        self._browser = browser
        self._headers: dict[str, str] = {}
        self.user = ""

    def read_session(self) -> str:
        """Take a token. The result names the user and the workspace."""
        self._take_token()
        stored = self._browser.tab.page.context.cookies(self._browser.base_url)
        cookies = {cookie["name"]: unquote(cookie["value"]).strip('"') for cookie in stored}
        if device := cookies.get("oai-did"):
            self._headers["oai-device-id"] = device
        self._headers.pop("Chatgpt-Account-Id", None)
        if workspace := self._workspace(cookies.get("_account") or None):
            self._headers["Chatgpt-Account-Id"] = workspace
        return f"{self.user} {workspace or 'personal'}"

    def _take_token(self) -> None:
        browser = self._browser
        page = browser.tab.snapshot()
        if not page or origin_of(page.url) != origin_of(browser.base_url):
            browser.open(browser.site.home)
        # This reply holds the token, so it is never kept.
        session = _parsed(self._fetch("/api/auth/session", {}).body)
        if session.get("user") and not session.get("accessToken"):
            embedded = _parsed(browser.tab.page.evaluate(_BOOTSTRAP) or "")
            session |= as_object(embedded.get("session")) or embedded
        user, token = as_text(as_object(session.get("user")).get("id")), session.get("accessToken")
        if not (user and token and isinstance(token, str)):
            self._hand_over((page and page.obstacle()) or "sign_in")
        browser.secrets.add(token)
        self.user, self._headers["Authorization"] = user, f"Bearer {token}"

    def _workspace(self, active: str | None) -> str | None:
        is_personal = active in (None, "personal")
        reply = self._authorised(_WORKSPACES)
        if is_personal and reply.status in (403, 404):
            return None
        accounts: dict[str, Json] = self._understood("workspaces", reply)
        candidates = [
            accounts.get(active or "default", {}),
            *(a for a in accounts.values() if active and a.get("account_id") == active),
            *(a for a in accounts.values() if is_personal and a.get("structure") == "personal"),
            *(a for a in accounts.values() if active is None and len(accounts) == 1),
        ]
        found = next(filter(None, (as_text(a.get("account_id")) for a in candidates)), None)
        if found is None and not is_personal:
            raise Failure(
                "login_unconfirmed",
                "ChatGPT does not list the workspace that the browser has open. Choose one with "
                f"`pdpp login {self._browser.run.work_dir.name}`, then sync again.",
            )
        return found

    def call(self, kind: str, path: str, body: object = None, *, vital: bool = False) -> Any:
        """What the reader of that kind makes of the reply. If `vital`, a 403 goes to the owner."""

        def step() -> Any:
            reply = self._authorised(path, body)
            if reply.status == 403 and vital:
                self._hand_over("challenge")
            return self._understood(kind, reply)

        return self._browser.attempt(step)

    def _authorised(self, path: str, body: object = None) -> Page:
        """Tokens lapse in long runs, so the first 401 is answered with a new one."""
        reply = self._fetch(_PREFIX + path, self._headers, body)
        if reply.status == 401:
            user = self.user
            self._take_token()
            if self.user != user:
                raise other_account(self._browser.run)
            reply = self._fetch(_PREFIX + path, self._headers, body)
        if reply.status == 401:
            self._hand_over("sign_in")
        return reply

    def _understood(self, kind: str, reply: Page) -> Any:
        if reply.status >= 400:
            error = Denied if reply.status in (403, 404) else PageError
            message = f"ChatGPT answered with HTTP {reply.status}. Sync again later."
            raise error("request_refused", message, "retry_by_runtime")
        return self._browser.understand(kind, reply)

    def _fetch(self, path: str, headers: dict[str, str], body: object = None) -> Page:
        try:
            reply = self._browser.fetch(path, body=body, headers=headers)
        except Obstacle as obstacle:
            if obstacle.kind in self._browser.site.selectors:
                self._hand_over(obstacle.kind)
            raise
        if reply.status in (200, 403) and reply.body.lstrip().startswith("<"):
            self._hand_over("challenge")
        for token in self._browser.secrets:  # A reply may repeat it.
            if len(token) >= _SHORTEST_TOKEN:
                reply.body = reply.body.replace(token, MASK)
        return reply

    def _hand_over(self, kind: str) -> NoReturn:
        """The tab still shows the chats, so first bring up what the owner has to deal with."""
        page = self._browser.tab.snapshot()
        if not (page and page.obstacle() == kind):
            with suppress(Obstacle, PageError):
                self._browser.open("/auth/login" if kind == "sign_in" else self._browser.site.home)
        raise Obstacle(kind)


def _parsed(text: str) -> Json:
    try:
        return as_object(json.loads(text))
    except ValueError:
        return {}
