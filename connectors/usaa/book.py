"""One account's rows, from all its exports and statements."""

import re
from bisect import bisect_left
from collections import Counter
from datetime import date

from ..kit import Json
from ..kit.books.book import Book
from ..kit.books.documents import Document, Line
from ..kit.books.merge import Key, Pile, Transaction, keyed, merge, piles_of
from ..kit.books.periods import DAY, POSTING_DELAY
from .exports import card_sign
from .proof import Statement, advice, choose_statements, prove_statements

_CHECK = re.compile(r"\bCHECK *# *0*(\d+)", re.IGNORECASE)
_DROPPED = "dropped"


def keep(book: Book) -> None:
    piles = piles_of("csv", "legacy_csv", "statement")
    for document in book.account.documents:
        if document.form != "statement" and (lines := _signed_lines(book, document)):
            _add_export(piles[document.form], document, lines)
    statements = choose_statements(book)
    for statement in statements:
        lines = statement.document.lines()
        for line in lines:
            line.details["statement_id"] = statement.id
            line.details["source"] = f"pdf_statement_{statement.period.last:%Y-%m}"
        piles["statement"].add(lines, statement.period)
    book.windows += [window for pile in piles.values() for window in pile.windows]

    transactions = merge(book.account.id, piles, POSTING_DELAY)
    book.total("rows", "the distinct rows of all files", len(transactions))
    prove_statements(book, statements, [t.line for t in transactions if "statement" not in t.lines])
    sums: Counter[date] = Counter()
    for transaction in transactions:
        sums[_dated(transaction).day] += transaction.line.cents
    book.prove_typed_balances(sums)
    book.report_holes(lambda hole: advice(statements, hole))
    if any(_DROPPED in transaction.line.details for transaction in transactions):
        book.notes.append(
            "Warning: a newer export lacks rows of an older one. They are kept, and marked in "
            "transactions.missing_from_newer_export."
        )

    name = book.account.name
    book.rows["accounts"] = [book.account_row()]
    book.rows["transactions"] = (_transaction(book, name, each) for each in transactions)
    book.rows["statements"] = [_statement(book, name, each) for each in statements]
    if book.account.kind == "credit_card":
        _add_billing(book, statements)
    else:
        book.rows["account_stats"] = [
            _observed(book, statement) | {"balance_cents": statement.closing}
            for statement in statements
        ]


def _signed_lines(book: Book, document: Document) -> list[Line]:
    lines = document.lines()
    if book.account.kind != "credit_card":
        return lines
    sign = card_sign(lines, book.options.get("card_charges"))
    if sign is None:
        message = (
            f"{document.place}: this card export has no payment to show whether its charges are "
            "positive or negative, so its rows are held back. Look at a purchase in it, and set "
            "the option `card_charges` to positive or negative."
        )
        book.gap("card_sign_unknown", message, document.window, document.place)
        book.windows += [document.window] if document.window else []  # It has a gap of its own.
        return []
    for line in lines:
        line.cents *= sign
    return lines


def _add_export(pile: Pile, document: Document, lines: list[Line]) -> None:
    """Marks the older rows that this export lacks strictly inside its own dates."""
    assert document.window
    if pile.lines:
        older: list[Key] = sorted(pile.lines)
        start = bisect_left(older, (document.window.first + DAY,))
        stop = bisect_left(older, (document.window.last,))
        for key in set(older[start:stop]).difference(key for key, _ in keyed(lines)):
            pile.lines[key].details[_DROPPED] = document.digest
    pile.add(lines, document.window)


def _dated(transaction: Transaction) -> Line:
    return transaction.lines.get("statement", transaction.line)


def _transaction(book: Book, account_name: str, transaction: Transaction) -> Json:
    line, dated = transaction.line, _dated(transaction)
    checks = (_CHECK.search(each.text) for each in transaction.lines.values())
    check = next(filter(None, checks), None)
    return {
        "id": transaction.id,
        "account_id": book.account.id,
        "account_name": account_name,
        "date": dated.day,
        "post_date": dated.posted,
        "amount": line.cents,
        "currency": "USD",
        "description": line.details.get("description") or line.text or None,
        "original_description": line.text or None,
        "category": line.details.get("category"),
        "check_number": check[1] if check else None,
        "reference_number": dated.details.get("reference_number"),
        "card_last_four": dated.details.get("card_last_four"),
        "balance_after_cents": line.balance if dated.balance is None else dated.balance,
        "source": line.details.get("source", "csv_export"),
        "statement_id": dated.details.get("statement_id"),
        "missing_from_newer_export": _DROPPED in line.details,
    }


def _statement(book: Book, account_name: str, statement: Statement) -> Json:
    document, period = statement.document, statement.period
    return {
        "id": statement.id,
        "account_id": book.account.id,
        "title": f"{account_name} statement of {period.last}",
        "date_delivered": period.last,
        "account_reference": book.account.last_four,
        "period_start": period.first if period.stated else None,
        "period_end": period.last,
        "opening_balance_cents": statement.opening,
        "closing_balance_cents": statement.closing,
        "pdf_sha256": document.digest,
        "pdf_text_sha256": document.facts["text_sha256"],
        "pdf_page_count": document.facts["pages"],
    }


def _observed(book: Book, statement: Statement) -> Json:
    return {"id": statement.id, "account_id": book.account.id, "observed_on": statement.period.last}


def _add_billing(book: Book, statements: list[Statement]) -> None:
    account = book.account
    terms = ("credit_limit_cents", "annual_percent_rate", "cash_advance_apr", "card_holders")
    book.rows["credit_card_billing"] = [
        {"id": account.id, "account_id": account.id, "account_nickname": account.name}
        | {name: newest.document.facts.get(name) for name in terms}
        for newest in statements[-1:]
    ]
    book.rows["credit_card_billing_stats"] = [
        _observed(book, statement)
        | {
            "card_id": account.id,
            "current_balance_cents": -statement.closing,
            "available_credit_cents": statement.document.facts.get("available_credit_cents"),
        }
        for statement in statements
    ]
