"""Filling in a bank's download form. It is the only form that is ever submitted."""

import re
import time
from collections.abc import Callable
from datetime import date
from typing import TYPE_CHECKING

from ..browser import Browser, Page, PageError

if TYPE_CHECKING:
    from playwright.sync_api import Locator

_POLL_SECONDS = 0.1
# A custom element has a value of its own, which shows whether it took what was typed inside it.
_VALUE = """element => element.localName.includes("-")
  ? element.value || element.getAttribute("value") || ""
  : (element.querySelector("input") ?? element).value"""


class WrongAccount(PageError):
    def __init__(self) -> None:
        message = "The site showed another account than the one asked for. Use its exports."
        super().__init__("wrong_account", message)


def press(browser: Browser, name: str, within: "Locator | None" = None) -> None:
    """A control that only changes the page, and so needs no pause."""
    browser.act(name, browser.control(name, within).first.click)


def type_day(browser: Browser, name: str, day: date, form: str) -> None:
    """Key by key, since these fields ignore a pasted text. `name` is an input, or holds one."""
    control = browser.control(name).first
    field = control.or_(control.locator("input:visible")).last

    def type_it() -> None:
        field.click()
        field.press("ControlOrMeta+a")
        field.press("Delete")
        field.press_sequentially(day.strftime(form))
        field.press("Tab")

    def is_taken() -> bool:
        digits = re.sub(r"\D", "", str(control.evaluate(_VALUE)))
        return digits in (f"{day:%m%d%Y}", f"{day:%Y%m%d}")

    browser.act(name, type_it)
    deadline = time.monotonic() + browser.tab.timeout
    # `until` cannot wait for this: a value is not in the page's text.
    while not browser.act(name, is_taken):
        if time.monotonic() > deadline:
            message = f"{browser.site.describe(name)} did not take the day that was typed."
            raise PageError("selector_missing", message)
        browser.pause(_POLL_SECONDS)


def as_it_stands(browser: Browser) -> Page:
    return browser.tab.snapshot() or browser.until("form", lambda page: page)


def appears(before: Page, name: str) -> Callable[[Page], bool]:
    """A test for a message that is new. Help text, or the owner's own rows, may have its words."""
    words = "|".join(each.removeprefix("text=") for each in before.site.selectors[name])

    def count(page: Page) -> int:
        return len(re.findall(words, page.text, re.IGNORECASE))

    return lambda page: count(page) > count(before)
