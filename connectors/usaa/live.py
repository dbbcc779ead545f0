"""What a visit to usaa.com collects."""

from collections.abc import Iterator
from functools import partial

from ..kit.books.listing import ListedAccount
from ..kit.books.periods import Period
from ..kit.books.visit import NO_ACCOUNT, Step, Visit
from .downloads import RANGES, confirm_account, list_statements
from .inbox import inbox_rows
from .site import INBOX

_OF_STATEMENTS = ("statements", "transactions", "account_stats", "credit_card_billing_stats")


def steps(visit: Visit) -> Iterator[Step]:
    today = Period(visit.today, visit.today)
    billing = [
        s
        for s in ("credit_card_billing_stats", "credit_card_billing")
        if visit.wants(s, visit.today)
    ]
    for account in visit.accounts:
        if account.balance is not None:
            field = "current_balance_cents" if account.is_card else "balance_cents"
            visit.store.note(account, f"balance {visit.today}", {field: account.balance})
        if account.is_card and billing:
            locator = f"the billing of card {account.label.last_four}"
            yield Step(
                billing[0], locator, partial(_read_billing, visit, account, billing[0]), today
            )
    yield from RANGES.steps(visit, "transactions", "accounts")
    if visit.asked("inbox_messages"):
        yield Step("inbox_messages", "the inbox", partial(_read_inbox, visit))
    for stream in _OF_STATEMENTS:
        if asked := visit.asked(stream):
            yield Step(
                stream, "the list of documents", partial(list_statements, visit, stream, asked)
            )
            break


def _read_billing(visit: Visit, account: ListedAccount, stream: str) -> None:
    visit.open(account.address)
    (facts,) = visit.listed("billing", stream, of=account).items
    confirm_account(visit.browser, account)
    visit.store.note(account, f"billing {visit.today}", facts)


def _read_inbox(visit: Visit) -> None:
    """Nothing is pressed here: each row has a Delete, and opening one may mark it as read."""
    visit.open(INBOX)
    messages = visit.listed("inbox", "inbox_messages").items
    stored = [row.data for row in visit.rows.family("inbox_messages", NO_ACCOUNT)]
    for row in inbox_rows(messages, visit.today, stored):
        visit.rows.put("inbox_messages", row, family=NO_ACCOUNT)
