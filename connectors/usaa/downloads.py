"""CSVs through an account's export dialog, and statements from the list of documents."""

import hashlib
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial

from ..kit.books.documents import Label
from ..kit.books.fetched import Fetched
from ..kit.books.files import is_pdf
from ..kit.books.forms import WrongAccount, appears, as_it_stands, press, type_day
from ..kit.books.listing import ListedAccount
from ..kit.books.periods import Period
from ..kit.books.ranges import RangeRefused, Ranges, store_download
from ..kit.books.visit import Step, Visit
from ..kit.browser import Browser, Missing, Page, PageError, text_of
from ..kit.tables import find_header
from . import pages
from .exports import FORMS
from .pages import Statement
from .site import DOCUMENTS, SELECTORS

_HEAD_BYTES = 8192
_CYCLE = timedelta(38)  # From a statement's first day to its delivery, at most.
_EMPTY = "empty"


def confirm_account(browser: Browser, account: ListedAccount) -> None:
    """Call it once the account's page is drawn. A CSV does not name its account."""
    if not browser.until("account", partial(pages.shows_account, account=account)):
        raise WrongAccount


def _export(visit: Visit, account: ListedAccount, days: Period) -> Period:
    browser = visit.browser
    visit.open(account.address)
    browser.control("export")
    confirm_account(browser, account)
    _fill_in(browser, days)
    before = as_it_stands(browser)
    is_empty, is_too_early = appears(before, "no_transactions"), appears(before, "too_early")

    def otherwise(page: Page) -> str | None:
        if is_empty(page):
            return _EMPTY
        if is_too_early(page):
            raise RangeRefused
        return None if page.obstacle() else min(_errors(page) - _errors(before), default=None)

    file = browser.download("submit", _is_csv, otherwise=otherwise)
    if file == _EMPTY:
        return days
    if isinstance(file, str):
        raise PageError("export_refused", f"The site says: {file}", "retry_by_runtime")
    name = f"{account.folder}/{days.first}_{days.last}_{visit.today}.csv"
    entry = visit.store.read(Fetched(name, visit.today, account.label, days), file.content)
    return store_download(visit, entry)


def _fill_in(browser: Browser, days: Period) -> None:
    press(browser, "export")
    select = browser.control("range_select").first
    browser.act("range_select", lambda: select.select_option("date-range"))
    type_day(browser, "from_date", days.first, "%m/%d/%Y")
    type_day(browser, "to_date", days.last, "%m/%d/%Y")
    if browser.wait_for("submit", "too_early") == "too_early":
        raise RangeRefused


def _errors(page: Page) -> set[str]:
    return {text_of(each, hidden=False) for each in page.select("export_error")} - {""}


def _is_csv(content: bytes) -> bool:
    return find_header(content[:_HEAD_BYTES], FORMS) is not None


RANGES = Ranges(18, _export)


def list_statements(visit: Visit, stream: str, asked: Period) -> Iterator[Step]:
    """Also those of the days that the CSVs cover, as only statements prove anything."""
    visit.open(DOCUMENTS)
    for statement in visit.listed("documents", stream).items:
        days = Period(statement.day - _CYCLE, statement.day)
        if days.overlaps(asked) and not _is_stored(visit, statement):
            locator = f"the statement of {statement.last_four} delivered on {statement.day}"
            yield Step(stream, locator, partial(_download, visit, statement), days, "statement")


def _name(statement: Statement) -> str:
    title = hashlib.sha256(f"{statement.title} {statement.number}".encode()).hexdigest()[:6]
    return f"statements/{statement.last_four or 'other'}_{statement.day}_{title}.pdf"


def _is_stored(visit: Visit, statement: Statement) -> bool:
    """A statement never changes. A run from no cursor tries again one that does not balance."""
    entry = visit.store.entries.get(_name(statement))
    return entry is not None and not (visit.is_afresh and any(d.fault for d in entry.documents))


def _download(visit: Visit, statement: Statement) -> None:
    def its_position(page: Page) -> int:
        """A new document shifts the rows."""
        for row in pages.documents(page).items:
            if _name(row) == _name(statement):
                return row.position
        raise Missing("table_row")

    browser = visit.browser
    # A menu that has stayed open is another row's.
    (visit.open if browser.tab.find("download", None) else visit.stay_at)(DOCUMENTS)
    position = browser.until("table_row", its_position)
    table = browser.tab.page.locator(SELECTORS["table"][0]).first
    row = table.locator(SELECTORS["table_row"][0]).nth(position)
    press(browser, "options", row)
    browser.control("download")
    within = row if browser.tab.find("download", row) else None  # The menu may lie elsewhere.
    file = browser.download("download", is_pdf, within=within)
    assert not isinstance(file, str)
    entry = visit.store.read(Fetched(_name(statement), visit.today, Label()), file.content)
    if any(_is_copy(entry, other, statement.day) for other in visit.store.entries.values()):
        raise PageError("wrong_statement", "The site gave another row's statement.")
    visit.store.add_download(entry)


def _is_copy(entry: Fetched, other: Fetched, delivered: date) -> bool:
    """Of a statement that the site lists under another day."""
    texts = [
        [document.facts.get("text_sha256") for document in e.documents] for e in (entry, other)
    ]
    return texts[0] == texts[1] and str(delivered) not in other.name
