"""Which days of an account to ask the site for, and what to ask next when it gives fewer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from ..browser import PageError
from .fetched import Fetched
from .listing import ListedAccount
from .periods import DAY, OVERLAP, POSTING_DELAY, Period, months_before, without
from .visit import Step, Visit

# A site's limit is known only roughly, so a refusal of its earliest month is no gap.
_DOUBTFUL = timedelta(31)


class RangeRefused(PageError):
    def __init__(self) -> None:
        message = "The site does not give these days. Download them by hand, or their statements."
        super().__init__("range_refused", message, "manual_action_required")


class TooManyRows(PageError):
    def __init__(self) -> None:
        message = "One day has more rows than the site puts in a download."
        super().__init__("download_cut_short", message, "not_retriable")


@dataclass(frozen=True)
class Ranges:
    months: int  # How far back the site's downloads reach.
    # Stores an account's downloads for these days, and says which days the site gave.
    download: Callable[[Visit, ListedAccount, Period], Period]

    def steps(self, visit: Visit, *streams: str) -> Iterator[Step]:
        """For the first of `streams` that the run wants."""
        stream = next(filter(visit.asked, streams), None)
        if not (stream and (asked := visit.asked(stream))):
            return
        reach = self._reach(visit)
        _report_out_of_reach(visit, stream, asked, reach)
        if wanted := asked.within(reach):
            for account in visit.accounts:
                for days in without([wanted], visit.store.answered(account, visit.valid_after)):
                    overlapping = days.widened(OVERLAP).within(wanted) or days
                    yield self._step(visit, stream, account, overlapping)

    def _reach(self, visit: Visit) -> Period:
        return Period(months_before(visit.today, self.months) + DAY, visit.today)

    def _step(self, visit: Visit, stream: str, account: ListedAccount, days: Period) -> Step:
        locator = f"account {account.label.last_four}"

        def do() -> Iterator[Step]:
            return map(partial(self._step, visit, stream, account), self._ask(visit, account, days))

        return Step(stream, locator, do, days, kind=locator)

    def _ask(self, visit: Visit, account: ListedAccount, days: Period) -> list[Period]:
        """Gives the ranges that must be asked for next."""
        try:
            given = self.download(visit, account, days)
        except TooManyRows:
            if days.first == days.last:
                raise
            return _halves(days)
        except RangeRefused:
            certain = self._reach(visit).first + _DOUBTFUL
            if days.first >= certain:
                raise
            return without([days], [Period(days.first, certain - DAY)])
        visit.store.note(account, f"given {given}", window=given)
        # The site's day may not have begun yet. The next run asks for the last week anyway.
        recent = visit.today - POSTING_DELAY
        return [rest for rest in without([days], [given]) if rest.first < recent]


def store_download(visit: Visit, entry: Fetched) -> Period:
    """Gives the days that it covers, of those that were asked for."""
    visit.store.add_download(entry)
    if entry.rejected:
        message = (
            f"{entry.rejected} row(s) of {entry.name} cannot be read, and are in the stream "
            "`unrecognised`. The others have landed. The next sync asks for these days again."
        )
        raise PageError("malformed_row", message, "retry_by_runtime")
    window = entry.documents[0].window
    if not (given := window and entry.asked and window.within(entry.asked)):
        raise RangeRefused
    return given


def _halves(days: Period) -> list[Period]:
    length = days.last - days.first
    middle = days.first + length // 2
    shared = OVERLAP if length > 4 * OVERLAP else timedelta()
    return [Period(days.first, middle + shared), Period(middle + DAY, days.last)]


def _report_out_of_reach(visit: Visit, stream: str, asked: Period, reach: Period) -> None:
    """Only a backfill names such days. A sync takes an account's first day for its beginning."""
    scope = visit.run.streams[stream]
    if scope.since and scope.until:
        message = "The site's downloads do not reach so far back. Add exports of these days."
        error = PageError("out_of_reach", message, "manual_action_required")
        covered = [document.window for document in visit.known if document.window]
        for days in without([asked], [reach, *covered]):
            visit.gap(stream, "all accounts", error, days)
