"""One tab of the browser, driven by Playwright, and kept from changing anything at the site."""

import base64
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Download as PlaywrightDownload
from playwright.sync_api import Error, Locator, Request, Response, sync_playwright
from playwright.sync_api import Page as PlaywrightPage

from ..errors import Failure
from ..origins import is_loopback, origin_of
from ..wire import Json
from .errors import Obstacle, passing_fault
from .page import HIDDEN, Download, Page
from .scripts import FETCH, SNAPSHOT
from .site import Site

_WATCHED = ("Document", "XHR", "Fetch")
_LONG_POLL_SECONDS = 10  # A call that lasts longer is not waited for.
_NO_FILE = re.compile(r"html|json|script|css|^image/|^font/")


class Tab:
    def __init__(self, site: Site, page: PlaywrightPage, timeout: float, is_local: bool) -> None:
        self.page, self._site, self.timeout = page, site, timeout
        self._is_local = is_local  # A stand-in's pages may be real ones, that name real hosts.
        self.blocked = 0  # Requests that might have changed something.
        self.fault: Obstacle | None = None  # In a reply to a click, or to the page's scripts.
        self._loaded: Response | None = None  # The last reply that was to become the page.
        self._files: list[Download | PlaywrightDownload] | None = None
        self._is_wanted: Callable[[bytes], bool] = bool
        self._last = Page(site, "", "")
        page.set_default_timeout(timeout * 1000)
        self._awaited: dict[Request, float] = {}  # The calls of the page's scripts, and since when.
        if site.fills_gradually:
            page.on("request", self._note_request)
            page.on("requestfinished", self._note_reply)
            page.on("requestfailed", self._note_reply)
        page.on("response", self._note_response)
        page.on("download", self._note_download)
        page.on("popup", lambda popup: popup.on("download", self._note_download))
        # Playwright's own routing would turn off the browser's cache, and cost the site more.
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.on("Fetch.requestPaused", self._judge)
        self._intercept("Request")

    @property
    def is_busy(self) -> bool:
        return any(time.monotonic() - t < _LONG_POLL_SECONDS for t in self._awaited.values())

    def go(self, url: str) -> tuple[int, dict[str, str]]:
        """The reply's status and headers."""
        self.fault = self._loaded = None
        try:
            if "#" in url:  # A single-page application might keep showing its last view.
                self.page.goto("about:blank")
            reply = self.page.goto(url, wait_until="domcontentloaded", timeout=60_000)
        except Error as error:
            self._raise_if_closed(error)
            if "interrupted by another navigation" in error.message:
                return 200, {}
            reply = self._loaded
            if reply and reply.status >= 400:  # With no body, Chromium shows its own page.
                with suppress(Error):
                    self.page.wait_for_function("location.protocol == 'chrome-error:'")
                return reply.status, reply.headers
            is_down = re.search(r"ERR_(NAME_|CONNECTION_REFUSED|INTERNET_|PROXY_)", error.message)
            raise Obstacle("unreachable" if is_down else "outage") from None
        return (reply.status, reply.headers) if reply else (200, {})

    def snapshot(self) -> Page | None:
        """None while a page loads. An unchanged page gives the same object again."""
        try:
            found = self.page.evaluate(SNAPSHOT, HIDDEN)
        except Error as error:
            self._raise_if_closed(error)
            return None
        if found and found != [self._last.url, self._last.body]:
            self._last = Page(self._site, *found)
        return self._last if found else None

    def fetch(self, url: str, options: Json) -> Page:
        try:
            found = self.page.evaluate(FETCH, [url, options, max(self.timeout, 45) * 1000])
        except Error as error:
            self._raise_if_closed(error)
            found = None
        if found is None:
            raise Obstacle("outage")
        return Page(self._site, *found)

    def find(self, name: str, within: Locator | None) -> Locator | None:
        """The visible matches of the first alternative that has any."""
        scope, alternatives = within or self.page, list[Locator]()
        for selector in self._site.selectors[name]:
            form, _, pattern = selector.partition("=")
            if form == "text":
                found = scope.get_by_text(re.compile(pattern, re.IGNORECASE))
            else:
                found = scope.locator(selector)
            if (visible := found.filter(visible=True)).count():
                # It may have appeared only after the better alternatives were looked for.
                return next((better for better in alternatives if better.count()), visible)
            alternatives.append(visible)
        return None

    def pause(self, seconds: float) -> None:
        """Unlike `time.sleep`, it lets the page's requests through meanwhile."""
        self.page.wait_for_timeout(seconds * 1000)

    def cookies(self) -> list[str]:
        return [cookie["value"].strip('"') for cookie in self.page.context.cookies()]

    @contextmanager
    def lent_to_owner(self) -> Iterator[None]:
        self._devtools.send("Fetch.disable")
        self.page.bring_to_front()
        try:
            yield
        finally:
            self._intercept("Request")

    @contextmanager
    def receiving_files(self, is_wanted: Callable[[bytes], bool]) -> Iterator[None]:
        """Meanwhile a form may be submitted."""
        self._files, self._is_wanted = [], is_wanted
        self._intercept("Request", "Response")
        try:
            yield
        finally:
            self._files = None
            self._intercept("Request")

    def next_file(self) -> Download | None:
        if not self._files:
            return None
        file = self._files.pop(0)
        if isinstance(file, Download):
            return file
        try:
            content = Path(file.path()).read_bytes()
            file.delete()
        except (Error, OSError):
            raise Obstacle("outage") from None
        return Download(file.suggested_filename, content)

    def _note_request(self, request: Request) -> None:
        if request.resource_type in ("xhr", "fetch"):
            self._awaited[request] = time.monotonic()

    def _note_reply(self, request: Request) -> None:
        self._awaited.pop(request, None)

    def _note_response(self, reply: Response) -> None:
        """Besides the page itself only a 429 counts: a beacon may fail on every page."""
        request = reply.request
        if request.is_navigation_request() and request.frame == self.page.main_frame:
            self._loaded, self.fault = reply, passing_fault(reply.status, reply.headers)
        elif reply.status == 429 and origin_of(reply.url) == origin_of(self.page.url):
            self.fault = passing_fault(reply.status, reply.headers)

    def _note_download(self, download: PlaywrightDownload) -> None:
        if self._files is not None:
            self._files.append(download)

    def _intercept(self, *stages: str) -> None:
        patterns = [{"resourceType": kind, "requestStage": s} for kind in _WATCHED for s in stages]
        if self._is_local:
            patterns.append({"requestStage": "Request"})
        self._devtools.send("Fetch.enable", {"patterns": patterns})

    def _judge(self, event: Json) -> None:
        request = {"requestId": event["requestId"]}
        with suppress(Error):  # The page has moved on.
            if "responseStatusCode" in event and self._take_file(event):
                self._devtools.send("Fetch.fulfillRequest", request | {"responseCode": 204})
            elif self._is_local and not is_loopback(event["request"]["url"]):
                self._devtools.send("Fetch.failRequest", request | {"errorReason": "Aborted"})
            elif "responseStatusCode" in event or self._only_reads(event):
                self._devtools.send("Fetch.continueRequest", request)
            else:
                self.blocked += 1
                self._devtools.send("Fetch.failRequest", request | {"errorReason": "Aborted"})

    def _only_reads(self, event: Json) -> bool:
        """A site's own scripts often read by POST, so only forms are held to the site's list."""
        method, url = event["request"]["method"], event["request"]["url"]
        if method != "POST":
            return method in ("GET", "HEAD", "OPTIONS")
        is_form = event["resourceType"] == "Document"
        return not is_form or self._files is not None or self._site.reads_by_post(url)

    def _take_file(self, event: Json) -> bool:
        """Whether the browser is spared a download, which may be on another machine's disk."""
        headers = Message()
        for header in event.get("responseHeaders", ()):
            headers[header["name"]] = header["value"]
        is_attachment = headers.get_content_disposition() == "attachment"
        is_file = is_attachment or not _NO_FILE.search(headers.get("content-type", "html"))
        if self._files is None or event["responseStatusCode"] != 200 or not is_file:
            return False
        files, is_navigation = self._files, bool(event["resourceType"] == "Document")
        body: Any = self._devtools.send("Fetch.getResponseBody", {"requestId": event["requestId"]})
        content = base64.b64decode(body["body"]) if body["base64Encoded"] else body["body"].encode()
        # The answer to some other script, such as a beacon, is no failed download.
        if is_attachment or is_navigation or self._is_wanted(content):
            name = headers.get_filename() or urlsplit(event["request"]["url"]).path
            files.append(Download(Path(name).name, content))
        return is_navigation

    def _raise_if_closed(self, error: Error) -> None:
        if self.page.is_closed() or "has been closed" in error.message:
            raise error


@contextmanager
def open_tab(site: Site, address: str, timeout: float, is_local: bool) -> Iterator[Tab]:
    try:
        with sync_playwright() as playwright:
            # The first context is the lasting profile; a new one would have no cookies. The
            # browser may be the owner's own, so only our tab is closed.
            page = playwright.chromium.connect_over_cdp(address).contexts[0].new_page()
            try:
                yield Tab(site, page, timeout, is_local)
            finally:
                with suppress(Error):
                    page.close()
    except Error as error:
        # Its later lines can quote the page.
        cause = re.sub(r"\S+://\S+", "an address", error.message.partition("\n")[0])[:200]
        message = f"The browser was closed, or stopped answering ({cause}). Try again."
        raise Failure("browser_stopped", message, "retry_by_runtime") from None
