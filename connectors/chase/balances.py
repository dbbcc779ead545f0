"""The balances in Chase's files, as balances at the end of a day.

A download can start or stop in the middle of a day. Rows of such a day that only other files have
are added to its balance.
"""

from collections import Counter
from datetime import date
from itertools import pairwise

from ..kit.books.book import Point
from ..kit.books.documents import Document, Line, day_sums
from ..kit.books.periods import DAY, POSTING_DELAY, Period


def chain(lines: list[Line]) -> list[tuple[date, int, int]]:
    """Day, balance before and balance after each settled row, oldest first.

    Chase lists the newest first, and a spreadsheet may have turned that round.
    """
    links = [(x.day, x.balance - x.cents, x.balance) for x in lines if x.balance is not None]
    orders = (sorted(order, key=lambda link: link[0]) for order in (links[::-1], links))
    return min(orders, key=lambda order: sum(a[2] != b[1] for a, b in pairwise(order)))


def running_points(document: Document, merged: Counter[date]) -> list[Point]:
    lines = document.lines()
    links = chain(lines)
    if not links:
        return []
    own = day_sums(lines)
    (first, opening, _), (last, _, closing) = links[0], links[-1]
    if first != last:
        opening -= merged[first] - own[first]
    # Before a break it is unknown whether the day had ended.
    ends = [(a[0], a[2]) for a, b in pairwise(links) if a[0] != b[0] and a[2] == b[1]]
    if first == last and merged[last] != own[last]:
        return []  # The other rows of its only day may come before it or after.
    return [(first - DAY, opening), *ends, (last, closing + merged[last] - own[last])]


def ledger_points(document: Document, merged: Counter[date]) -> list[Point]:
    """The ledger balance is that of the download, so it counts only if the rows reach that day."""
    window, day = document.window, document.as_of
    if document.closing is None or not window or window.last < day:
        return []
    own = day_sums(document.lines())
    recent = Period(max(window.first, day - POSTING_DELAY), day)
    posted_since = sum(merged[d] - own[d] for d in merged if recent.holds(d))
    dated_ahead = sum(cents for d, cents in own.items() if d > day)
    return [(day, document.closing + posted_since - dated_ahead)]
