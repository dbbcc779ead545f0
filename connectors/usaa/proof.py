"""Hold an account's transactions to its statements, and each statement to the one before."""

from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

from ..kit import Total
from ..kit.books.book import Book
from ..kit.books.documents import Document, Line, Part
from ..kit.books.periods import DAY, POSTING_DELAY, Period, union

_LONGEST_CYCLE = timedelta(38)


class Statement(NamedTuple):
    id: str
    period: Period
    opening: int
    closing: int
    document: Document


def statement_id(book: Book, closed: date) -> str:
    return f"{book.account.id}|{closed}"


def choose_statements(book: Book) -> list[Statement]:
    """One copy of each statement that balances, oldest first. The others are reported."""
    documents = [d for d in book.account.documents if d.form == "statement"]
    sound = {document.as_of: document for document in documents if not document.fault}
    for document in documents:
        if document.fault and (document.present or document.as_of not in sound):
            _report_unbalanced(book, document, has_sound_copy=document.as_of in sound)

    statements: list[Statement] = []
    for closed, document in sorted(sound.items()):
        period, opening, closing = document.window, document.opening, document.closing
        assert period
        assert opening is not None
        assert closing is not None
        if not period.stated and statements:
            before = statements[-1].period.last
            if closed - before <= _LONGEST_CYCLE:
                period = Period(before + DAY, closed)
        statements.append(Statement(statement_id(book, closed), period, opening, closing, document))
    return statements


def _report_unbalanced(book: Book, document: Document, *, has_sound_copy: bool) -> None:
    """None of its rows land, so its totals are not met. The run goes on, or they would be lost."""
    key = statement_id(book, document.as_of)
    message = (
        f"{document.place}: the statement that closes on {document.as_of} does not balance, as "
        f"{document.fault}. None of its rows were taken from it. Replace it with a fresh download; "
        "if that fails too, please report it."
    )
    book.gap("statement_unbalanced", message, document.window, document.place)
    place = f"the statement that closes on {document.as_of}"
    book.parts.append(
        (Part("statement", document.facts.get("other_text"), document.place, place), None)
    )
    if document.window:
        book.windows.append(document.window)  # It has a gap of its own.
    label = "a statement that does not balance"
    name = f"unbalanced {document.as_of} {document.digest[:8]}"
    if has_sound_copy:
        lines = document.lines()
        book.total(f"{name} rows", label, len(lines), statement_id=key)
        book.total(name, label, sum(line.cents for line in lines), opening=0, statement_id=key)
    else:
        book.totals.append(Total("statements", 1, where={"id": key}, id=key, label=label))
    if document.opening is not None and document.closing is not None:
        book.total(
            f"{name} balance", label, document.closing, opening=document.opening, statement_id=key
        )


def prove_statements(book: Book, statements: list[Statement], csv_only: list[Line]) -> None:
    for statement in statements:
        key, period, opening, closing, document = statement
        dated, label = _days_of_rows(book, statement), "a statement's balances"
        book.total(key, label, closing, opening=opening, period=dated, statement_id=key)
        count = document.count()
        book.total(f"{key} rows", "a statement's rows", count, period=dated, statement_id=key)
        book.proved.append(period)
    for before, after in pairwise(statements):
        if after.period.first <= before.period.last + DAY:
            _follow_on(book, before, after)
        else:
            _bridge(book, before, after, csv_only)
    for period in union(statement.period for statement in statements):
        # At either end, a row may belong to a statement that is not here.
        inside = Period(period.first + POSTING_DELAY, period.last - POSTING_DELAY)
        if inside.first <= inside.last:
            label = "exported rows that the statements of their period lack"
            book.total(f"unlisted {period.first}", label, 0, period=inside, statement_id=None)
            if days := [line.day for line in csv_only if inside.holds(line.day)]:
                message = (
                    f"{len(days)} exported row(s) of account {book.account.id} are on no "
                    "statement, and may be counted twice. If an export was edited or is another "
                    "account's, remove it and set the option `forget_removed_files`."
                )
                book.gap("not_on_statement", message, Period(min(days), max(days)))


def _days_of_rows(book: Book, statement: Statement) -> Period | None:
    """A live sync may ask for the open years alone, and then states only the totals within them."""
    if not book.options["live"]:
        return None
    days = [*statement.period[:2], *(line.day for line in statement.document.lines())]
    return Period(min(days), max(days))


def _follow_on(book: Book, before: Statement, after: Statement) -> None:
    label = "a statement starts where the last one ended"
    book.total(
        f"{after.id} follows",
        label,
        after.closing,
        opening=before.closing,
        period=_days_of_rows(book, after),
        statement_id=after.id,
    )
    if before.closing != after.opening:
        message = (
            f"The statement of account {book.account.id} that closes on {after.period.last} does "
            f"not start at the balance with which that of {before.period.last} ends. Download "
            "both again, and any between them."
        )
        book.gap("statement_does_not_follow", message, after.period)


def _bridge(book: Book, before: Statement, after: Statement, csv_only: list[Line]) -> None:
    """Where exports stand in for missing statements, they must explain the change in balance."""
    between = Period(before.period.last + DAY, after.period.first - DAY)
    unbalanced = (d for d in book.account.documents if d.fault and d.window)
    if any(map(between.overlaps, book.holes())) or any(between.holds(d.as_of) for d in unbalanced):
        return
    wider = Period(between.first - POSTING_DELAY, between.last + POSTING_DELAY)
    label = "the exports between two statements"
    book.total(
        f"{after.id} bridge",
        label,
        after.opening,
        opening=before.closing,
        period=wider,
        statement_id=None,
    )
    if before.closing + sum(x.cents for x in csv_only if wider.holds(x.day)) == after.opening:
        book.proved.append(between)
    else:
        message = (
            f"The exported rows of account {book.account.id} from {between} do not lead from one "
            f"statement's balance to the next. {advice([before], between)}"
        )
        book.gap("balance_mismatch", message, between)


def advice(statements: list[Statement], hole: Period) -> str:
    """Names the statements that cover these days, by the month in which they close."""
    if not statements:
        return "Export these days as CSV, or download their statements."
    nearest = min((s.period.last for s in statements), key=lambda day: abs(day - hole.first))
    # Closing days drift a little, so the hole's very edges say nothing.
    inset = min(POSTING_DELAY, (hole.last - hole.first) // 2 // DAY * DAY)
    first, last = (
        _closing_month(day, nearest.day) for day in (hole.first + inset, hole.last - inset)
    )
    if first == last:
        return f"Download the statement that closes in {first}."
    return f"Download the statements that close from {first} to {last}."


def _closing_month(day: date, closing_day: int) -> str:
    month = day if day.day <= closing_day else day.replace(day=28) + timedelta(4)
    return f"{month:%Y-%m}"
