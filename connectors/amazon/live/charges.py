"""Walking the card charges, from the newest back to those that are known."""

from datetime import date, timedelta

from ...kit import Index
from ...kit.browser import Browser, PageError
from .charges_page import ChargeList
from .seen import Seen
from .shown import Charge
from .site import CHARGES

_STREAM, _GROUND = "charges", "the list of charges"
_OVERLAP = timedelta(days=30)  # A charge can be listed some days after its date.
_POST_HERE = "(button, address) => { if (button.form) button.form.action = address }"


def read_all_charges(browser: Browser, index: Index, seen: Seen) -> None:
    run = browser.run
    try:
        # The pages have no addresses, so after a fault the walk starts again.
        unreadable = browser.attempt(lambda: _walk(browser, seen))
    except PageError as error:
        run.skip(_STREAM, error.code, error.message, ground=_GROUND, hint=error.hint)
        return
    for day, rows in unreadable.items():
        reading = index.unrecognised.reading(f"charges {day}", CHARGES)
        for words in rows:
            reading.keep("charge row", words, day, (_STREAM, {}))
        if rows:
            message = f"{len(rows)} charges of {day} show no amount. See the stream unrecognised."
            run.skip(_STREAM, "malformed_row", message, ground=_GROUND, locator=day)
    run.covered(_GROUND, _STREAM)


def _walk(browser: Browser, seen: Seen) -> dict[str | None, list[str]]:
    """Returns, for each day that it saw, the rows that could not be read."""
    known, since = seen.charges_read_through(), browser.run.streams[_STREAM].since
    known_before = str(date.fromisoformat(known) - _OVERLAP) if known else ""
    asked_from = str(since.date()) if since else ""
    browser.open(CHARGES)
    pages: list[ChargeList] = [browser.wait("charges")]
    while True:
        charges: list[Charge] = [charge for page in pages for charge in page.charges]
        seen.add_charges(charges, is_end=not pages[-1].has_next)
        days = [charge.day for charge in charges if charge.day and not charge.pending]
        oldest = min(days, default="9999")
        if days and (not pages[-1].has_next or oldest < known_before):
            seen.note_charges_read(max(days))
        if not pages[-1].has_next or oldest < max(known_before, asked_from):
            break
        _press_next(browser)
        if (page := browser.wait("charges", unlike=pages[-1])) in pages:
            message = "The list of charges came back to an earlier page. Sync again later."
            raise PageError("list_repeats", message, "retry_by_runtime")
        pages.append(page)
    unreadable: dict[str | None, list[str]] = {charge.day: [] for charge in charges}
    for day, words in (row for page in pages for row in page.unreadable):
        unreadable.setdefault(day, []).append(words)
    return unreadable


def _press_next(browser: Browser) -> None:
    """The form names Amazon's host in full, and like every link it is kept to `base_url`."""
    button, address = browser.control("next_charges").first, browser.base_url + CHARGES
    browser.act("next_charges", lambda: button.evaluate(_POST_HERE, address))
    browser.click("next_charges")
