"""One account's rows, from all its exports and statements."""

import re
from collections import Counter
from datetime import date

from ..kit import Json
from ..kit.books.book import Book
from ..kit.books.documents import SITE, Document, Line
from ..kit.books.merge import Transaction, merge, rows_by_form
from ..kit.books.periods import POSTING_DELAY
from .balances import add_balances, add_card_balances
from .exports import has_positive_charges, pays_a_card
from .proof import Statement, advice, choose_statements, prove_statements
from .signs import CardSigns

_CHECK = re.compile(r"\bCHECK *# *0*(\d+)", re.IGNORECASE)
_DROPPED = "dropped"


def keep(book: Book) -> None:
    by_form = rows_by_form("csv", "legacy_csv", "statement")
    is_card = book.account.kind == "credit_card"
    signs = CardSigns(book.account.documents, book.options.get("card_charges")) if is_card else None
    for document in book.account.documents:
        if document.form == SITE:
            book.windows += [document.window] if document.window else []
        elif document.form != "statement" and (lines := _signed_lines(book, document, signs)):
            for lacking in by_form[document.form].add(lines, document.window):
                lacking.details[_DROPPED] = document.digest
    statements = choose_statements(book)
    for statement in statements:
        lines = statement.document.lines()
        for line in lines:
            line.details["statement_id"] = statement.id
            line.details["source"] = f"pdf_statement_{statement.period.last:%Y-%m}"
        book.mark_ids(statement.document, lines)
        by_form["statement"].add(lines, statement.period)
    book.windows += [window for form_rows in by_form.values() for window in form_rows.windows]

    transactions = merge(book.account.id, by_form, POSTING_DELAY)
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
    book.set_transactions(transactions, lambda each: _transaction(book, name, each))
    book.rows["statements"] = [_statement(book, name, each) for each in statements]
    (add_card_balances if is_card else add_balances)(book, statements)


def _signed_lines(book: Book, document: Document, signs: CardSigns | None) -> list[Line]:
    """An export's lines with money out negative. Empty, with a gap, if its sign is in doubt."""
    lines = document.lines()
    sign: int | None = 1
    if signs:
        sign = signs.of(document, lines)
    elif _may_be_a_cards(book, document, lines):
        message = (
            "nothing ties this file to an account, and it looks like a card's export with its "
            "charges positive, so its rows are held back. Move it to a folder of its own account, "
            "such as credit-card-1234 or checking-1234."
        )
        return _hold_back(book, document, "account_unknown", message)
    if sign is None:
        message = (
            "this card export has no payment to show whether its charges are positive or "
            "negative, so its rows are held back. Look at a purchase in it, and set the option "
            "`card_charges` to positive or negative."
        )
        return _hold_back(book, document, "card_sign_unknown", message)
    for line in lines:
        line.cents *= sign
    book.mark_ids(document, lines, sign)
    return lines


def _may_be_a_cards(book: Book, document: Document, lines: list[Line]) -> bool:
    """A folder's name does not vouch for a file if a card's statement lies in it too."""
    cards = [account for account in book.others if account.kind == "credit_card"]
    if book.account.is_unnamed and not book.account.kind:
        suspect = bool(cards) or any(pays_a_card(line) and line.cents < 0 for line in lines)
    else:
        folders = {other.place.rpartition("/")[0] for card in cards for other in card.documents}
        suspect = not document.label.is_loose and document.place.rpartition("/")[0] in folders
    return suspect and has_positive_charges(lines)


def _hold_back(book: Book, document: Document, reason: str, message: str) -> list[Line]:
    book.gap(reason, f"{document.place}: {message}", document.window, document.place)
    if document.window and reason != "account_unknown":  # Else its days may be another account's.
        book.windows.append(document.window)  # It has a gap of its own.
    return []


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
        "statement_description": dated.text or None if "statement" in transaction.lines else None,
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
        "other_text": document.facts.get("other_text"),
    }
