"""One account's rows and proofs, from all its downloads."""

from collections import Counter
from datetime import date, timedelta

from ..kit import Json
from ..kit.books.book import Book
from ..kit.books.documents import SITE, Document
from ..kit.books.merge import Transaction, merge, rows_by_form
from ..kit.books.periods import DAY, POSTING_DELAY, Period, union
from .balances import ledger_points, running_points
from .provisional import Provisional, pass_on_forgetting
from .statements import statement_rows


def keep(book: Book) -> None:
    account = book.account
    by_form = rows_by_form("qfx", "csv", "old_csv")
    provisional = Provisional(account.documents)
    replaced = []
    for document in (document for document in account.documents if document.form != SITE):
        # Identical rows are numbered in order, and an older file has the settled ones.
        lines = sorted(document.lines(), key=lambda line: line.provisional)
        book.mark_ids(document, lines)
        current, gone = provisional.split(document, lines)
        replaced += [(line, lines) for line in gone if book.is_forgotten(line)]
        by_form[document.form].add(current, document.window)
    book.windows += [document.window for document in account.documents if document.window]
    transactions = merge(account.id, by_form, slack=timedelta())
    for line, its_file in replaced:
        pass_on_forgetting(line, its_file, transactions)
    downloads = [document for document in account.documents if document.form == "qfx"]
    currency = downloads[-1].currency if downloads else "USD"

    book.total("rows", "the distinct rows of all files", len(transactions))
    _prove_balances(book, transactions, currency)
    _compare_forms(book, transactions, downloads)
    book.report_holes(
        lambda _: "Download the account's activity for these days, with a week more on each side."
    )

    name = account.name
    balances = {d.facts["balance_time"]: d for d in downloads if d.facts["balance_time"]}
    newest = balances[max(balances)] if balances else None
    book.rows["accounts"] = [book.account_row() | _latest_balance(book, newest, currency)]
    book.set_transactions(transactions, lambda each: _transaction(book, name, currency, each))
    book.rows["statements"] = statement_rows(book)
    book.rows["balances"] = [
        {
            "id": f"{account.id}|{time}",
            "account_id": account.id,
            "as_of": time,
            "ledger_balance_cents": document.closing,
            "available_balance_cents": document.facts["available"],
        }
        for time, document in balances.items()
    ]


def _prove_balances(book: Book, transactions: list[Transaction], currency: str) -> None:
    sums: Counter[date] = Counter()
    for transaction in transactions:
        line = transaction.line
        if not line.provisional and line.details.get("currency", currency) == currency:
            sums[line.day] += line.cents
    documents = book.account.documents
    running = [p for d in documents if d.form == "csv" for p in running_points(d, sums)]
    ledger = [p for d in documents if d.form == "qfx" for p in ledger_points(d, sums)]
    book.prove("the running balances", running, sums, provisional=False, currency=currency)
    book.prove("the ledger balances", ledger, sums, provisional=False, currency=currency)
    book.prove_typed_balances(sums, provisional=False, currency=currency)


def _compare_forms(book: Book, transactions: list[Transaction], downloads: list[Document]) -> None:
    """A CSV has no row that a QFX of the same days lacks, but for those that posted after it."""
    csv_only = [t.line for t in transactions if "qfx" not in t.lines and not t.line.provisional]
    settled = union(
        Period(d.window.first, min(d.window.last, d.as_of - POSTING_DELAY - DAY))
        for d in downloads
        if d.window
    )
    for period in settled:
        label = "CSV rows that a QFX of the same days lacks"
        book.total(
            f"unlisted {period.first}", label, 0, period=period, source="csv", provisional=False
        )
        if days := [line.day for line in csv_only if period.holds(line.day)]:
            message = (
                f"{len(days)} CSV row(s) of account {book.account.id} are not in the QFX of the "
                "same days. Download these days again as QFX, without a filter. If a CSV was "
                "edited or is another account's, remove it and set `forget_removed_files`."
            )
            book.gap("files_disagree", message, Period(min(days), max(days)))


def _transaction(book: Book, account_name: str, currency: str, transaction: Transaction) -> Json:
    line, forms = transaction.line, transaction.lines
    csv = forms.get("csv") or forms.get("old_csv")
    details = line.details | csv.details if csv and csv is not line else line.details
    return {
        "id": transaction.id,
        "account_id": book.account.id,
        "account_name": account_name,
        "fitid": details.get("fitid"),
        "date": line.day,
        "transaction_date": details.get("transaction_date"),
        "amount": line.cents,
        "currency": details.get("currency", currency),
        "type": line.details.get("type"),
        "csv_type": csv.details.get("type") if csv else None,
        "name": (csv or line).text or None,  # A QFX cuts it at 32 characters.
        "memo": details.get("memo"),
        "category": details.get("category"),
        "card": details.get("card"),
        "check_number": details.get("check_number"),
        "reference_number": details.get("reference_number"),
        "balance_after_cents": csv.balance if csv else None,
        "provisional": line.provisional,
        "source": "csv" if "qfx" not in forms else "qfx_and_csv" if csv else "qfx",
    }


def _latest_balance(book: Book, newest: Document | None, currency: str) -> Json:
    available = newest.facts["available"] if newest else None
    return {
        "currency": currency,
        "balance_cents": newest.closing if newest else None,
        "available_balance_cents": available,
        "available_credit_cents": available if book.account.kind == "credit_card" else None,
        "balance_as_of": newest.facts["balance_time"] if newest else None,
    }
