"""What happens in an invented life's accounts, before any bank or budget writes it down."""

from dataclasses import dataclass, field
from datetime import date, datetime


@dataclass(frozen=True)
class Account:
    bank: str | None
    digits: str
    type: str
    name: str  # In the budget.


CARD = Account("chase", "4417", "creditCard", "Everyday card")
CHECKING = Account("chase", "9052", "checking", "Main account")
BILLS = Account("usaa", "3306", "checking", "Bills")
SAVINGS = Account("usaa", "7781", "savings", "Rainy day")
WALLET = Account(None, "", "cash", "Wallet")
ACCOUNTS = (CARD, CHECKING, BILLS, SAVINGS, WALLET)


@dataclass(eq=False)
class Payment:
    account: Account
    day: date
    posted: date
    amount: int
    kind: str
    text: str
    merchant: str
    category: str | None = None
    bank_type: str = ""
    other_leg: "Payment | None" = None
    order: str | None = None


@dataclass(eq=False)
class Entry:
    """A row of the budget."""

    id: str
    payment: Payment
    day: date
    payee: str
    is_imported: bool
    is_double: bool = False
    parts: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Item:
    name: str
    price: int
    shipped: datetime
    parcel: int


@dataclass
class Order:
    id: str
    placed: datetime
    method: str
    items: list[Item]
    is_digital: bool = False
    refunds: list[tuple[datetime, int]] = field(default_factory=list)


@dataclass
class Finances:
    start: date
    end: date
    owner: str
    payments: list[Payment] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
