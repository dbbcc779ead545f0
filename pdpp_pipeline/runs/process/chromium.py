"""A Chromium of our own, which ends when we do."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.durable import write_file

CHROMIUM_VARIABLE = "PDPP_CHROMIUM"
_NAMES = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_NO_ACCOUNT_LIST = json.dumps({"urls": {"list_accounts_url": {"url": "data:,"}}})
_FLAGS = (
    *("--remote-debugging-address=127.0.0.1", "--remote-debugging-port=0"),
    # Chromium shuts down when this pipe closes, and the system closes it however we end.
    "--remote-debugging-pipe",
    *("--no-first-run", "--no-default-browser-check", "--hide-crash-restore-bubble"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-domain-reliability", "--disable-breakpad", "--disable-quic", "--no-pings"),
    # These two call Google in spite of the switches above, so they are given nowhere to call.
    *("--component-updater=url-source=data:,", "--gaia-config-contents=" + _NO_ACCOUNT_LIST),
    # With these, and without PaintHolding, a click on a page that has just loaded is not dropped.
    *("--allow-pre-commit-input", "--disable-renderer-backgrounding"),
    "--disable-default-apps",
    "--disable-component-extensions-with-background-pages",
    "--disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,Translate,PaintHolding,"
    # These prepare for what one driven tab never does, at a third of the browser's CPU.
    "BackForwardCache,RenderDocument,SpareRendererForSitePerProcess,PreloadTopChromeWebUI,"
    "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup",
    # A scheduled run cannot unlock a keyring, and would lose the cookies that it guards.
    *("--password-store=basic", "--use-mock-keychain"),
)
_WITH_PIPE_AT_3_AND_4 = ("/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
# What is typed into a form is neither saved in the home nor checked with Google.
_PREFERENCES = {
    "credentials_enable_service": False,
    "autofill": {"profile_enabled": False, "credit_card_enabled": False},
    "profile": {"password_manager_leak_detection": False},
    "signin": {"allowed": False, "allowed_on_next_startup": False},
    "search": {"suggest_enabled": False},
    "net": {"network_prediction_options": 2},
}
_SECONDS_TO_START = 90
_SECONDS_TO_END = 20


def find_chromium(chosen: str | None, path: str | None) -> str | None:
    names = [str(Path(chosen).expanduser())] if chosen else _NAMES
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if chosen and found is None:
        raise UsageError(f"{CHROMIUM_VARIABLE} names {chosen}, which is no program. Correct it.")
    return found


def arguments(profile: Path, visible: bool) -> list[str]:
    return [
        *_FLAGS,
        f"--user-data-dir={profile}",
        *(() if visible else ("--headless", "--disable-gpu")),
        *(("--no-sandbox",) if os.geteuid() == 0 else ()),  # As root it does not start otherwise.
        "about:blank",
    ]


def offline_flags(host: str = "127.0.0.1") -> list[str]:
    """The flags by which it reaches that host and loopback alone."""
    reachable = ", ".join(f"EXCLUDE {name}" for name in sorted({host, "127.0.0.1", "localhost"}))
    return [f"--host-resolver-rules=MAP * ~NOTFOUND, {reachable}", "--no-proxy-server"]


def keep_session_cookies(profile: Path) -> list[str]:
    """The flags by which a login outlasts its window. Its tabs are dropped, so none reopens."""
    shutil.rmtree(profile / "Default" / "Sessions", ignore_errors=True)
    return ["--restore-last-session"]


@contextmanager
def running_chromium(
    program: str, profile: Path, visible: bool, env: Mapping[str, str], flags: Sequence[str] = ()
) -> Iterator[str]:
    """Yields its CDP address."""
    if (
        visible
        and sys.platform == "linux"
        and not (env.get("DISPLAY") or env.get("WAYLAND_DISPLAY"))
    ):
        raise UsageError(
            "A window is needed, but there is no screen here: DISPLAY is not set. Run this on a"
            " desktop, or use your own browser with browser_cdp_url. A sync needs no window once"
            " show_browser is off."
        )
    _await_free(profile)
    port_file, preferences = profile / "DevToolsActivePort", profile / "Default" / "Preferences"
    port_file.unlink(missing_ok=True)
    if not preferences.exists():
        write_file(preferences, json.dumps(_PREFERENCES).encode())
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [*_WITH_PIPE_AT_3_AND_4, program, *flags, *arguments(profile, visible)],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as browser,
    ):
        try:
            yield _address(browser, port_file, log, program)
        finally:
            _end(browser)
            port_file.unlink(missing_ok=True)


def _await_free(profile: Path) -> None:
    """The browser of a run that has just crashed may still be closing."""
    with suppress(OSError, ValueError, psutil.NoSuchProcess, psutil.AccessDenied):
        holder = psutil.Process(int((profile / "SingletonLock").readlink().name.rpartition("-")[2]))
        deadline = time.monotonic() + _SECONDS_TO_END
        while str(profile) in " ".join(holder.cmdline()):
            if time.monotonic() > deadline:
                raise UsageError(
                    f"A browser (process {holder.pid}) has the profile {profile} open. Close it,"
                    " and try again."
                )
            time.sleep(0.1)


def _address(browser: "subprocess.Popen[bytes]", port_file: Path, log: IO[bytes], name: str) -> str:
    deadline = time.monotonic() + _SECONDS_TO_START
    while browser.poll() is None and time.monotonic() < deadline:
        with suppress(FileNotFoundError, ValueError):
            port, path = port_file.read_text().split()
            return f"ws://127.0.0.1:{port}{path}"
        time.sleep(0.05)
    log.seek(0)
    said = log.read().decode(errors="replace").splitlines()[-3:]
    problem = (
        f"did not start within {_SECONDS_TO_START} seconds"
        if browser.returncode is None
        else f"exited with status {browser.returncode}"
    )
    raise UsageError(
        f"The browser {name} {problem}. Check that it starts by hand, or name another in"
        f" {CHROMIUM_VARIABLE}." + "".join(f"\n  {line[:300]}" for line in said)
    )


def _end(browser: "subprocess.Popen[bytes]") -> None:
    """In good order if it can be, since cookies are written on the way out."""
    assert browser.stdin is not None
    try:
        browser.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            browser.wait(_SECONDS_TO_END)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(browser.pid, signal.SIGKILL)
