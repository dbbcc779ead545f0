"""Lives through the days: earning, shopping, ordering, and keeping a budget with some mistakes."""

import random
import string
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from pdpp_pipeline.authoring.life.money.model import (
    BILLS,
    CARD,
    CHECKING,
    SAVINGS,
    WALLET,
    Account,
    Entry,
    Finances,
    Item,
    Order,
    Payment,
)
from pdpp_pipeline.authoring.life.money.shops import CASH_SHOPS, PRODUCTS, SHOPS, TOWNS, Shop

INCOME = "Inflow: Ready to Assign"
_DAY = timedelta(1)
_LOCAL = timedelta(hours=-6)
_PRIME = 1499
# A debit card's digits are not its account's, and one card is someone else's.
_METHODS = {
    f"Visa - {CARD.digits}": (CARD, 76),
    "Visa - 6620": (CHECKING, 8),
    "MasterCard - 1188": (None, 8),
    f"Gift Certificate/Card and Visa - {CARD.digits}": (CARD, 6),
    "Gift Certificate/Card": (None, 2),
}


def simulate(
    seed: int, start: date, end: date, owner: str, friends: Sequence[str], scale: int = 1
) -> Finances:
    """`scale` multiplies the shopping."""
    life = _Life(random.Random(f"money {seed}"), Finances(start, end, owner), friends)
    for offset in range((end - start).days + 1):
        life.pay_bills(start + offset * _DAY)
        for _ in range(scale):
            life.shop(start + offset * _DAY)
    life.finances.payments = [p for p in life.finances.payments if p.posted <= end]
    life.keep_budget()
    return life.finances


