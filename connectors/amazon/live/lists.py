"""Walking the lists of orders, a year at a time."""

from collections.abc import Iterator

from ...kit.browser import Browser, PageError, cover_unlisted, period_of, years_asked
from .list_page import PAGE_SIZE, OrderList
from .seen import Seen
from .shown import Order
from .site import FIRST_YEAR, THIS_YEAR, list_address

_ARCHIVE = "archived"
_FAILURES_IN_A_ROW = 3
_STREAMS = ("orders", "order_items")


class Walk:
    """One list, from its first page to its last."""

    def __init__(self, browser: Browser, period: str, *, digital: bool = False) -> None:
        self.name = f"{period}, digital" if digital else period
        self.ids: set[str] = set()
        self.count: int | None = None
        self.errors: list[PageError] = []
        self._browser, self._period, self._digital = browser, period, digital

    def pages(self) -> Iterator[OrderList]:
        """The addresses are counted out, since the site's own links can lack the year."""
        start = failures = 0
        while failures < _FAILURES_IN_A_ROW:
            page = self._read(start)
            orders = page.orders if page else []
            has_new = any(order.id not in self.ids for order in orders)
            self.ids.update(order.id or "" for order in orders)
            if page:
                self.count = page.stated if self.count is None else self.count
                yield page
            has_failed = page is None or (not orders and bool(self.errors))
            failures = failures + 1 if has_failed else 0
            stated = page.next_start if page else None
            start = stated if stated and start < stated < start + PAGE_SIZE else start + PAGE_SIZE
            has_more = len(orders) >= PAGE_SIZE if self.count is None else start < self.count
            if not ((has_new or has_failed) and (has_more or (page and page.has_next))):
                return

    def _read(self, start: int) -> OrderList | None:
        address = list_address(self._period, start, digital=self._digital)
        try:
            page: OrderList | None = self._browser.read("list", address)
        except PageError as error:
            self.errors.append(error)
            page = error.partial
        return page

    @property
    def problem(self) -> PageError | None:
        """Once the site's own count is met, a page that was not understood hid no order."""
        if self.count is not None and len(self.ids) >= self.count:
            return None
        if self.count is None:
            return next(iter(self.errors), None)
        message = f"Amazon counts {self.count} orders in {self.name}, and lists {len(self.ids)}."
        if cause := next(iter(self.errors), None):
            return PageError(cause.code, f"{message} {cause.message}", cause.hint)
        return PageError("orders_missing", message, "retry_by_runtime")


class Lists:
    def __init__(self, browser: Browser, seen: Seen) -> None:
        self.cards: dict[str, Order] = {}  # Those of this run, newest first.
        self._browser, self._run, self._seen = browser, browser.run, seen
        self._periods: set[str] = set()

    def read(self) -> None:
        self._periods.update(self._first_page_periods())
        for year in range(THIS_YEAR, FIRST_YEAR - 1, -1):
            # Until a page has shown the list of years, each is tried.
            is_listed = not self._years or year in self._years or year == THIS_YEAR
            if is_listed and any(years_asked(self._run, stream, [year]) for stream in _STREAMS):
                self._read_year(year)
        if _ARCHIVE in self._periods:
            self._read(Walk(self._browser, _ARCHIVE), None)
            self._run.covered(_ARCHIVE, "orders")
        for stream in _STREAMS:
            years = self._years or {*range(FIRST_YEAR, THIS_YEAR)}
            cover_unlisted(self._run, stream, {*years, THIS_YEAR})

    def _first_page_periods(self) -> list[str]:
        """So that a backfill opens no year that the account does not have."""
        if years_asked(self._run, "orders", [THIS_YEAR]):
            return []
        first = next(Walk(self._browser, f"year-{THIS_YEAR}").pages(), None)
        return first.periods if first else []

    @property
    def _years(self) -> set[int]:
        names = (period.removeprefix("year-") for period in self._periods)
        return {int(name) for name in names if name.isdecimal()}

    def _read_year(self, year: int) -> None:
        plain = Walk(self._browser, f"year-{year}")
        self._read(plain, year)
        if plain.count is not None or not plain.problem:
            self._seen.note_count(year, plain.count, plain.ids)
        self._read(Walk(self._browser, f"year-{year}", digital=True), year)
        for stream in _STREAMS:  # What is still missing from it has a gap of its own.
            self._run.covered_period(stream, period_of(year))

    def _read(self, walk: Walk, year: int | None) -> None:
        for page in walk.pages():
            self._periods.update(page.periods)
            new = {card.id or "": card for card in page.orders if card.id not in self.cards}
            self._seen.add_cards(new.values())
            self.cards |= new
        problem = walk.problem
        # Amazon has been withdrawing the archive.
        if problem and not (year is None and problem.code == "not_found"):
            self._run.skip(
                "orders",
                problem.code,
                problem.message,
                ground=None if year else walk.name,
                locator=walk.name,
                time_range=period_of(year) if year else None,
                hint=problem.hint,
            )
