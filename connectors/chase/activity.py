"""The CSV download of account activity, in each of its forms."""

import re
from contextlib import suppress
from datetime import date

from ..kit import tables
from ..kit.books.documents import Document, Label, Line, collapse, filled, pack, span
from ..kit.books.files import BankFile, Cells, plausible, read_lines
from ..kit.books.periods import Period
from .ofx import unescape

_CARD = tables.Form(
    "a Chase card's activity",
    required=("Transaction Date", "Post Date", "Description", "Amount"),
    optional=("Card", "Category", "Type", "Memo"),
)
_OLD_CARD = tables.Form(
    "a Chase card's activity of 2018 or earlier",
    required=("Trans Date", "Post Date", "Description", "Amount"),
    optional=("Card", "Category", "Type", "Memo"),
)
_CHECKING = tables.Form(
    "a Chase bank account's activity",
    required=("Details", "Posting Date", "Description", "Amount"),
    optional=("Type", "Balance", "Check or Slip #"),
)
_OLD_CHECKING = tables.Form(
    "a Chase bank account's activity of 2016 or earlier",
    required=("Type", "Post Date", "Description", "Amount", "Check or Slip #"),
)
SILENT_LIMIT = 1000  # Where Chase is said to cut a download short.
FORMS = (_CARD, _OLD_CARD, _CHECKING, _OLD_CHECKING)
_DETAILS = ("", "debit", "credit", "dslip", "check")  # They repeat the sign and the type.
_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+")  # A spreadsheet took it for an amount.
_NAME = re.compile(r"Chase(\d{4})_Activity(?:_?(\d{8})_(\d{8}))?(?:_?(\d{8}))?", re.IGNORECASE)


def digits_in_name(name: str) -> str | None:
    found = re.search(r"Chase(\d{4})(?:_Activity|\.| \()", name, re.IGNORECASE)
    return found[1] if found else None


def read_activity(file: BankFile, table: tables.Table) -> Document:
    is_card = table.form in (_CARD, _OLD_CARD)
    posted = "Posting Date" if table.form is _CHECKING else "Post Date"
    dates = [posted, table.form.required[0]] if is_card else [posted]
    lines = read_lines(
        file,
        table,
        dates,
        lambda row: _join_description(table, row),
        lambda row: _card_line(row, dates[1]) if is_card else _bank_line(table, row, posted),
    )
    if all(line.provisional for line in lines) and _spans_a_week(lines):
        for line in lines:  # Someone has emptied the column: nothing stays unsettled so long.
            line.provisional = False
    window = span(lines)
    first, last, downloaded = _days_in_name(file.entry.base_name)
    if first and last and first <= last and all(first <= line.day <= last for line in lines):
        window = Period(first, max(first, min(last, downloaded or last)))
    return Document(
        form="old_csv" if table.form in (_OLD_CARD, _OLD_CHECKING) else "csv",
        window=window,
        packed=pack(lines),
        label=Label(kind="credit_card" if is_card else "deposit"),
        as_of=max(downloaded or date.min, window.last if window else date.min),
    )


def _spans_a_week(lines: list[Line]) -> bool:
    window = span(lines)
    return window is not None and (window.last - window.first).days > 7


def _days_in_name(name: str) -> list[date | None]:
    """From, to and the download day."""
    if found := _NAME.search(name):
        with suppress(ValueError):
            return [plausible(date.fromisoformat(d)) if d else None for d in found.groups()[1:]]
    return [None, None, None]


def _join_description(table: tables.Table, row: tables.Line) -> tables.Line:
    """Old card files leave commas in a description unquoted. The amount is still the last."""
    at, width = table.header.positions, table.header.width
    if table.form is not _OLD_CARD or (at["Description"], at["Amount"]) != (width - 2, width - 1):
        return row
    values = list(row.values)
    while values and not values[-1].strip():
        values.pop()
    # `-1,299.00` without quotes would otherwise be read as 299.00.
    if len(values) <= width or re.fullmatch(r"-?\$?\d+(\.\d+)?", values[-2].strip()):
        return row
    fixed = {
        "Description": ", ".join(values[width - 2 : -1]).strip(),
        "Amount": values[-1].strip(),
    }
    joined = [*values[: width - 2], *fixed.values()]
    return row._replace(cells=row.cells | fixed, values=joined, problem=None)


def _card_line(row: Cells, made: str) -> Line:
    text = unescape(row["Description"])
    card = row["Card"].zfill(4) if row["Card"] else ""  # A spreadsheet drops leading zeros.
    details = filled(
        card=card,
        transaction_date=row.day(made).isoformat() if row[made] else None,
        category=unescape(row["Category"]),
        type=row["Type"],
        memo=row["Memo"],
    )
    return Line(
        row.day("Post Date"), row.cents("Amount"), text, f"{card} {collapse(text)}", details
    )


def _bank_line(table: tables.Table, row: Cells, posted: str) -> Line:
    kind = tables.fold(row["Details" if table.form is _CHECKING else "Type"])
    is_check = kind == "check"
    if table.form is _CHECKING and kind not in _DETAILS:
        row.unrecognised("Details")
    slip = row["Check or Slip #"].removesuffix(".0")
    if _GROUPED.fullmatch(slip):
        slip = re.sub(r"\D", "", slip)
    if slip and not (is_check or slip.isdigit()):  # A deposit slip's number is left out.
        row.unrecognised("Check or Slip #")
    number = slip.lstrip("0") if is_check else None
    balance = row.cents("Balance") if table.has("Balance") and row["Balance"] else None
    return Line(
        row.day(posted),
        row.cents("Amount"),
        row["Description"],
        collapse(row["Description"]),
        filled(type=row["Type"], check_number=number),
        balance=balance,
        provisional=table.has("Balance") and balance is None,
    )
