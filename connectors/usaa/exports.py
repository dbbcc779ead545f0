"""The CSV export, in its current and its legacy form."""

import re
from datetime import date

from ..kit import tables
from ..kit.books.documents import Document, Line, collapse, filled, pack, span
from ..kit.books.files import BankFile, Cells, read_lines
from ..kit.money import BadValue
from ..kit.shapes import plain_name

_NOT_POSTED = ("pending", "forecasted")  # They change when they post, or never happen.
_STATUSES = ("posted", *_NOT_POSTED)
_MONEY_IN = re.compile(
    r"INTEREST|DIVIDEND|DEPOSIT|\bDEP\b|TRANSFER|PAYROLL|PAYCHECK|SALARY|INCOME|REFUND|ZELLE", re.I
)
_LEGACY_START = re.compile(r"[A-Za-z ]+ \d{1,2}/\d{1,2}/\d{2,4}")  # A status and a date.
_CURRENT = tables.Form(
    "a USAA export",
    required=("Date", "Original Description", "Amount"),
    optional=("Description", "Category", "Status", "Balance"),
)
_LEGACY = tables.Form(
    "a USAA export without a header",
    required=("Status", "Nil", "Date", "Description", "Original Description", "Category", "Amount"),
    first_row=lambda values: (
        not values[1]
        and (
            tables.fold(values[0]) in _STATUSES
            or bool(_LEGACY_START.fullmatch(f"{values[0]} {values[2]}"))
        )
    ),
)
FORMS = (_CURRENT, _LEGACY)


def read_export(file: BankFile, table: tables.Table) -> Document:
    def repair(row: tables.Line) -> tables.Line:
        """Notes that the owner typed beside a row are harmless while its own cells are in place."""
        aligned = (
            len(row.values) > table.header.width and tables.fold(row.cells["Status"]) in _STATUSES
        )
        return row._replace(problem=None) if aligned else row

    def convert(row: Cells) -> Line | None:
        status = tables.fold(row["Status"]) if table.has("Status") else "posted"
        if status in _NOT_POSTED:
            file.run.left_out("transactions", status)
            return None
        if status != "posted" and "posted".startswith(status):
            raise BadValue("Status is empty or cut off")
        if table.form is _LEGACY and row["Nil"]:
            row.unrecognised("Nil")
        text = row["Original Description"]
        line = Line(
            row.day("Date"),
            row.cents("Amount"),
            text,
            collapse(text).upper(),
            filled(description=row["Description"], category=row["Category"]),
            balance=row.cents("Balance") if table.has("Balance") and row["Balance"] else None,
        )
        if status == "posted":
            return line
        file.note(
            f"row[Status={plain_name(row['Status'].replace(' ', '_', 2))}]",
            table.text(row.row),
            row.place,
            line,
        )
        return None

    lines = read_lines(file, table, ["Date"], repair, convert)
    window = span(lines)
    return Document(
        form="legacy_csv" if table.form is _LEGACY else "csv",
        window=window,
        packed=pack(lines),
        as_of=window.last if window else date.min,
    )


def pays_a_card(line: Line) -> bool:
    return (
        line.details.get("category", "").lower() == "credit card payment"
        or ("PAYMENT" in line.key and "THANK YOU" in line.key)
        or line.key.startswith("USAA CREDIT CARD PAYMENT")
    )


def has_positive_charges(lines: list[Line]) -> bool:
    """Whether most of the rows that look like purchases are positive."""
    purchases = [
        line.cents
        for line in lines
        if not (pays_a_card(line) or _MONEY_IN.search(f"{line.key} {line.details.get('category')}"))
    ]
    return 2 * sum(cents > 0 for cents in purchases) > len(purchases)
