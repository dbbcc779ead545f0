"""The money of an invented life: two banks, a budget and a shop, with the truth beside them."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life.money.budget import write_budget
from pdpp_pipeline.authoring.life.money.exports import write_banks, write_orders
from pdpp_pipeline.authoring.life.money.model import CARD, Finances, Payment
from pdpp_pipeline.authoring.life.money.simulation import simulate


def write_money(
    folder: Path,
    seed: int,
    start: date,
    end: date,
    owner: str,
    friends: Sequence[str],
    gap: bool = False,
    scale: int = 1,
    until: date | None = None,
) -> dict[str, Any]:
    """Writes `chase/`, `usaa/`, `amazon/` and `ynab.json`. Returns the truth.

    With `gap` one month of the card has no download. `scale` multiplies the shopping. With `until`
    the files are those of the same life on an earlier day.
    """
    finances = simulate(seed, start, end, owner, friends, scale)
    if until:
        finances.end = until
        finances.payments = [p for p in finances.payments if p.posted <= until]
        finances.entries = [e for e in finances.entries if e.payment.posted <= until]
        finances.orders = [o for o in finances.orders if o.placed.date() <= until]
    first = (start + (end - start) / 2).replace(day=1)
    left_out = (first, (first + timedelta(31)).replace(day=1) - timedelta(1)) if gap else None
    write_banks(finances, folder, left_out)
    write_orders(finances.orders, owner, folder)
    write_budget(finances, folder / "ynab.json")
    return _truth(finances) | {"gap": left_out and [CARD.digits, *map(str, left_out)]}


def _truth(finances: Finances) -> dict[str, Any]:
    """What happened, whatever a gap hides. A bank's row is its account, posting day and amount."""

    def row(payment: Payment) -> list[Any]:
        account = payment.account
        return [f"{account.bank}:{account.digits}", str(payment.posted), payment.amount]

    spending: Counter[str] = Counter()
    for payment in finances.payments:
        if payment.kind in ("purchase", "refund", "fee"):
            spending[f"{payment.posted:%Y-%m}"] -= payment.amount
    entered = {entry.payment for entry in finances.entries}
    at_bank = [payment for payment in finances.payments if payment.account.bank]
    return {
        "spending": dict(sorted(spending.items())),
        "charges": [[*row(p), p.order] for p in at_bank if p.order],
        "merchants": [[*row(p), p.text, p.merchant] for p in at_bank if p.kind == "purchase"],
        "only_in_bank": [row(p) for p in at_bank if p not in entered],
        "entered_twice": [[e.id, *row(e.payment)] for e in finances.entries if e.is_double],
        "cash": [e.id for e in finances.entries if not e.payment.account.bank],
    }
