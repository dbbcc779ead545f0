"""The browser of a run: a Chromium with the connection's profile, or the owner's own."""

import dataclasses
import http.client
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import SplitResult, urlsplit

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.access import BrowserLogin, login_of
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.loopback import is_loopback
from pdpp_pipeline.runs.process.chromium import (
    CHROMIUM_VARIABLE,
    find_chromium,
    keep_session_cookies,
    offline_flags,
    running_chromium,
)
from pdpp_pipeline.runs.process.launch import (
    Launch,
    allowed_environment,
    browser_profile,
    is_required,
)

_SECONDS_TO_ANSWER = 20


@contextmanager
def browser_bindings(
    connection: Connection, launch: Launch, flags: Sequence[str] = ()
) -> Iterator[Launch]:
    """`launch`, with `browser_automation` among its bindings if the manifest asks for it."""
    settings, asked = connection.settings, connection.manifest.requirements.bindings
    if asked.keys() & {"browser_automation", "browser_profile"}:
        connection.home.work(connection.name).mkdir(mode=0o700, parents=True, exist_ok=True)
        browser_profile(connection).mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        if "browser_automation" in asked and (
            address := _browser(connection, launch, flags, stack)
        ):
            visible = settings.show_browser or settings.browser_cdp_url is not None
            binding = {"interface": "cdp", "ws_url": address, "headed_supported": visible}
            bindings = launch.bindings | {"browser_automation": binding}
            launch = dataclasses.replace(launch, bindings=bindings)
        yield launch


def checked_address(url: str) -> SplitResult:
    """CDP has neither a password nor encryption, so it stays on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "ws") and parts.port and is_loopback(url):
            return parts
    raise UsageError(
        "browser_cdp_url must be an http:// or ws:// address on loopback, with a port, such as"
        " http://127.0.0.1:9222. Reach a browser on another machine through an SSH tunnel."
    )


def _browser(
    connection: Connection, launch: Launch, flags: Sequence[str], stack: ExitStack
) -> str | None:
    settings = connection.settings
    if settings.browser_cdp_url is not None:
        return _owners_browser(settings.browser_cdp_url)
    chosen = launch.env.get(CHROMIUM_VARIABLE) or os.environ.get(CHROMIUM_VARIABLE)
    if program := find_chromium(chosen, launch.env.get("PATH")):
        # The connector's credentials are not the browser's business.
        env = {
            key: launch.env[key]
            for key in (*allowed_environment(), "DISPLAY", "TZ")
            if key in launch.env
        }
        profile = browser_profile(connection)
        if isinstance(login_of(connection.manifest), BrowserLogin):
            flags = [*flags, *keep_session_cookies(profile), *_stand_in_flags(launch)]
        return stack.enter_context(
            running_chromium(program, profile, settings.show_browser, env, flags)
        )
    if is_required(connection.manifest.requirements.bindings["browser_automation"]):
        raise UsageError(
            f"{connection.name} needs a browser, and there is no Chromium or Chrome on the PATH."
            f" Install one, name it in {CHROMIUM_VARIABLE}, or set browser_cdp_url."
        )
    return None


def _stand_in_flags(launch: Launch) -> list[str]:
    """A stand-in may serve real pages. Their pop-ups, frames and workers name the real hosts."""
    url = str(launch.options.get("base_url", "")).strip()
    return offline_flags(urlsplit(url).hostname or "") if is_loopback(url) else []


def _owners_browser(url: str) -> str:
    parts = checked_address(url)
    client = http.client.HTTPConnection(parts.hostname or "", parts.port, _SECONDS_TO_ANSWER)
    try:
        with closing(client):
            client.connect()
            if parts.scheme == "ws" and parts.path.strip("/"):
                return url
            client.request("GET", "/json/version")
            found = urlsplit(json.load(client.getresponse())["webSocketDebuggerUrl"])
            return f"ws://{parts.netloc}{found.path}"  # Its own idea of its port fails in a tunnel.
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError):
        raise UsageError(
            f"No browser answers at {parts.netloc}. Start yours with --remote-debugging-port="
            f"{parts.port} and a --user-data-dir, or correct browser_cdp_url in pdpp.toml."
        ) from None
