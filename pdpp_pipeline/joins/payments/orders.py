"""Ties a shop's charges and refunds to its orders.

A shop charges as it ships: for each parcel, each day's parcels, or several at once. So the lines
of an order are grouped into bills, and each step pairs bills with the charges that are left,
the best evidence first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple

from pdpp_pipeline.joins.payments.assignment import Delays, assign

_CHARGE_DAYS, _REFUND_DAYS, _RETURN_DAYS = 8, 14, 120
_TOO_CLOSE = 6  # A lead that stands for odds of under two to one.
_MOST_LINES = 10  # Beyond this, some group of lines adds up to almost anything.


@dataclass(eq=False, slots=True)
class Line:
    """An item, a refund or a charge that the shop lists. Money out is negative."""

    day: int
    amount: int
    parcel: str | None = None
    hour: int | None = None  # Of shipping, in UTC.
    is_open: bool = True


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
    lines: list[Line] = field(default_factory=list)
    refunds: list[Line] = field(default_factory=list)
    are_lines_charges: bool = False


class Charge(NamedTuple):
    payment: int
    account: int
    day: int  # Of the purchase, where the bank gives it.
    posted: int
    amount: int
    currency: str | None
    is_digital: bool
    text: str


class Link(NamedTuple):
    payment: int
    order: int
    certainty: str
    reason: str


class _Bill(NamedTuple):
    orders: tuple[Order, ...]
    lines: tuple[Line, ...]
    day: int
    amount: int


def _bill(order: Order, lines: Sequence[Line]) -> _Bill:
    return _Bill((order,), tuple(lines), max(x.day for x in lines), sum(x.amount for x in lines))


def _delay(bill: _Bill, charge: Charge, midnight: int) -> int:
    """Days from shipping to the charge, if the bank's day begins at this hour of UTC."""
    days = (x.day + (0 if x.hour is None else (x.hour - midnight) // 24) for x in bill.lines)
    return charge.day - max(days)


def _grouped(order: Order, lines: Iterable[Line], by: Callable[[Line], object]) -> list[_Bill]:
    groups = defaultdict(list)
    for line in lines:
        groups[by(line)].append(line)
    return [_bill(order, group) for group in groups.values()]


_BY_DAY = attrgetter("day")
_GROUPINGS: tuple[Callable[[Line], object], ...] = (
    *(_BY_DAY, attrgetter("day", "parcel")),
    *(lambda _: None, id),
)


def open_lines(lines: Iterable[Line]) -> list[Line]:
    return [line for line in lines if line.is_open]


class Shop:
    def __init__(
        self,
        orders: Iterable[Order],
        charges: Iterable[Charge],
        accounts_of_card: dict[str, set[int]],
        kept_apart: set[tuple[int, int]],
    ) -> None:
        self._orders = [order for order in orders if not order.only_voucher]
        self.unlinked = {charge.payment: charge for charge in charges}
        self.accounts_of_card = dict(accounts_of_card)
        self._kept_apart = kept_apart
        self._by_amount: dict[int, list[Charge]] = defaultdict(list)
        for charge in self.unlinked.values():
            self._by_amount[charge.amount].append(charge)
        self._delays: dict[tuple[int, bool], Delays] = {}
        self._midnight = 0
        self.links: list[Link] = []
        self.tied: set[int] = set()

    def link_by_owner(self, payment: int, order: Order) -> None:
        self._claim(payment, order, "owner", "joined by the owner")

    def match(self) -> None:
        by_id = {order.id: order for order in self._orders}
        for charge in list(self.unlinked.values()):
            for order in filter(None, map(by_id.get, charge.text.split())):
                if (charge.payment, order.number) not in self._kept_apart:
                    self._claim(charge.payment, order, "certain", "it names the order")
        self._learn_cards()
        orders = [order for order in self._orders if self.may_be_ours(order)]
        self._pair(self._whole(orders), "the amount of a shipment, on its day")
        for _ in range(2):
            self._pair(self._partial(orders, "lines"), "the amount of some of its items")
        self._pair(self._combined(orders), "the sum of two orders shipped together", "likely")
        self._pair_vouchers(orders)
        refunds = (b for o in self._orders for b in _grouped(o, open_lines(o.refunds), id))
        self._pair(refunds, "the amount of a refund, on its day")
        self._pair(self._partial(self._orders, "refunds"), "the sum of some of its refunds")
        self._pair_returns(orders)

    def _claim(self, payment: int, order: Order, certainty: str, reason: str) -> None:
        self.links.append(Link(payment, order.number, certainty, reason))
        if charge := self.unlinked.pop(payment, None):
            lines = open_lines(order.lines if charge.amount < 0 else order.refunds)
            bills = (bill for by in _GROUPINGS for bill in _grouped(order, lines, by))
            for line in next((b.lines for b in bills if b.amount == charge.amount), lines):
                line.is_open = False

    def may_be_ours(self, order: Order) -> bool:
        return not order.cards or any(card in self.accounts_of_card for card in order.cards)

    def _fits(self, bill: _Bill, charge: Charge, days: int | None = None) -> bool:
        order = bill.orders[0]
        if bill.amount > 0:
            first, last = bill.day - 3, bill.day + _REFUND_DAYS
        else:
            first, last = order.day - 1, bill.day + (days or _CHARGE_DAYS)  # The shop's day is UTC.
        if not first <= charge.day <= last or charge.payment not in self.unlinked:
            return False
        return (
            (order.currency == charge.currency or None in (order.currency, charge.currency))
            and (order.is_digital or not charge.is_digital)
            and (
                not order.cards
                or any(charge.account in self.accounts_of_card.get(c, ()) for c in order.cards)
            )
            and not any((charge.payment, o.number) in self._kept_apart for o in bill.orders)
        )

    def _candidates(self, bill: _Bill) -> list[Charge]:
        return [c for c in self._by_amount.get(bill.amount, ()) if self._fits(bill, c)]

    def _learn_cards(self) -> None:
        """A debit card's digits are not its account's. The charges for its orders tell which."""
        strangers = defaultdict(list)
        for order in self._orders:
            for card in order.cards - self.accounts_of_card.keys():
                strangers[card].append(order)
        if not strangers or not self.unlinked:
            return
        ours = list(self._whole(o for o in self._orders if o.cards and self.may_be_ours(o)))
        taken = set(assign(self._edges(ours, self._candidates), bool, bool).chosen)
        days = defaultdict(list)
        for charge in self.unlinked.values():
            days[charge.account].append(charge.day)
        spans = {account: (min(d) - _CHARGE_DAYS, max(d) + 1) for account, d in days.items()}
        for card, orders in strangers.items():
            self.accounts_of_card[card] = set(spans)
            hits: Counter[int] = Counter()
            for order in orders:
                bills = (b for by in _GROUPINGS[:3] for b in _grouped(order, order.lines, by))
                found = (c for bill in bills for c in self._candidates(bill))
                hits.update({c.account for c in found if c.payment not in taken})
            priced = [order.day for order in orders if not order.has_voucher]
            self.accounts_of_card[card] = {
                account
                for account, count in hits.items()
                if 2 * count > sum(spans[account][0] <= day <= spans[account][1] for day in priced)
            }
            if not self.accounts_of_card[card]:
                del self.accounts_of_card[card]

    def _whole(self, orders: Iterable[Order]) -> Iterator[_Bill]:
        """For each order, the first usual grouping whose bills all have a charge."""
        for order in orders:
            lines = open_lines(order.lines)
            if len(lines) == 1 or order.are_lines_charges:
                yield from _grouped(order, lines, id)
                continue
            for by in _GROUPINGS:
                bills = _grouped(order, lines, by)
                needed = Counter(bill.amount for bill in bills)
                if all(len(self._candidates(bill)) >= needed[bill.amount] for bill in bills):
                    yield from bills
                    break

    def _partial(self, orders: Iterable[Order], side: str) -> Iterator[_Bill]:
        """Groups of an order's lines that have a charge and do not overlap, the largest first."""
        for order in orders:
            lines = open_lines(getattr(order, side))
            units = [(line,) for line in lines]
            if len(units) > _MOST_LINES:
                units = [bill.lines for bill in _grouped(order, lines, _GROUPINGS[1])]
            largest = len(units) if len(units) <= _MOST_LINES else 2
            used: set[Line] = set()
            for size in range(largest, 0, -1):
                for group in combinations(units, size):
                    bill = _bill(order, [line for unit in group for line in unit])
                    if used.isdisjoint(bill.lines) and self._candidates(bill):
                        used.update(bill.lines)
                        yield bill

    def _combined(self, orders: Iterable[Order]) -> Iterator[_Bill]:
        together = defaultdict(list)
        for order in orders:
            for bill in _grouped(order, open_lines(order.lines), _BY_DAY):
                together[bill.day, order.cards, order.currency].append(bill)
        for bills in together.values():
            for a, b in combinations(bills[:_MOST_LINES], 2):
                yield _Bill(a.orders + b.orders, a.lines + b.lines, a.day, a.amount + b.amount)

    def _pair_vouchers(self, orders: Iterable[Order]) -> None:
        """What a gift card leaves to pay is unknown, so any smaller charge on the day may be it."""
        by_day = defaultdict(list)
        for charge in self.unlinked.values():
            by_day[charge.day].append(charge)

        def candidates(bill: _Bill) -> list[Charge]:
            order = bill.orders[0]
            owed = sum(line.amount for line in open_lines(order.lines))
            near = (c for day in range(bill.day - 2, bill.day + 7) for c in by_day.get(day, ()))
            return [c for c in near if owed < c.amount < 0 and self._fits(bill, c)]

        bills = (
            bill
            for order in orders
            if order.has_voucher
            for bill in _grouped(order, open_lines(order.lines), _BY_DAY)
        )
        self._pair(bills, "what was left to pay after a gift card", "likely", candidates)

    def _pair_returns(self, orders: Iterable[Order]) -> None:
        """A credit that the shop's refunds do not list may be the price of one earlier item."""
        credits = {charge.amount for charge in self.unlinked.values() if charge.amount > 0}
        found: dict[int, set[int]] = defaultdict(set)
        for order in orders if credits else ():
            prices = {line.amount for line in order.lines} | {sum(x.amount for x in order.lines)}
            for price in prices if not order.refunds else ():
                bill = _Bill((order,), (), order.day, price)
                for charge in self._by_amount.get(-price, ()):
                    if self._fits(bill, charge, _RETURN_DAYS):
                        found[charge.payment].add(order.number)
        for payment, numbers in found.items():
            if len(numbers) == 1:
                del self.unlinked[payment]
                self.links.append(
                    Link(payment, *numbers, "likely", "the price of one of its items")
                )

    def _learn_delays(self, options: Iterable[tuple[_Bill, list[Charge]]]) -> None:
        sure = [(bill, charges[0]) for bill, charges in options if len(charges) == 1]
        if not self._delays:
            # The shop's day is UTC. The bank's begins at the hour that makes the delays most alike.
            def agreement(hour: int) -> tuple[int, int]:
                delays = Counter((c.account, _delay(bill, c, hour)) for bill, c in sure[:500])
                return sum(count**2 for count in delays.values()), -abs(hour)

            self._midnight = max(range(-12, 11), key=agreement)
        seen: dict[tuple[int, bool], Counter[int]] = defaultdict(Counter)
        for bill, charge in sure:
            seen[charge.account, bill.amount > 0][_delay(bill, charge, self._midnight)] += 1
        for habit, days in seen.items():
            self._delays.setdefault(habit, Delays(days, median_low(days.elements())))

    def _edges(
        self, bills: list[_Bill], candidates: Callable[[_Bill], list[Charge]]
    ) -> Iterator[tuple[int, int, int]]:
        for index, bill in enumerate(bills):
            for charge in candidates(bill):
                delays = self._delays.get((charge.account, bill.amount > 0), _UNLEARNT)
                score = 400 - delays.cost(_delay(bill, charge, self._midnight))
                score += 30 * (charge.is_digital == bill.orders[0].is_digital)
                # An order with a gift card is seldom charged in full, and gift cards are round.
                if bill.orders[0].has_voucher:
                    given = charge.amount - bill.amount
                    total = charge.amount - sum(x.amount for x in open_lines(bill.orders[0].lines))
                    score += 40 * (given != 0 and 0 in (given % 500, total % 500)) - 20
                    score -= 30 * (given < 0)
                yield index, charge.payment, score

    def _pair(
        self,
        offered: Iterable[_Bill],
        reason: str,
        at_best: str = "certain",
        candidates: Callable[[_Bill], list[Charge]] | None = None,
    ) -> None:
        bills = list(offered)
        options = {bill: (candidates or self._candidates)(bill) for bill in bills}
        if at_best == "certain":
            self._learn_delays(options.items())
        claims = Counter(charge.payment for charges in options.values() for charge in charges)
        # Equal charges of one day on one account are interchangeable, and so are an order's bills.
        found = assign(
            self._edges(bills, options.__getitem__),
            lambda index: bills[index].orders,
            lambda payment: self.unlinked[payment][1:6],
            _TOO_CLOSE,
        )
        for index, payment in found.tied.items():
            self.tied.add(payment)
            self._close(bills[index], payment)
        for index, payment in found.pairs.items():
            bill = bills[index]
            if not all(line.is_open for line in bill.lines):
                continue
            self._close(bill, payment)
            certainty, why = at_best, reason
            if len(options[bill]) + claims[payment] > 2:
                certainty, why = "likely", f"{reason}; the best fit of days among equal amounts"
            elif bill.orders[0].are_lines_charges:
                why = "the shop lists this charge"
            self.links += (Link(payment, order.number, certainty, why) for order in bill.orders)

    def _close(self, bill: _Bill, payment: int) -> None:
        del self.unlinked[payment]
        for line in bill.lines:
            line.is_open = False


_UNLEARNT = Delays(Counter(), 1)
