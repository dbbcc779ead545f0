"""One visit to a bank's site: a queue of steps, of which each is done or becomes a gap."""

import random
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

from ..browser import Browser, Page, PageError, Site, browse, require_account
from ..index import Index
from ..rows import Rows
from ..tables import report_cell
from .dashboard import own_digits, read_dashboard
from .documents import Document, Label
from .fetched import Fetched, FetchedStore
from .listing import ListedAccount, Listing, wait_for_listing
from .periods import Period

GROUND = "the bank's site"
NO_ACCOUNT = ""  # The family of the rows that a step puts itself, and no book.
_UNFINISHED = "unfinished"
# Each of these takes a whole timeout to show, and will show again in the steps that are alike.
_SLOW_TO_FAIL = ("selector_missing", "unknown_page", "server_error")
_TRIES_OF_A_KIND = 3
_NOT_REACHED = PageError("not_reached", "The run ended first. Sync again.", "retry_by_runtime")


class Step(NamedTuple):
    """`do` may be started again after a sign-in. It gives the steps that follow from it."""

    stream: str
    locator: str
    do: Callable[[], Iterable["Step"] | None]
    period: Period | None = None  # The days that are missing if it fails.
    kind: str | None = None  # Shared by the steps that use the same controls.


class Visit:
    browser: Browser

    def __init__(self, index: Index, store: FetchedStore, known: list[Document]) -> None:
        self.run, self.store, self.rows, self.today = index.run, store, Rows(index), store.today
        self.known = known  # From before this visit.
        self.accounts: list[ListedAccount] = []
        self.is_afresh = not any(index.landed.values())
        self.valid_after = 0  # The entries of the store up to this number are to be fetched again.
        self._index = index
        self._showing: str | None = None
        self._dashboard: Listing[ListedAccount] = Listing()

    def make(self, site: Site, steps: "Steps") -> bool:
        """Whether the session and the account were found right."""

        def read(browser: Browser) -> None:
            self.browser = browser
            self._begin()
            self._list_accounts()
            self._work(deque(steps(self)))
            if unfinished := self.store.entries.get(_UNFINISHED):
                self.store.remove(unfinished)
            self.run.covered(GROUND)

        return browse(self.run, site, read, check_account=self._check_account)

    def asked(self, stream: str) -> Period | None:
        """The days of a stream that this run wants, up to today."""
        if not (stream in self.run.streams and self.run.wants(stream)):
            return None
        since, until = self.run.streams[stream].since, self.run.streams[stream].until
        last = (until - until.resolution).date() if until else self.today
        first, last = since.date() if since else date.min, min(last, self.today)
        return Period(first, last) if first <= last else None

    def wants(self, stream: str, day: date) -> bool:
        return bool((days := self.asked(stream)) and days.holds(day))

    def open(self, path: str) -> None:
        self._showing = None
        self.browser.open(path)
        self._showing = path

    def stay_at(self, path: str) -> None:
        """Open it unless the step before has left it open."""
        if self._showing != path:
            self.open(path)

    def listed(
        self,
        kind: str,
        stream: str,
        *,
        of: ListedAccount | None = None,
        reader: Callable[[Page], Listing[Any]] | None = None,
    ) -> Listing[Any]:
        """What the open page lists. All else on the list is reported."""
        listing = wait_for_listing(self.browser, kind, reader)
        page = f"{kind} of {of.label.last_four}" if of else kind
        self._report(listing, stream, page)
        if listing.problem:
            self.gap(stream, f"a part of the {page}", listing.problem)
        return listing

    def _report(self, listing: Listing[Any], stream: str, page: str) -> None:
        reading = self._index.unrecognised.reading(f"page {page}", GROUND)
        for part in listing.unknown:
            report_cell(reading, part, page, (stream, {}))
        for reason, count in listing.left_out.items():
            self.run.left_out(stream, reason, count)

    def gap(
        self, stream: str, locator: str, error: PageError, period: Period | None = None
    ) -> None:
        """Without a period it is of all that was asked for, so a like run can close it."""
        scope = self.run.streams[stream]
        bounds = {"since": scope.since, "until": scope.until}
        asked = {name: moment.isoformat() for name, moment in bounds.items() if moment}
        period = period and period.within(self.asked(stream) or period)
        self.run.skip(
            stream,
            error.code,
            f"Not collected: {locator}{f', {period}' if period else ''}. {error.message}",
            ground=GROUND,
            locator=locator,
            time_range=period.on_wire() if period else asked or None,
            hint=error.hint,
        )

    def _check_account(self, browser: Browser) -> None:
        self._dashboard = read_dashboard(browser)
        held = {d.label.last_four for d in self.known if d.label.last_four and not d.label.doubtful}
        require_account(self.run, own_digits(self.run, self._dashboard, held))

    def _begin(self) -> None:
        """A run from no cursor asks for all again, but for what a failed one before it has got."""
        if self.is_afresh and _UNFINISHED not in self.store.entries:
            self.store.add(Fetched(_UNFINISHED, self.today, Label()))
        if unfinished := self.store.entries.get(_UNFINISHED):
            self.valid_after = unfinished.number
        self._showing = self.browser.site.home

    def _list_accounts(self) -> None:
        self._report(self._dashboard, "accounts", "accounts")
        if problem := self._dashboard.problem:
            for stream in ("accounts", "transactions"):
                self.gap(stream, "a part of the accounts", problem)
        seen: Counter[tuple[str | None, str | None]] = Counter()
        for account in self._dashboard.items:
            label = account.label
            seen[key := (label.last_four, label.mark or label.kind)] += 1
            if seen[key] == 1:
                self.accounts.append(account)
                self.store.note(account, "listed")
            else:
                message = "An account of its kind has the same last four digits. Use its exports."
                problem = PageError("account_ambiguous", message, "manual_action_required")
                self.gap("transactions", f"account {key[0]} ({seen[key]})", problem)

    def _work(self, queue: deque[Step]) -> None:
        in_a_row: dict[str | None, list[PageError]] = {}
        try:
            while queue:
                step, following = queue[0], []
                failed = in_a_row.setdefault(step.kind, []) if step.kind else []
                try:
                    if len(failed) >= _TRIES_OF_A_KIND:
                        raise failed[-1]
                    following = self.browser.attempt(lambda: list(self._do(queue[0])))
                    failed.clear()
                except PageError as error:
                    self.gap(step.stream, step.locator, error, step.period)
                    failed += [error] if error.code in _SLOW_TO_FAIL else []
                queue.popleft()
                if step.kind and len(failed) == 1:
                    _shuffle_first(queue, step.kind)
                queue.extendleft(reversed(following))
        finally:
            for step in queue:
                self.gap(step.stream, step.locator, _NOT_REACHED, step.period)

    def _do(self, step: Step) -> Iterator[Step]:
        try:
            yield from step.do() or ()
        except Exception:
            self._showing = None
            raise


def _shuffle_first(queue: deque[Step], kind: str) -> None:
    """Or a few steps that always fail would hold up those behind them in every run."""
    alike = []
    while queue and queue[0].kind == kind:
        alike.append(queue.popleft())
    queue.extendleft(random.sample(alike, len(alike)))


Steps = Callable[[Visit], Iterable[Step]]