class _Life:
    def __init__(self, chance: random.Random, finances: Finances, friends: Sequence[str]) -> None:
        self._chance, self.finances, self._friends = chance, finances, friends
        self._owed = 0
        self._check = 1040

    def _happens(self, share: float) -> bool:
        return self._chance.random() < share

    def _days(self, least: int, most: int) -> timedelta:
        return self._chance.randint(least, most) * _DAY

    def _code(self) -> str:
        rest = self._chance.choices(string.ascii_uppercase + string.digits, k=8)
        return f"{self._chance.randrange(10)}{''.join(rest)}"

    def _pay(
        self,
        account: Account,
        day: date,
        amount: int,
        kind: str,
        text: str,
        merchant: str,
        category: str | None = None,
        bank_type: str = "",
    ) -> Payment:
        posted = day + self._days(0, 2) * (bank_type in ("Sale", "Return"))
        while posted.weekday() > 4 and account.bank:
            posted += _DAY
        if account is CHECKING and bank_type in ("Sale", "Return"):
            text, bank_type = f"{text}  {day:%m/%d}", "DEBIT_CARD"
        payment = Payment(account, day, posted, amount, kind, text, merchant, category, bank_type)
        self.finances.payments.append(payment)
        self._owed -= amount * (account is CARD)
        return payment

    def _move(
        self, day: date, amount: int, out: tuple[Account, str], into: tuple[Account, str]
    ) -> None:
        # A card is credited before the bank is debited; other money arrives after it has left.
        arrives = day + self._days(0, 3) * (-1 if into[0] is CARD else into[0] is not WALLET)
        left = self._pay(out[0], day, -amount, "transfer", out[1], "")
        bank_type = "Payment" if into[0] is CARD else ""
        came = self._pay(into[0], arrives, amount, "transfer", into[1], "", None, bank_type)
        left.other_leg, came.other_leg = came, left

    def pay_bills(self, day: date) -> None:
        pay, between = self._pay, self._chance.randint
        if day.toordinal() % 14 == 5:
            text = "LARKSPUR LABS    PAYROLL                    PPD ID: 4410000001"
            pay(CHECKING, day, 284512, "income", text, "Larkspur Labs", INCOME, "ACH_CREDIT")
        match day.day:
            case 1:
                text = "ELM COURT APTS   RENT  ***********0420"
                pay(BILLS, day, -145000, "purchase", text, "Elm Court Apartments", "Rent")
            case 4:
                text = f"Amazon Prime*{self._code()}"
                pay(CARD, day, -_PRIME, "purchase", text, "Amazon Prime", "Subscriptions", "Sale")
            case 8:
                text = "LAKESIDE POWER   AUTOPAY  ***********7713"
                pay(
                    BILLS,
                    day,
                    -between(5200, 14800),
                    "purchase",
                    text,
                    "Lakeside Power",
                    "Utilities",
                )
            case 11:
                text = "PAYPAL *TUNESTREAM 4029357733"
                pay(CARD, day, -1099, "purchase", text, "Tunestream", "Subscriptions", "Sale")
            case 16 if self._owed > 0:
                out = CHECKING, f"Payment to Chase card ending in {CARD.digits} {day:%m/%d}"
                if self._happens(0.3):
                    out = BILLS, "CHASE CREDIT CRD AUTOPAY  ***********4417"
                self._move(day, self._owed, out, (CARD, "Payment Thank You - Web"))
            case 20:
                out = CHECKING, "USAA CHK-INTRNT TRANSFER                PPD ID: 3140742690"
                self._move(day, 240000, out, (BILLS, "USAA FUNDS TRANSFER CR"))
            case 24:
                out = BILLS, "USAA FUNDS TRANSFER DB"
                self._move(day, 20000, out, (SAVINGS, "USAA FUNDS TRANSFER CR"))
            case 27:
                pay(SAVINGS, day, between(90, 420), "income", "INTEREST PAID", "Interest", INCOME)
                if self._happens(0.3):
                    text = "MONTHLY SERVICE FEE"
                    pay(CHECKING, day, -1200, "fee", text, "Service fee", "Fees", "FEE_TRANSACTION")
        if self._happens(0.03):
            out = CHECKING, f"ATM WITHDRAWAL  00{between(1000, 9999)}  {day:%m/%d}120 MAIN ST"
            self._move(day, 2000 * between(2, 5), out, (WALLET, ""))
        if self._happens(0.015):
            self._check += 1
            text, amount = f"CHECK # {self._check:010}", -500 * between(10, 40)
            check = pay(BILLS, day, amount, "purchase", text, "Piano teacher", "Lessons")
            check.posted += self._days(2, 20)

    def shop(self, day: date) -> None:
        for shop in SHOPS:
            while self._happens(shop.visits_a_week / (7 + shop.visits_a_week)):
                self._visit(day, shop)
        if self._happens(0.08):
            name, category = self._chance.choice(CASH_SHOPS)
            self._pay(
                WALLET, day, -100 * self._chance.randint(3, 30), "purchase", "", name, category
            )
        if self._happens(0.3):
            prices = [
                self._chance.randint(500, 9000) for _ in range(self._chance.choice((1, 1, 2, 4)))
            ]
            self._order(day, prices)
        if self._happens(0.02):
            price = self._chance.choice((_PRIME, 2165, 1298))
            for offset in self._chance.sample(range(7), 3):
                self._order(day + offset * _DAY, [price])
        if self._happens(0.03):
            self._download(day, self._chance.choice((399, 999, 1299)))

    def _visit(self, day: date, shop: Shop) -> None:
        choose = self._chance.choice
        account, price = choose((CARD, CARD, CARD, CHECKING, BILLS)), choose(shop.prices)
        text = choose(shop.spellings).format(
            number=choose((118, 204, 3371)), town=choose(TOWNS), code=self._code()
        )
        self._pay(account, day, -price, "purchase", text, shop.name, shop.category, "Sale")
        if shop.category in ("Home", "Books") and self._happens(0.12):
            later = day + self._days(2, 20)
            self._pay(account, later, price, "refund", text, shop.name, shop.category, "Return")
        if shop.category == "Eating out" and self._friends and self._happens(0.12):
            friend = choose(self._friends)
            text = f"Zelle payment from {friend.upper()} {self._chance.randrange(10**10, 10**11)}"
            self._pay(
                CHECKING, day + _DAY, price, "income", text, friend, INCOME, "QUICKPAY_CREDIT"
            )

    def _moment(self, day: date) -> datetime:
        """In UTC, where a local evening is the next day."""
        local = time(self._chance.randint(7, 21), self._chance.randrange(60))
        return datetime.combine(day, local, UTC) - _LOCAL

    def _order_id(self, prefix: str) -> str:
        return f"{prefix}-{self._chance.randrange(10**7):07}-{len(self.finances.orders):07}"

    def _charge(self, order: Order, account: Account, day: date, amount: int) -> None:
        spelling = self._chance.choice(("AMZN Mktp US", "Amazon.com", "AMAZON MKTPL"))
        text = f"{'AMZN Digital' if order.is_digital else spelling}*{self._code()}"
        kind, bank_type = ("purchase", "Sale") if amount < 0 else ("refund", "Return")
        self._pay(
            account, day, amount, kind, text, "Amazon", "Shopping", bank_type
        ).order = order.id

    def _order(self, day: date, prices: list[int]) -> None:
        (method,) = self._chance.choices(list(_METHODS), [share for _, share in _METHODS.values()])
        account = _METHODS[method][0]
        placed = self._moment(day)
        parcels = [self._moment(day + self._days(1, 5)) for _ in range(min(len(prices), 3))]
        items = []
        for price in prices:
            parcel = self._chance.randrange(len(parcels))
            items.append(Item(self._chance.choice(PRODUCTS), price, parcels[parcel], parcel))
        if max(parcels).date() > self.finances.end:
            return
        order = Order(self._order_id("112"), placed, method, items)
        self.finances.orders.append(order)
        bills = sorted(
            {(i.shipped, sum(j.price for j in items if j.parcel == i.parcel)) for i in items}
        )
        if len(bills) > 1 and self._happens(0.35):
            first = self._chance.randrange(len(bills) - 1)
            bills[first:] = [(bills[-1][0], sum(amount for _, amount in bills[first:]))]
        gift = self._chance.randint(100, sum(prices) - 100) if method.startswith("Gift") else 0
        for shipped, amount in bills:
            if account and amount > gift:
                charged = (shipped + _LOCAL).date() + self._happens(0.2) * _DAY
                self._charge(order, account, charged, gift - amount)
            gift = max(gift - amount, 0)
        refunded = max(parcels).date() + self._days(6, 25)
        if self._happens(0.1) and refunded < self.finances.end:
            order.refunds.append((self._moment(refunded), prices[0]))
            if account and not method.startswith("Gift"):
                self._charge(order, account, refunded + self._days(0, 3), prices[0])

    def _download(self, day: date, price: int) -> None:
        placed = self._moment(day)
        order = Order(self._order_id("D01"), placed, "", [Item("A novel", price, placed, 0)], True)
        self.finances.orders.append(order)
        self._charge(order, CARD, day, -price)

    def keep_budget(self) -> None:
        """The card is imported, and the rest mostly typed. Some are forgotten or typed twice."""
        entries = self.finances.entries
        for payment in self.finances.payments:
            is_purchase = payment.kind == "purchase" and payment.account.bank is not None
            if is_purchase and self._happens(0.015):
                continue
            is_imported = bool(payment.account.bank) and self._happens(
                0.9 if payment.account is CARD else 0.3
            )
            day = payment.posted if is_imported else self._typed_day(payment)
            payee = payment.merchant
            if payment.other_leg:
                payee = f"Transfer : {payment.other_leg.account.name}"
            entry = Entry(f"entry-{len(entries)}", payment, day, payee, is_imported)
            if payment.category == "Groceries" and payment.amount < -6000 and self._happens(0.3):
                part = -self._chance.randint(500, 2500)
                entry.parts = (("Groceries", payment.amount - part), ("Home", part))
            entries.append(entry)
            if is_purchase and self._happens(0.008):
                day = self._typed_day(payment)
                entries.append(Entry(f"entry-{len(entries)}", payment, day, payee, False, True))

    def _typed_day(self, payment: Payment) -> date:
        off = self._chance.choice((0, 0, 0, 0, 0, 0, 1, 1, 2, 3, -1)) * bool(payment.account.bank)
        return min(max(payment.day + off * _DAY, self.finances.start), self.finances.end)
