"""Whose account this is. The pages show only a first name, so its orders must tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...kit import Failure
from ...kit.browser import Browser, PageError, other_account, years_asked
from ..history import History
from .lists import Walk
from .seen import Seen
from .shown import is_digital
from .site import CHARGES, FIRST_YEAR, THIS_YEAR


def check_account(browser: Browser, history: History, seen: Seen) -> None:
    """The site must list an order that it listed before, or else one of an export's."""
    known: dict[int, set[str]] = defaultdict(set)
    listed = [(order.id, order.card.day) for order in seen.orders()]
    for order_id, day in listed or history.order_years():
        if day:
            known[int(day[:4])].add(order_id)
    if not known:
        return
    asked = years_asked(browser.run, "orders", known)
    if not asked and _shows_nothing_new(browser, seen, max(known)):
        return  # So a frozen year is opened only when there is something to store.
    ids, errors = set().union(*known.values()), []
    for year in [*asked, *sorted(known.keys() - {*asked}, reverse=True)]:
        for walk in _walks(browser, year, {is_digital(order_id) for order_id in known[year]}):
            if any(not ids.isdisjoint(walk.ids) for _ in walk.pages()):
                return
            errors += walk.errors
    if errors:
        message = f"It is not certain whose account this is. {errors[0].message}"
        raise Failure("login_unconfirmed", message, errors[0].hint)
    raise other_account(browser.run)


def _walks(browser: Browser, year: int, digital: Iterable[bool]) -> Iterator[Walk]:
    return (Walk(browser, f"year-{year}", digital=flag) for flag in sorted({False, *digital}))


def _shows_nothing_new(browser: Browser, seen: Seen, last_known: int) -> bool:
    run = browser.run
    years = years_asked(run, "orders", range(FIRST_YEAR, THIS_YEAR + 1))
    if any(year < last_known for year in years):
        return False
    walks = (walk for year in years for walk in _walks(browser, year, [True]))
    if any(page.orders for walk in walks for page in walk.pages()):
        return False
    try:
        shown = browser.read("charges", CHARGES).charges if run.wants("charges") else []
    except PageError:
        return False
    stored = seen.charges()
    return not shown or any(charge in stored for charge in shown)
