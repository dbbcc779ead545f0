"""One of the owner's files while it is read, and the CSV rules that the banks share."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import date
from functools import cached_property
from pathlib import Path

from .. import tables
from ..archives import Entry
from ..errors import InputError
from ..money import Amounts, BadValue, Dates
from ..run import Run
from ..shapes import Unknown
from ..sources import ForeignFile, Source
from ..text import decode_text
from .documents import Line, Part, Unread

_ROWS_PER_PROGRESS = 50_000
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html|head|body)\b", re.IGNORECASE)
_WORKBOOK = re.compile(r"\.xls$|/xl/workbook\.xml$|\.ods/content\.xml$", re.IGNORECASE)
_YEARS = range(1970, 2200)


class BankFile:
    def __init__(self, run: Run, source: Source | None, entry: Entry, cleanup: ExitStack) -> None:
        """Without `source` it is a download of our own, whose faults the caller reports."""
        self.run, self.entry, self.name = run, entry, entry.name
        self.rejected = 0
        self.is_left_out = False
        self.unread: list[Unread] = []
        self._source, self._cleanup = source, cleanup

    @cached_property
    def path(self) -> Path:
        return self._cleanup.enter_context(self.entry.on_disk(self.run.work_dir))

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @property
    def is_download(self) -> bool:
        return self._source is None

    @property
    def is_pdf(self) -> bool:
        return is_pdf(self.entry.head)

    def leave_out(self, reason: str) -> None:
        """The file is of a kind that is not read on purpose."""
        self.is_left_out = True
        self.run.left_out("transactions", reason)

    def part(self, path: str, value: object, place: str) -> Part:
        return Part(path, value, self.name, place)

    def note(self, path: str, value: object, place: str, line: Line | None = None) -> None:
        """Report an unrecognised part that belongs to no transaction."""
        self.unread.append(Unread(self.part(path, value, place), line))

    def reject(self, locator: str, problem: str, content: object = None) -> None:
        """One row is unusable. The others still land, and its `content` is kept as unrecognised."""
        self.rejected += 1
        if content:
            self.note("row", content, locator)
        if self._source:
            self.run.skip(
                "transactions",
                "malformed_row",
                f"{self.name}, {locator}: {problem}. Correct the row, or download the file again.",
                ground=self._source.name,
                locator=f"{self.name}, {locator}",
            )

    def table(self, forms: Sequence[tables.Form]) -> tables.Table | None:
        if header := tables.find_header(self.entry.head, forms):
            return tables.Table(self.path, self.name, header)
        if near_miss := tables.missing_columns(self.entry.head, forms):
            raise tables.lacks_columns(self.name, *near_miss)
        return None

    def refuse_if_named(self, *suffixes: str) -> None:
        """For a file that no reader knows. One that is named like a download is an error."""
        if _WORKBOOK.search(self.name):
            problem = "it is a spreadsheet's workbook. Use the downloaded file, or save it as CSV."
            raise InputError("wrong_input", self.name, problem)
        if not self.entry.base_name.lower().endswith(suffixes):
            return
        head = decode_text(self.entry.head)
        if _WEB_PAGE.match(head) or not head.strip():
            content = "a web page, such as the sign-in page" if head.strip() else "nothing"
            # Other products' archives have empty tables.
            error = InputError if head.strip() or self.entry.path else ForeignFile
            raise error("failed_download", self.name, f"it holds {content}. Download it again.")
        bank = self.run.manifest["display_name"]
        problem = f"it is in no format that {bank} is known to write. Move it away."
        raise ForeignFile("wrong_input", self.name, problem)


class Cells:
    """One CSV row. A cell that cannot be read raises `BadValue`, which names its column."""

    def __init__(self, row: tables.Line, dates: Dates, amounts: Amounts) -> None:
        self.row, self._cells, self._dates, self._amounts = row, row.cells, dates, amounts
        self.unknown: list[Unknown] = []

    @property
    def place(self) -> str:
        return f"line {self.row.number}"

    def unrecognised(self, column: str) -> None:
        """The cell holds a value that the connector has no rule for. The row still lands."""
        self.unknown.append(tables.unknown_cell(column, self._cells[column]))

    def __getitem__(self, column: str) -> str:
        return self._cells[column]

    def day(self, column: str) -> date:
        try:
            return plausible(self._dates.date(self._cells[column]))
        except BadValue as error:
            raise BadValue(f"{column} {error}") from None

    def cents(self, column: str) -> int:
        try:
            return self._amounts.cents(self._cells[column], currency="USD")
        except BadValue as error:
            raise BadValue(f"{column} {error}") from None


def is_pdf(head: bytes) -> bool:
    return b"%PDF-" in head[:1024]


def plausible(day: date) -> date:
    if day.year not in _YEARS:
        raise BadValue("has an impossible year")
    return day


def read_lines(
    file: BankFile,
    table: tables.Table,
    date_columns: Sequence[str],
    repair: Callable[[tables.Line], tables.Line],
    convert: Callable[[Cells], Line | None],
) -> list[Line]:
    """The table's transactions. The bank sorts them by the first of `date_columns`.

    `repair` may fix a row that has a problem. `convert` gives None for a row that it left out.
    """
    dates = Dates(file.name, order=file.run.options.get("date_order"), usual="month_first")
    amounts = Amounts()
    last_number, widths = 0, [0, 0]
    for row in table:
        last_number, widths = row.number, [widths[1], len(row.values)]
        row = repair(row) if row.problem else row
        if not row.problem:
            for column in date_columns:
                dates.see(row.cells[column], row.number, in_order=column == date_columns[0])
            amounts.see(row.cells["Amount"])
            amounts.see(row.cells.get("Balance", ""))
    dates.decide()
    ends_mid_row = widths[1] < min(widths[0], table.header.width) and not _ends_its_line(file.path)

    for row in table.above_header():
        if row.problem:
            file.reject(f"line {row.number}", row.problem, table.text(row))
        else:
            file.note("line above the header", table.text(row), f"line {row.number}")
    lines = []
    for count, row in enumerate(table, 1):
        row = repair(row) if row.problem else row
        try:
            if ends_mid_row and row.number == last_number:
                raise BadValue("the file is cut off in this row")
            if row.problem:
                raise BadValue(row.problem)
            cells = Cells(row, dates, amounts)
            if line := convert(cells):
                lines.append(line)
                if unknown := table.unknown(row) + cells.unknown:
                    line.unknown = tuple(file.part(*each, cells.place) for each in unknown)
        except BadValue as error:
            file.reject(f"line {row.number}", str(error), table.text(row))
        if count % _ROWS_PER_PROGRESS == 0:
            file.run.progress(f"Reading {file.name}", count=count)
    file.run.left_out("transactions", "spreadsheet_total", table.total_rows)
    return lines


def _ends_its_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
