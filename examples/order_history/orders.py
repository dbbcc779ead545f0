"""Reading the orders, a year at a time."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urljoin

from login import shown_owner
from playwright.sync_api import Page
from wire import Failure, Json, Run

STREAM = "orders"
_ORDERS_ON_THE_PAGE = """items => items.map(item => ({
    id: item.querySelector(".number").innerText,
    placed_at: item.querySelector("time").dateTime,
    title: item.querySelector(".title").innerText,
    status: item.querySelector(".status").innerText,
    total_cents: item.querySelector(".total").innerText,
}))"""


def collect_orders(run: Run, page: Page, site: str, time_range: Json) -> None:
    """The page is at the account, which lists the years that have orders."""
    since = _moment(time_range.get("since", "0001-01-01"))
    until = _moment(time_range.get("until", "9999-01-01"))
    years = sorted(map(int, page.locator("a.year").all_inner_texts()))
    if not years:
        message = "The account page lists no years. If there are orders, its layout has changed."
        raise Failure("page_changed", message, "update_selector")
    for year in range(years[0], years[-1] + 1):
        first, last = _moment(f"{year}-01-01"), _moment(f"{year + 1}-01-01")
        if last <= since or until <= first:
            continue
        _open(page, f"{site}/orders?year={year}")
        count = int(page.locator("#count").inner_text())
        spent = _cents(page.locator("#spent").inner_text())
        seen = set()
        for order in _all_pages(page):
            seen.add(order["id"])
            if since <= _moment(order["placed_at"]) < until:
                run.record(STREAM, order)
        if since <= first and last <= until:  # The shop's figures are for whole years.
            about = {
                "stream": STREAM,
                "period": _period(first, last),
                "label": "the year's summary",
            }
            sums = {"measure": "sum", "field": "total_cents", "value": spent}
            totals = [about | {"value": count}, about | sums]
            run.send("PROGRESS", message=f"Totals of {year}", source_totals=totals)
        period = _period(max(first, since), min(last, until))
        if len(seen) == count:
            _covered(run, period)
        else:
            run.send(
                "SKIP_RESULT",
                stream=STREAM,
                reason="orders_missing",
                message=f"The shop counts {count} orders in {year}, and lists {len(seen)}.",
                time_range=period,
                recovery_hint="retry_by_runtime",
            )
    # The list of years is the shop's word that there is nothing before or after them.
    _covered(run, {"until": f"{years[0]}-01-01T00:00:00Z"})
    _covered(run, {"since": f"{years[-1] + 1}-01-01T00:00:00Z"})


def _all_pages(page: Page) -> Iterator[Json]:
    while True:
        for order in page.locator(".order").evaluate_all(_ORDERS_ON_THE_PAGE):
            yield order | {"total_cents": _cents(order["total_cents"])}
        following = page.locator("a[rel=next]")
        if not following.count():
            return
        _open(page, urljoin(page.url, following.get_attribute("href")))


def _open(page: Page, url: str) -> None:
    """A login page has no orders either, and must not pass for the end of the list."""
    page.goto(url)
    if shown_owner(page) is None:
        message = "The shop ended the session in the middle of the run. Sync again."
        raise Failure("session_ended", message, "retry_by_runtime")


def _covered(run: Run, period: Json) -> None:
    run.send("PROGRESS", message="Covered", covered=[{"stream": STREAM, "time_range": period}])


def _period(since: datetime, until: datetime) -> Json:
    return {"since": since.isoformat(), "until": until.isoformat()}


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _cents(text: str) -> int:
    return int(Decimal(text.replace("$", "").replace(",", "")) * 100)
