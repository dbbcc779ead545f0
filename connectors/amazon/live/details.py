"""Opening the page of each order that is new, or whose card has changed."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta

from ...kit import Run
from ...kit.browser import Browser, PageError, period_of
from .seen import Seen
from .shown import Order, is_digital
from .site import order_address

_STREAM = "order_items"
_FAILURES_PER_CHECK = 3
_MOST_FAILURES_IN_A_ROW = 40


def unread(run: Run, seen: Seen, cards: Iterable[Order]) -> list[Order]:
    """Those that failed before come last, so that they cannot hold up the others for ever."""
    second_ids, failed = {order.digital_id for order in seen.orders()}, seen.failed_ids()
    scopes = [run.streams[name] for name in ("orders", _STREAM) if run.wants(name)]
    return [
        card
        for card in sorted(cards, key=lambda card: card.id in failed)
        if card.id not in second_ids
        and not seen.has_page(card)
        and any(scope.touches(_day_of(card)) for scope in scopes)
    ]


def read_order_pages(browser: Browser, seen: Seen, waiting: list[Order]) -> None:
    """Each order leaves `waiting` once it has its page or a gap."""
    failures = 0
    while waiting and failures < _MOST_FAILURES_IN_A_ROW:
        card = waiting[0]
        error = _read(browser, seen, card)
        waiting.pop(0)
        if error is None:
            failures = 0
            continue
        browser.run.skip(
            _STREAM,
            error.code,
            f"The order {card.id} may lack items and amounts. {error.message}",
            locator=f"order {card.id}",
            time_range=_day_of(card),
            hint=error.hint,
        )
        if error.code not in ("not_found", "wrong_page"):  # Those cost no waiting and no retries.
            failures += 1
            if failures % _FAILURES_PER_CHECK == 0:
                browser.start()  # It ends the run if the site as a whole is failing.


def report_unread(run: Run, waiting: list[Order]) -> None:
    for year, count in sorted(Counter(int((card.day or "")[:4]) for card in waiting).items()):
        run.skip(
            _STREAM,
            "order_pages_unread",
            f"The pages of {count} orders of {year} were not opened, as the run had to stop. They"
            " have only what their list shows. The next sync goes on with them.",
            locator=f"year-{year}",
            time_range=period_of(year),
            hint="retry_by_runtime",
        )


def _read(browser: Browser, seen: Seen, card: Order) -> PageError | None:
    errors = []
    for address in filter(None, (order_address(card.id or ""), card.own_page)):
        try:
            page, error = browser.read("order", address), None
        except PageError as raised:
            page, error = raised.partial, raised
        if page and not _is_page_of(card, page):
            message = "Amazon showed another order's page in its place. Sync again later."
            page, error = None, PageError("wrong_page", message, "retry_by_runtime")
        seen.add_page(card, page, is_whole=error is None)
        if error is None:
            return None
        errors.append(error)
    return errors[0]


def _is_page_of(card: Order, page: Order) -> bool:
    if page.id in (None, card.id, card.digital_id):
        return True
    may_have_two_ids = is_digital(page.id or "") and not (
        card.digital_id or is_digital(card.id or "")
    )
    return may_have_two_ids and (page.day, page.total) == (card.day, card.total)


def _day_of(card: Order) -> dict[str, str]:
    day = date.fromisoformat(card.day or "")
    return {"since": f"{day}T00:00:00Z", "until": f"{day + timedelta(days=1)}T00:00:00Z"}
