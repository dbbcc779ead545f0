"""The owner's corrections to payments. Each is checked, journalled, and told in a sentence."""

from typing import NamedTuple

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.joins.decisions import decide
from pdpp_pipeline.joins.payments import JOIN, subjects
from pdpp_pipeline.joins.payments.meanings import ORDER
from pdpp_pipeline.joins.payments.scratch import fetch
from pdpp_pipeline.joins.tables import Joined

_ONE = """SELECT connection, stream, key, account, currency, amount, date, in_bank, transfer_id
    FROM payments WHERE id = ?"""
_LINKED = """SELECT connection, stream, key FROM payment_links
    WHERE payment_id = ? AND (connection, stream, key) <> (?, ?, ?) ORDER BY ALL"""


class _Row(NamedTuple):
    connection: str
    subjects: list[str]


class _Payment(NamedTuple):
    row: _Row
    account: str
    currency: str | None
    amount: int
    in_bank: bool
    linked: list[_Row]  # Its budget's rows and its orders.
    other_leg: str | None


def is_payment(name: str) -> bool:
    return name.startswith("pay_")


def join(home: Home, payment_id: str, other: str) -> str:
    """`other` is an order, the budget's or the bank's row of it, or the other leg of a transfer."""
    joined = Joined(home)
    payment = _payment(joined, payment_id)
    if not is_payment(other):
        _decide(home, "join", [payment.row, _order(joined, other)])
        return f"{payment_id} now belongs to order {other}."
    second = _payment(joined, other)
    if payment.currency != second.currency:
        raise UsageError(f"{payment_id} and {other} are in different currencies, and stay apart.")
    if (payment.amount < 0) != (second.amount < 0):
        if payment.account == second.account or payment.amount != -second.amount:
            raise UsageError(
                "A transfer has opposite amounts on two accounts. To keep a payment out of "
                "spending, run `pdpp matches categorise ID --kind transfer`."
            )
        outcome = "the two legs of a transfer"
    elif payment.in_bank == second.in_bank:
        raise UsageError(
            "One of the two must be the bank's, and the other only in the budget. To keep a "
            "double out of spending, run `pdpp matches categorise ID --kind adjustment`."
        )
    else:
        outcome = f"one payment, {payment_id if payment.in_bank else other}"
    _decide(home, "join", [payment.row, second.row])
    return f"{payment_id} and {other} are now {outcome}."


def confirm(home: Home, payment_id: str) -> str:
    joined = Joined(home)
    payment = _payment(joined, payment_id)
    if not (rows := _partners(joined, payment)):
        raise UsageError(f"{payment_id} has no match to confirm. Name what to join it to.")
    _decide(home, "join", [payment.row, *rows])
    return f"The matches of {payment_id} are confirmed."


def split(home: Home, payment_id: str, other: str | None = None) -> str:
    """From an order, the other leg or `budget`; without `other`, from all of them."""
    joined = Joined(home)
    payment = _payment(joined, payment_id)
    if other is None:
        rows = _partners(joined, payment)
    elif other == "budget":
        shops = {s.stream.connection.name for s in joined.sources if s.meaning == ORDER}
        rows = [row for row in payment.linked if row.connection not in shops]
    else:
        rows = [_payment(joined, other).row if is_payment(other) else _order(joined, other)]
    if not rows and (payment.in_bank or other):
        raise UsageError(f"There is nothing to split {payment_id} from. See `pdpp matches show`.")
    _decide(home, "split", [payment.row, *rows])
    return (
        f"{payment_id} is now apart from {other}." if other else f"{payment_id} now stands alone."
    )


def rename(home: Home, payment_id: str, name: str, only_this: bool = False) -> str:
    _edit(home, payment_id, "rename" if only_this else "rename_merchant", name)
    scope = "" if only_this else ", as is that of all its payments"
    return f"The merchant of {payment_id} is now {name}{scope}."


def categorise(home: Home, payment_id: str, category: str, whole_merchant: bool = False) -> str:
    _edit(home, payment_id, "categorise_merchant" if whole_merchant else "categorise", category)
    scope = ", as are its merchant's other payments" if whole_merchant else ""
    return f"{payment_id} is now in {category}{scope}."


def set_kind(home: Home, payment_id: str, kind: str, whole_merchant: bool = False) -> str:
    _edit(home, payment_id, "kind_merchant" if whole_merchant else "kind", kind)
    scope = ", as is that of its merchant's other payments" if whole_merchant else ""
    return f"The kind of {payment_id} is now {kind}{scope}."


def _partners(joined: Joined, payment: _Payment) -> list[_Row]:
    return payment.linked + [_payment(joined, leg).row for leg in [payment.other_leg] if leg]


def _edit(home: Home, payment_id: str, verb: str, value: str) -> None:
    if not value.strip():
        raise UsageError("The name is empty. Give one, in quotes if it has spaces.")
    _decide(home, verb, [_payment(Joined(home), payment_id).row], value.strip())


def _decide(home: Home, verb: str, rows: list[_Row], value: str | None = None) -> None:
    named = [subject for row in rows for subject in row.subjects]
    decide(home, (row.connection for row in rows), JOIN.name, verb, named, value)


def _payment(joined: Joined, payment_id: str) -> _Payment:
    with joined.open("payments", "payment_links") as db:
        if not (found := fetch(db, _ONE, payment_id)):
            raise UsageError(f"There is no payment {payment_id}. `pdpp matches` lists some ids.")
        connection, stream, key, account, currency, amount, day, in_bank, transfer = found[0]
        source = connection, stream, key
        linked = fetch(db, _LINKED, payment_id, *source)
        query = "SELECT min(id) FROM payments WHERE transfer_id = ? AND id <> ?"
        ((other_leg,),) = fetch(db, query, transfer, payment_id)
    named = subjects.of_keyed_row(*source)
    if in_bank:
        named = subjects.of_bank_row(source, payment_id, account, currency, amount, day)
    rows = [_Row(row[0], subjects.of_keyed_row(*row)) for row in linked]
    return _Payment(_Row(connection, named), account, currency, amount, in_bank, rows, other_leg)


def _order(joined: Joined, order_id: str) -> _Row:
    with joined.open() as db:
        for source in joined.sources:
            if source.meaning == ORDER:
                query = f"SELECT connection, stream, key FROM ({source.select(db)}) WHERE id = ?"
                for row in fetch(db, query, order_id):
                    return _Row(row[0], subjects.of_keyed_row(*row))
    raise UsageError(f"{order_id} is neither a payment's id (pay_...) nor that of an order.")
