"""Ties a shop's charges and refunds to its orders, in steps from the best evidence down."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import median_low
from typing import NamedTuple

from pdpp_pipeline.joins.payments import bills as billing
from pdpp_pipeline.joins.payments.assignment import Delays, assign, paired_rights
from pdpp_pipeline.joins.payments.bills import (
    BY_DAY,
    EACH_ALONE,
    GROUPINGS,
    Bill,
    Charge,
    Order,
    grouped,
)

_CHARGE_DAYS, _REFUND_DAYS, _RETURN_DAYS = 8, 14, 120
_TOO_CLOSE = 6  # A lead in score that stands for odds of under two to one.
_UNLEARNT = {False: Delays(Counter(), 1), True: Delays(Counter(), 0)}  # By `Bill.is_listed`.


class Link(NamedTuple):
    payment: int
    order: int
    certainty: str
    reason: str


_Candidates = Callable[[Bill], list[Charge]]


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
        self._accounts_of_card = dict(accounts_of_card)
        self._kept_apart = kept_apart
        self._by_amount: dict[int, list[Charge]] = defaultdict(list)
        for charge in sorted(self.unlinked.values(), key=BY_DAY):
            self._by_amount[charge.amount].append(charge)
        self._delays: dict[tuple[int, bool, bool], Delays] = {}
        self._midnight = 0
        self.links: list[Link] = []
        self.tied: dict[int, list[str]] = {}  # The ids of the orders that fit each.

    def link(self, payment: int, order: Order, certainty: str, reason: str) -> None:
        """For a link that needs no matching."""
        self.links.append(Link(payment, order.number, certainty, reason))
        if charge := self.unlinked.pop(payment, None):
            listed = [x for x in billing.open_lines(order.listed) if x.amount == charge.amount]
            if listed:
                listed[0].is_open = False
            else:
                order.settle(charge.amount)

    def match(self) -> None:
        by_id = {order.id: order for order in self._orders}
        for charge in list(self.unlinked.values()):
            for order in filter(None, map(by_id.get, charge.text.split())):
                if (charge.payment, order.number) not in self._kept_apart:
                    self.link(charge.payment, order, "certain", "it names the order")
        self._learn_cards()
        orders = ours = list(filter(self.may_be_ours, self._orders))
        fitting = self._count_fitting

        def pair(bills_of: Callable[[Order], Iterable[Bill]], reason: str) -> None:
            self._pair((bill for order in orders for bill in bills_of(order)), reason)

        pair(lambda o: grouped(o, o.listed, EACH_ALONE), "the shop lists this charge")
        pair(lambda o: billing.whole_bills(o, fitting), "the amount of a shipment, on its day")
        orders = [o for o in ours if billing.open_lines(o.items + o.refunds)]  # Few are left.
        for _ in range(2):  # A group that lost its charge to another order may have a second.
            pair(lambda o: billing.partial_bills(o, o.items, fitting), "the sum of some items")
        self._pair(billing.combined_bills(orders), "the sum of two orders of one day", "likely")
        self._pair_vouchers([order for order in orders if order.has_voucher])
        pair(lambda o: grouped(o, o.refunds, EACH_ALONE), "the amount of a refund, on its day")
        pair(lambda o: billing.partial_bills(o, o.refunds, fitting), "the sum of some refunds")
        self._pair_returns(ours)

    def may_be_ours(self, order: Order) -> bool:
        return not order.cards or not self._accounts_of_card.keys().isdisjoint(order.cards)

    def _fits(self, bill: Bill, charge: Charge) -> bool:
        """In all but the amount and the day."""
        order = bill.orders[0]
        return (
            charge.payment in self.unlinked
            and (order.currency == charge.currency or None in (order.currency, charge.currency))
            and (order.is_digital or bill.is_listed or not charge.is_digital)
            and self._may_be_on(order, charge.account)
            and not (
                self._kept_apart
                and any((charge.payment, o.number) in self._kept_apart for o in bill.orders)
            )
        )

    def _may_be_on(self, order: Order, account: int) -> bool:
        for card in order.cards:
            if account in self._accounts_of_card.get(card, ()):
                return True
        return not order.cards

    def _candidates(self, bill: Bill) -> list[Charge]:
        if (equal := self._by_amount.get(bill.amount)) is None:
            return []
        first, last = bill.day - 3, bill.day + _REFUND_DAYS
        if bill.amount < 0:  # The shop's day is UTC, and so may be one ahead.
            first = bill.day - 2 if bill.is_listed else bill.orders[0].day - 1
            last = bill.day + _CHARGE_DAYS
        return [charge for charge in _between(equal, first, last) if self._fits(bill, charge)]

    def _count_fitting(self, bill: Bill) -> int:
        return len(self._candidates(bill))

    def _learn_cards(self) -> None:
        """A debit card's digits are not its account's. The charges for its orders tell which."""
        strangers = defaultdict(list)
        for order in self._orders:
            for card in order.cards - self._accounts_of_card.keys():
                strangers[card].append(order)
        if not strangers or not self.unlinked:
            return
        ours = [
            bill
            for o in self._orders
            if o.cards and self.may_be_ours(o)
            for bill in billing.whole_bills(o, self._count_fitting)
            + grouped(o, o.listed, EACH_ALONE)
        ]
        taken = paired_rights(self._edges(ours, self._candidates))
        days = defaultdict(list)
        for charge in self.unlinked.values():
            days[charge.account].append(charge.day)
        spans = {account: range(min(d) - _CHARGE_DAYS, max(d) + 2) for account, d in days.items()}
        for card, orders in strangers.items():
            self._accounts_of_card[card] = set(spans)
            hits: Counter[int] = Counter()
            for order in orders:
                bills = [b for by in GROUPINGS[:3] for b in grouped(order, order.items, by)]
                bills += grouped(order, order.listed, EACH_ALONE)
                found = (c for bill in bills for c in self._candidates(bill))
                hits.update({c.account for c in found if c.payment not in taken})
            priced = [order.day for order in orders if not order.has_voucher]
            self._accounts_of_card[card] = {
                account
                for account, count in hits.items()
                if 2 * count > sum(day in spans[account] for day in priced)
            }
            if not self._accounts_of_card[card]:
                del self._accounts_of_card[card]

    def _pair_vouchers(self, orders: list[Order]) -> None:
        """What a gift card leaves to pay is unknown, so any smaller charge on the day may be it."""
        by_day = sorted(self.unlinked.values(), key=BY_DAY)

        def candidates(bill: Bill) -> list[Charge]:
            near = _between(by_day, max(bill.day - 2, bill.orders[0].day - 1), bill.day + 6)
            return [c for c in near if bill.orders[0].owed < c.amount < 0 and self._fits(bill, c)]

        bills = (bill for order in orders for bill in grouped(order, order.items, BY_DAY))
        self._pair(bills, "what was left to pay after a gift card", "likely", candidates)

    def _pair_returns(self, orders: list[Order]) -> None:
        """A credit that the shop's refunds do not list may be the price of one earlier item."""
        found: dict[int, set[int]] = defaultdict(set)
        for order in (order for order in orders if order.items and not order.refunds):
            prices = [line.amount for line in order.items]
            for price in {*prices, sum(prices)}:
                credits = self._by_amount.get(-price, [])
                for credit in _between(credits, order.day, order.day + _RETURN_DAYS):
                    if self._fits(Bill.of(order, order.items), credit):
                        found[credit.payment].add(order.number)
        for payment, (number, *others) in found.items():
            if not others:
                del self.unlinked[payment]
                self.links.append(Link(payment, number, "likely", "the price of one of its items"))

    def _learn_delays(self, options: dict[Bill, list[Charge]]) -> None:
        sure = [(bill, charges[0]) for bill, charges in options.items() if len(charges) == 1]
        timed = [(bill, c) for bill, c in sure if bill.lines[0].hour is not None][:500]
        if timed and all(is_listed for *_, is_listed in self._delays):
            # The shop's day is UTC. The bank's begins at the hour that makes the delays most alike.
            def agreement(hour: int) -> tuple[int, int]:
                delays = Counter((c.account, c.day - bill.local_day(hour)) for bill, c in timed)
                return sum(count**2 for count in delays.values()), -abs(hour)

            self._midnight = max(range(-12, 11), key=agreement)
        seen: dict[tuple[int, bool, bool], Counter[int]] = defaultdict(Counter)
        for bill, charge in sure:
            seen[_habit(bill, charge)][charge.day - bill.local_day(self._midnight)] += 1
        for habit, days in seen.items():
            self._delays.setdefault(habit, Delays(days, median_low(days.elements())))

    def _edges(self, bills: list[Bill], candidates: _Candidates) -> Iterator[tuple[int, int, int]]:
        for index, bill in enumerate(bills):
            order = bill.orders[0]
            for charge in candidates(bill):
                delays = self._delays.get(_habit(bill, charge), _UNLEARNT[bill.is_listed])
                delay = charge.day - bill.local_day(self._midnight)
                score = 400 - delays.cost(delay) - 30 * (bill.is_listed and delay < 0)
                score += 30 * (charge.is_digital == order.is_digital)
                # An order with a gift card is seldom charged in full, and gift cards are round.
                if order.has_voucher and not bill.is_listed:
                    given, given_in_all = charge.amount - bill.amount, charge.amount - order.owed
                    score += 40 * (given != 0 and 0 in (given % 500, given_in_all % 500)) - 20
                    score -= 30 * (given < 0)
                yield index, charge.payment, score

    def _pair(
        self,
        offered: Iterable[Bill],
        reason: str,
        at_best: str = "certain",
        candidates: _Candidates | None = None,
    ) -> None:
        options = {bill: (candidates or self._candidates)(bill) for bill in offered}
        bills = list(options)
        if at_best == "certain":
            self._learn_delays(options)
        claims = defaultdict(list)
        for bill, charges in options.items():
            for charge in charges:
                claims[charge.payment].append(bill.orders[0].id)
        # Equal charges of one day on one account are interchangeable, and so are an order's bills.
        found = assign(
            self._edges(bills, options.__getitem__),
            lambda index: bills[index].orders,
            lambda payment: self.unlinked[payment]._replace(payment=0, text=""),
            _TOO_CLOSE,
        )
        for index, payment in found.tied.items():
            self.tied[payment] = sorted(set(claims[payment]))
            self._close(bills[index], payment)
        for index, payment in found.pairs.items():
            bill, certainty, why = bills[index], at_best, reason
            is_on_its_listed_day = bill.is_listed and bill.day == self.unlinked[payment].day
            if len(options[bill]) + len(claims[payment]) > 2 and not is_on_its_listed_day:
                certainty, why = "likely", f"{reason}; the best fit of days among equal amounts"
            if all(line.is_open for line in bill.lines):
                self._close(bill, payment)
                self.links += (Link(payment, o.number, certainty, why) for o in bill.orders)

    def _close(self, bill: Bill, payment: int) -> None:
        del self.unlinked[payment]
        for line in bill.lines:
            line.is_open = False


def _between(by_day: list[Charge], first: int, last: int) -> list[Charge]:
    return by_day[bisect_left(by_day, first, key=BY_DAY) : bisect_right(by_day, last, key=BY_DAY)]


def _habit(bill: Bill, charge: Charge) -> tuple[int, bool, bool]:
    """Pairs with the same one have the same usual delay."""
    return charge.account, bill.amount > 0, bill.is_listed
