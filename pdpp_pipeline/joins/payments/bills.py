"""A shop's orders, the bills that their lines could make up, and the charges that may pay them.

A shop charges as it ships: for each parcel, each day's parcels, or several at once. A bill is a
group of lines that one charge may have paid. Days are counted from 1970, and money out is negative.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

_MOST_LINES = 10  # Beyond this, some group of lines adds up to almost anything.


@dataclass(eq=False, slots=True)
class Line:
    """An item, a refund, or a charge that the shop lists."""

    day: int
    amount: int
    parcel: str | None = None
    hour: int | None = None  # Of shipping, in UTC.
    is_listed: bool = False
    other_orders: tuple["Order", ...] = ()  # That a listed charge paid as well.
    is_open: bool = True  # No charge has paid it yet.


@dataclass(eq=False, slots=True)
class Order:
    number: int
    id: str
    day: int
    currency: str | None
    cards: frozenset[str]  # Last four digits.
    has_voucher: bool  # A gift card or points paid a part that the shop does not state.
    only_voucher: bool
    is_digital: bool
    items: list[Line] = field(default_factory=list)
    refunds: list[Line] = field(default_factory=list)
    listed: list[Line] = field(default_factory=list)

    def settle(self, amount: int) -> None:
        """Closes the lines that a known charge or refund paid. An odd charge closes all items."""
        lines = open_lines(self.items if amount < 0 else self.refunds)
        bills = (bill for by in GROUPINGS for bill in grouped(self, lines, by))
        paid = next((bill.lines for bill in bills if bill.amount == amount), None)
        for line in paid or (lines if amount < 0 else ()):
            line.is_open = False

    @property
    def owed(self) -> int:
        return sum(line.amount for line in open_lines(self.items))


class Charge(NamedTuple):
    payment: int
    account: int
    day: int  # Of the purchase, where the bank gives it.
    posted: int
    amount: int
    currency: str | None
    is_digital: bool
    text: str


class Bill(NamedTuple):
    orders: tuple[Order, ...]
    lines: tuple[Line, ...]
    day: int
    amount: int

    @classmethod
    def of(cls, order: Order, lines: Sequence[Line]) -> "Bill":
        orders = order, *lines[0].other_orders
        if len(lines) == 1:
            return cls(orders, (lines[0],), lines[0].day, lines[0].amount)
        return cls(orders, tuple(lines), max(map(BY_DAY, lines)), sum(map(_AMOUNT, lines)))

    @property
    def is_listed(self) -> bool:
        return self.lines[0].is_listed

    def local_day(self, midnight: int) -> int:
        """If the day begins at this hour of UTC."""
        return max(x.day + (0 if x.hour is None else (x.hour - midnight) // 24) for x in self.lines)


Grouping = Callable[[Line], object]
BY_DAY, _AMOUNT = attrgetter("day"), attrgetter("amount")
BY_PARCEL: Grouping = attrgetter("day", "parcel")
EACH_ALONE: Grouping = id
GROUPINGS: tuple[Grouping, ...] = (BY_DAY, BY_PARCEL, lambda _: None, EACH_ALONE)
CountCharges = Callable[[Bill], int]  # How many unlinked charges fit a bill.


def open_lines(lines: Iterable[Line]) -> list[Line]:
    return [line for line in lines if line.is_open]


def grouped(order: Order, lines: Iterable[Line], by: Grouping) -> list[Bill]:
    if len(lines := open_lines(lines)) < 2:
        return [Bill.of(order, lines)] if lines else []
    groups = defaultdict(list)
    for line in lines:
        groups[by(line)].append(line)
    return [Bill.of(order, group) for group in groups.values()]


def whole_bills(order: Order, fitting: CountCharges) -> list[Bill]:
    """By the first usual grouping whose bills all have a charge."""
    for by in GROUPINGS if len(order.items) > 1 else (EACH_ALONE,):
        bills = grouped(order, order.items, by)
        amounts = [bill.amount for bill in bills]
        if all(fitting(bill) >= amounts.count(bill.amount) for bill in bills):
            return bills
    return []


def partial_bills(order: Order, lines: list[Line], fitting: CountCharges) -> Iterator[Bill]:
    """Groups of the lines that have a charge and do not overlap, the largest first."""
    by = BY_PARCEL if len(open_lines(lines)) > _MOST_LINES else EACH_ALONE
    units = [bill.lines for bill in grouped(order, lines, by)]
    used: set[Line] = set()
    for size in range(len(units) if len(units) <= _MOST_LINES else 2, 0, -1):
        for group in combinations(units, size):
            bill = Bill.of(order, [line for unit in group for line in unit])
            if used.isdisjoint(bill.lines) and fitting(bill):
                used.update(bill.lines)
                yield bill


def combined_bills(orders: Iterable[Order]) -> Iterator[Bill]:
    """Each two orders' shipments of one day."""
    together = defaultdict(list)
    for order in orders:
        for bill in grouped(order, order.items, BY_DAY):
            together[bill.day, order.cards, order.currency].append(bill)
    for bills in together.values():
        for a, b in combinations(bills[:_MOST_LINES], 2):
            yield Bill(a.orders + b.orders, a.lines + b.lines, a.day, a.amount + b.amount)
