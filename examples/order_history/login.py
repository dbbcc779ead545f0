"""Signing in, between two gates."""

import json
import os
from pathlib import Path

from playwright.sync_api import Page
from wire import Failure, Run

_MANIFEST = json.loads(Path(__file__).with_name("manifest.json").read_bytes())


def ensure_signed_in(run: Run, page: Page, site: str) -> None:
    """Leaves the page at the owner's account."""
    expected = os.environ.get("SHOP_USERNAME")
    # The first gate: a warm session needs no login, and every login risks a lockout.
    if (owner := _owner(page, site)) is None:
        expected = _sign_in(run, page, site)
        owner = _owner(page, site)
    # The second gate: whatever the login seemed to do, only this page says who is signed in.
    if owner is None:
        message = "The shop shows no account after the login. Try it by hand, with show_browser."
        raise Failure("login_failed", message, "manual_action_required")
    if expected and owner != expected:
        message = "The browser is signed in to another account than SHOP_USERNAME. Sign it out."
        raise Failure("login_wrong_account", message, "manual_action_required")


def shown_owner(page: Page) -> str | None:
    name = page.locator("#owner")
    return name.inner_text() if name.count() else None


def _owner(page: Page, site: str) -> str | None:
    page.goto(f"{site}/")
    return shown_owner(page)


def _sign_in(run: Run, page: Page, site: str) -> str:
    given = run.credentials(_MANIFEST["credentials_schema"]["properties"])
    page.goto(f"{site}/login")
    _submit(page, username=given["SHOP_USERNAME"], password=given["SHOP_PASSWORD"])
    if page.get_by_role("alert").count():
        message = "The shop refused the password. Store another with `pdpp secret set`."
        raise Failure("login_refused", message, "refresh_credentials")
    if page.locator("input[name=code]").count():
        answer = run.ask("otp", "Enter the code that the shop sent.", {"code": {"type": "string"}})
        _submit(page, code=str(answer["code"]))
        if page.get_by_role("alert").count():
            message = "The shop refused the code. Sync again, and enter the next one."
            raise Failure("login_code_refused", message, "manual_action_required")
    if page.locator("#challenge").count():
        if not run.start["bindings"]["browser_automation"].get("headed_supported"):
            message = "The shop wants to see a person. Set show_browser = true, and sync again."
            raise Failure("login_needs_window", message, "manual_action_required")
        page.bring_to_front()
        run.ask("manual_action", "Finish signing in, in the browser's window.")
    return str(given["SHOP_USERNAME"])


def _submit(page: Page, **fields: str) -> None:
    for name, value in fields.items():
        page.locator(f"input[name={name}]").fill(value)
    with page.expect_navigation():
        page.get_by_role("button", name="Continue").click()
