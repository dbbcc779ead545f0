"""The ways to run a site's connector: to collect, to sign in, and on kept pages."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import msgspec

from ..errors import Failure
from ..origins import checked_base, is_loopback
from ..process import main
from ..recognition import Recogniser
from ..run import Run
from ..wire import Json
from .errors import NOT_UNDERSTOOD, Missing
from .kept import load_page
from .owner import Owner, OwnerSigningIn
from .session import Browser
from .site import Site

_TIMEOUT_SECONDS = 20
_INSTALL = "Reading a site needs the extra `browser`. Run `pip install 'pdpp-pipeline[browser]'`."


def main_with_site(
    collect: Callable[[Run], None], manifest: Path, site: Site, recogniser: Recogniser | None = None
) -> NoReturn:
    """`main`, which also answers to `pdpp login` and `pdpp pages`."""
    match sys.argv[1:]:
        case ["login"]:
            main(partial(_sign_in, site), manifest)
        case ["pages", *files]:
            if not find_spec("bs4"):
                sys.exit(_INSTALL)
            for file in files:
                outcome = {"file": file, **_read_offline(site, Path(file))}
                print(msgspec.json.encode(outcome, enc_hook=str).decode())
            sys.exit(0)
        case _:
            main(collect, manifest, recogniser)


def browse(
    run: Run,
    site: Site,
    read: Callable[[Browser], None],
    *,
    check_account: Callable[[Browser], None] | None = None,
    owner: type[Owner] = Owner,
) -> bool:
    """Check the session and the account, and call `read`. Returns whether it came to that.

    A `Failure` fails the run at its end, so the caller can still publish what was read.
    """
    is_inside = False
    try:
        if not (find_spec("playwright") and find_spec("bs4")):
            raise Failure("tool_missing", _INSTALL)
        if not (address := run.bindings.get("browser_automation", {}).get("ws_url")):
            message = "The runtime gave no browser. Run this connector with `pdpp sync`."
            raise Failure("tool_missing", message, "not_retriable")
        from .tab import open_tab

        given = run.options.get("base_url") or site.base_url
        base_url = checked_base(given, replaying=bool(os.environ.get("PDPP_REPLAYING")))
        timeout = run.options.get("timeout_seconds", _TIMEOUT_SECONDS)
        with open_tab(site, address, timeout, is_loopback(base_url)) as tab:
            browser = Browser(run, site, tab, base_url, owner(run, tab))
            if check_account:
                browser.check_account = partial(check_account, browser)
            browser.start()
            is_inside = True
            read(browser)
            if tab.blocked:
                run.progress(f"Held back {tab.blocked} requests that might have changed something")
    except Failure as failure:
        run.fail_later(failure)
    return is_inside


@contextmanager
def exports_optional(run: Run) -> Iterator[None]:
    """Around `read_sources`: a live connection does not fail for a folder with no export in it."""
    yield
    if run.options.get("live"):
        absent = [f for f in run.failures if f.code in ("no_input", "input_missing")]
        for failure in absent:
            run.failures.remove(failure)
            run.progress(f"No export was read. {failure.message}")


def _sign_in(site: Site, run: Run) -> None:
    browse(run, site, lambda _: None, owner=OwnerSigningIn)


def _read_offline(site: Site, path: Path) -> Json:
    """A page of no stated kind is given to each reader in turn."""
    try:
        page, heading = load_page(site, path)
    except (OSError, ValueError, KeyError) as error:
        return {"kind": None, "problem": f"cannot be read: {getattr(error, 'strerror', error)}"}
    stated: str = heading.get("kind", "")
    if obstacle := page.obstacle(by_text=False):
        return {"kind": obstacle, "problem": "it is a page for the owner, or a fault of the site"}
    if stated in site.selectors and stated not in site.readers:
        problem = None if page.shows(stated) else f"nothing was found for {site.describe(stated)}"
        return {"kind": stated, "problem": problem}
    problem = heading.get("problem", "no reader knows it")
    for kind in [stated] if stated in site.readers else () if stated else site.readers:
        try:
            read = site.readers[kind](page)
            named = read._asdict() if hasattr(read, "_asdict") else read
            return {"kind": kind, "problem": None, "read": named}
        except NOT_UNDERSTOOD as error:
            if stated and isinstance(error, Missing):
                problem = f"nothing was found for {site.describe(error.selector)}"
            elif stated:
                problem = f"its reader stopped on {error!r}"
    return {"kind": stated or page.obstacle(), "problem": problem}
