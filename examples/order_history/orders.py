"""Reading the orders, a year at a time."""

from pdpp_pipeline.connectors.kit import Total
from pdpp_pipeline.connectors.kit.browser import (
    Browser,
    PageError,
    cover_unlisted,
    period_of,
    years_asked,
)

STREAM = "orders"


def collect_orders(browser: Browser) -> None:
    """The account's page is open, since the session was checked there."""
    run, listed = browser.run, browser.wait("account").years
    for year in years_asked(run, STREAM, listed):
        try:
            _collect_year(browser, year)
        except PageError as error:  # One year is lost. Any other failure ends the run.
            run.skip(STREAM, error.code, error.message, time_range=period_of(year), hint=error.hint)
    cover_unlisted(run, STREAM, listed)


def _collect_year(browser: Browser, year: int) -> None:
    run, period, seen = browser.run, period_of(year), set()
    address = f"/orders?year={year}"
    while address:
        page = browser.read("orders", address)
        new = [order for order in page.orders if order["id"] not in seen]
        for order in new:
            seen.add(order["id"])
            run.emit(STREAM, order)
        address = page.next if new else None
    if len(seen) != page.stated:
        message = f"The shop counts {page.stated} orders in {year}, and lists {len(seen)}."
        raise PageError("orders_missing", message, "retry_by_runtime")
    label = "the year's summary"
    count = Total(STREAM, page.stated, period=period, label=label)
    spent = Total(STREAM, page.spent, "sum", "total_cents", period=period, label=label)
    run.covered_period(STREAM, period, [count, spent])
