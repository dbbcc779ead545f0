"""The CSV export, in its current and its legacy form."""

from datetime import date

from ..kit import tables
from ..kit.books.documents import Document, Line, collapse, filled, pack, span
from ..kit.books.files import BankFile, Cells, read_lines
from ..kit.money import BadValue

_STATUSES = ("posted", "pending", "forecasted")
_CURRENT = tables.Form(
    "a USAA export",
    required=("Date", "Original Description", "Amount"),
    optional=("Description", "Category", "Status", "Balance"),
)
_LEGACY = tables.Form(
    "a USAA export without a header",
    required=("Status", "Nil", "Date", "Description", "Original Description", "Category", "Amount"),
    first_row=lambda values: tables.fold(values[0]) in _STATUSES and not values[1],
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
        if status != "posted":
            if "posted".startswith(status):
                raise BadValue("Status is empty or cut off")
            reason = status if status in _STATUSES else "not_posted"
            file.run.left_out("transactions", reason)
            return None
        text = row["Original Description"]
        return Line(
            row.day("Date"),
            row.cents("Amount"),
            text,
            collapse(text).upper(),
            filled(description=row["Description"], category=row["Category"]),
            balance=row.cents("Balance") if table.has("Balance") and row["Balance"] else None,
        )

    lines = read_lines(file, table, ["Date"], repair, convert)
    window = span(lines)
    return Document(
        form="legacy_csv" if table.form is _LEGACY else "csv",
        window=window,
        packed=pack(lines),
        as_of=window.last if window else date.min,
    )


def card_sign(lines: list[Line], setting: str | None) -> int | None:
    """The factor that makes a card file's payments positive. None if nothing tells."""
    votes = sum(
        (line.cents > 0) - (line.cents < 0)
        for line in lines
        if line.details.get("category", "").lower() == "credit card payment"
        or ("PAYMENT" in line.key and "THANK YOU" in line.key)
        or line.key.startswith("USAA CREDIT CARD PAYMENT")
    )
    if votes or not lines:
        return -1 if votes < 0 else 1
    return {"positive": -1, "negative": 1}.get(setting or "")
