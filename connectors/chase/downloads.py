"""An account's activity, through the site's download form."""

from ..kit.books.fetched import Fetched
from ..kit.books.forms import WrongAccount, appears, as_it_stands, press, type_day
from ..kit.books.listing import ListedAccount
from ..kit.books.periods import Period
from ..kit.books.ranges import Ranges, TooManyRows, store_download
from ..kit.books.visit import Visit
from ..kit.browser import PageError
from ..kit.tables import find_header
from .activity import FORMS, SILENT_LIMIT, digits_in_name
from .ofx import is_ofx
from .site import CARD_FORM, DEPOSIT_FORM

_HEAD_BYTES = 8192
_IS_OF_FORM = {
    "qfx": lambda content: is_ofx(content[:_HEAD_BYTES]),
    "csv": lambda content: find_header(content[:_HEAD_BYTES], FORMS) is not None,
}


class _NoForm(PageError):
    """The address did not lead to the form."""


def _download(visit: Visit, account: ListedAccount, days: Period) -> Period:
    """The QFX comes first: only it can show that an address leads to this account."""
    addresses, errors = _addresses(visit, account), []
    for address in addresses:
        try:
            qfx = _fetch(visit, account, address, days, "qfx")
        except (_NoForm, WrongAccount) as error:
            errors.append(error)
            continue
        if qfx:
            given = store_download(visit, qfx)
            try:
                if csv := _fetch(visit, account, address, Period(given.first, days.last), "csv"):
                    store_download(visit, csv)
                elif qfx.documents[0].count():
                    raise PageError("files_disagree", "The site says that there was no activity.")
            except PageError as error:
                error.message = f"The QFX's rows have landed, but not the CSV's. {error.message}"
                raise
            return given
    if len(errors) == len(addresses):
        raise errors[0]
    return days


def _addresses(visit: Visit, account: ListedAccount) -> list[str]:
    """A product's name need not tell its kind. Then both are tried, until a QFX does."""
    kind = visit.store.label_of(account).kind
    forms = [CARD_FORM] if kind == "credit_card" else [DEPOSIT_FORM]
    return [form.format(account.address) for form in (forms if kind else [CARD_FORM, *forms])]


def _fetch(
    visit: Visit, account: ListedAccount, address: str, days: Period, form: str
) -> Fetched | None:
    """None if the site says that there was no activity."""
    browser = visit.browser
    _fill_in(visit, address, days, form)
    is_empty = appears(as_it_stands(browser), "no_activity")
    file = browser.download(
        "download", _IS_OF_FORM[form], otherwise=lambda page: "empty" if is_empty(page) else None
    )
    if isinstance(file, str):
        return None
    digits = account.label.last_four
    # As Chase names them, so that the folder of downloads is also one of exports.
    dates = "_".join(f"{day:%Y%m%d}" for day in (days.first, days.last, visit.today))
    name = f"{account.folder}/Chase{digits}_Activity{dates}.{form}"
    entry = visit.store.read(Fetched(name, visit.today, account.label, days), file.content)
    aliases = visit.run.options["account_aliases"]
    named = {d.label.last_four or digits_in_name(file.name) or digits for d in entry.documents}
    if {aliases.get(each, each) for each in named} != {aliases.get(digits, digits)}:
        raise WrongAccount
    if entry.documents[0].count() + entry.rejected == SILENT_LIMIT:
        visit.store.set_aside(name).unlink()
        raise TooManyRows
    return entry


def _fill_in(visit: Visit, address: str, days: Period, form: str) -> None:
    browser = visit.browser
    try:
        visit.open(address)
        press(browser, "activity_select")
    except PageError as error:
        raise _NoForm(error.code, error.message, error.hint) from None
    press(browser, "date_range")
    type_day(browser, "from_date", days.first, "%m%d%Y")
    type_day(browser, "to_date", days.last, "%m%d%Y")
    press(browser, "file_type_select")
    press(browser, form)


RANGES = Ranges(24, _download)
