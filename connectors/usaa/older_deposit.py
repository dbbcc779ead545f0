"""The statement of a checking or savings account as of 2020: a section for each sign."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..kit.money import BadValue
from .pdf import Page
from .printed import (
    DAY_IN_YEAR,
    FULL_DATE,
    PAGE_NUMBER,
    Body,
    Heading,
    amount,
    day_within,
    full_date,
    last_four,
)

_AMOUNT = r"[\d,]*\.\d\d"
_BALANCE = rf"\(?-?{_AMOUNT}\)?-?"
_HEADING = re.compile(
    r"ACCOUNT NUMBER +ACCOUNT TYPE +STATEMENT PERIOD\s+"
    rf"(\d[\d-]+) +(.*?) *({FULL_DATE}) *- *({FULL_DATE})",
    re.I,
)
_SUMMARY = re.compile(
    rf"^ *({_BALANCE}) +(\d+) +({_AMOUNT}) +(\d+) +({_AMOUNT}) +({_AMOUNT}) +({_BALANCE}) *$", re.M
)
_SECTION = re.compile(
    r"(DEPOSITS AND OTHER CREDITS|CHECKS|OTHER DEBITS)(?: \(?CONTINUED\)?)?", re.I
)
_COLUMNS = re.compile(r"DATE[. ]+(AMOUNT|CHECK)", re.I)
_ROW = re.compile(rf"({DAY_IN_YEAR}) ({_AMOUNT})(?: (.*))?")
# Checks may stand several to a line, with the number before or after the amount.
_CHECK = re.compile(rf"({DAY_IN_YEAR}) (?:(\d+) ?\*? ({_AMOUNT})|({_AMOUNT}) (\d+)\*?(?= |$))")


class Row(NamedTuple):
    day: str
    cents: int
    text: list[str]
    printed: list[str]


def heading(page: Page) -> Heading | None:
    found = _HEADING.search("\n".join(page))
    if not found:
        return None
    return Heading(last_four(found[1]), full_date(found[3]), full_date(found[4]), found[2] or None)


def read(pages: list[Page], head: Heading, body: Body) -> None:
    summary = _SUMMARY.search("\n".join(line for page in pages for line in page))
    if not summary:
        raise BadValue("it has no summary line of balances and counts")
    body.opening, debit_count, debited, credit_count, credited, charges, body.closing = map(
        amount, summary.groups()
    )
    for row in rows(pages):
        body.add(day_within(head, row.day), row.cents, " ".join(row.text))
        body.printed_rows += row.printed
    debits = [-line.cents for line in body.lines if line.cents < 0]
    credits = [line.cents for line in body.lines if line.cents > 0]
    if (len(credits), sum(credits)) != (credit_count, credited):
        body.faults.append("the deposits do not match their count and total in the summary")
    if (len(debits), sum(debits)) == (debit_count, debited):
        if charges and body.opening + credited - debited - charges == body.closing:
            body.add(head.last, -charges, "SERVICE CHARGES")  # They stand in the summary alone.
    elif not (charges and len(debits) >= debit_count and sum(debits) == debited + charges):
        body.faults.append("the debits do not match their count and total in the summary")


def rows(pages: list[Page]) -> list[Row]:
    found: list[Row] = []
    section = ""
    for page in pages:
        row_indent = None  # Set while the lines that follow may continue the last row.
        for line, indent, is_indented_page in _indented(page):
            if line.upper().startswith("ACCOUNT BALANCE SUMMARY"):
                return found  # Its dates and balances look like rows.
            if title := _SECTION.fullmatch(line):
                section, row_indent = title[1].upper(), None
            elif section == "CHECKS" and _CHECK.match(line):
                is_all_checks = not _CHECK.sub("", line).strip()
                found += [
                    Row(
                        day,
                        -amount(after or before),
                        [f"CHECK # {number or last}"],
                        [line] * is_all_checks,
                    )
                    for day, number, after, before, last in _CHECK.findall(line)
                ]
            elif section and (row := _ROW.fullmatch(line)):
                sign = 1 if section.startswith("DEPOSITS") else -1
                found.append(Row(row[1], sign * amount(row[2]), [row[3] or ""], [line]))
                row_indent = indent
            elif _COLUMNS.match(line):
                row_indent = indent if found and is_indented_page else None  # After a page break.
            elif not line or PAGE_NUMBER.search(line):
                row_indent = None
            elif row_indent is not None and (indent > row_indent or not is_indented_page):
                found[-1].text.append(line)
                found[-1].printed.append(line)
    return found


def _indented(page: Page) -> Iterator[tuple[str, int, bool]]:
    """Each line, its indentation, and whether the page has any: only then does it tell anything."""
    indents = [len(line) - len(line.lstrip()) for line in page]
    varies = len({indent for indent, line in zip(indents, page, strict=True) if line}) > 1
    for line, indent in zip(page, indents, strict=True):
        yield " ".join(line.split()), indent, varies
