"""From a PDF to statements that balance, or that say why they do not."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from ..kit import InputError
from ..kit.books.accounts import kind_in
from ..kit.books.documents import Document, Label, Unread, collapse, pack
from ..kit.books.files import BankFile
from ..kit.books.periods import DAY, Period, months_before
from ..kit.money import BadValue
from ..kit.sources import ForeignFile
from . import card, deposit, older_deposit
from .pdf import Page, read_pages
from .printed import DAY_IN_YEAR, Body, Heading


class _Layout(NamedTuple):
    heading: Callable[[Page], Heading | None]
    read: Callable[[list[Page], Heading, Body], None]


class _Printed(NamedTuple):
    layout: _Layout
    head: Heading
    pages: list[Page]
    cover: list[Page]  # Those of the file before its first heading.


# Several times what a page's width holds. It bounds the time of every pattern of the layouts.
_MAX_LINE_CHARS = 1000
_LIKE_A_ROW = re.compile(
    rf"{DAY_IN_YEAR} (?!(?:Beginning|Ending) Balance|.* \$0\.00$)(?=.*[a-z]{{3}}).*\.\d\d\b", re.I
)
_LONG_NUMBER = re.compile(r"\d(?:[ -]?\d){4,}+(?![.,/]\d)")
# Another bank's statement may name USAA too, in a row.
_LETTERHEAD = re.compile(r"^ *USAA\b(?!.*\d\.\d\d)|usaa\.com(?!.*\d\.\d\d)")
_CARD = _Layout(card.heading, card.read)
_LAYOUTS = (
    _Layout(deposit.heading, deposit.read),
    _Layout(older_deposit.heading, older_deposit.read),
    _CARD,
)


def read_statements(file: BankFile) -> list[Document]:
    pages = read_pages(file)
    is_usaa = any("usaa" in line.lower() for page in pages for line in page)
    try:
        statements = _split(pages) if is_usaa else []
    except BadValue as error:
        raise InputError("unknown_pdf", file.name, f"{error}. Download it again.") from None
    if not (statements and all(printed.head.last_four for printed in statements)):
        problem = (
            "it is not a USAA checking, savings or card statement in a known layout. "
            "Move it away; if it is one, please report its headings."
        )
        is_ours = statements or any(map(_LETTERHEAD.search, pages[0]))
        raise (InputError if is_ours else ForeignFile)("unknown_pdf", file.name, problem)
    return [_document(file, *printed) for printed in statements]


def _split(pages: list[Page]) -> list[_Printed]:
    """People join a year's statements into one file. A page with another heading starts one."""
    statements: list[_Printed] = []
    for number, page in enumerate(pages, 1):
        if any(len(line) > _MAX_LINE_CHARS for line in page):
            raise BadValue(f"page {number} has a line of over {_MAX_LINE_CHARS:,} characters")
        found = ((layout, head) for layout in _LAYOUTS if (head := layout.heading(page)))
        layout, head = next(found, (None, None))
        if layout and head and not (statements and _is_same(statements[-1].head, head)):
            if head.first and head.first > head.last:
                raise BadValue("its period ends before it starts")
            statements.append(_Printed(layout, head, [], [] if statements else pages[: number - 1]))
        if statements:
            statements[-1].pages.append(page)
    return statements


def _is_same(statement: Heading, page: Heading) -> bool:
    return page.last == statement.last and page.last_four in (None, statement.last_four)


def _document(
    file: BankFile, layout: _Layout, head: Heading, pages: list[Page], cover: list[Page]
) -> Document:
    body = Body()
    try:
        layout.read(pages, head, body)
    except BadValue as error:
        body.faults.append(str(error))
    if body.opening is None or body.closing is None:
        body.faults.append("its opening or closing balance was not found")
    elif body.opening + sum(line.cents for line in body.lines) != body.closing:
        body.faults.append("its rows do not lead from the opening to the closing balance")
    for line in body.lines:
        # Two like purchases of one day can post on either side of a closing day.
        line.key = f"{head.last} {line.text.upper()}"

    other = _other_lines(cover + pages, [] if body.faults else body.printed_rows)
    body.facts["other_text"] = "\n".join(other)
    place = f"the statement that closes on {head.last}"
    row_like = [] if body.faults else filter(_LIKE_A_ROW.match, other)

    text = collapse(" ".join(map(" ".join, pages)))
    kind = "credit_card" if layout is _CARD else kind_in(head.product or "") or "deposit"
    if kind == "credit_card" and layout is not _CARD:
        kind = "deposit"
    cycle = body.facts.get("cycle_days")
    first = head.first or (head.last - timedelta(cycle - 1) if cycle else None)
    return Document(
        form="statement",
        window=Period(first or months_before(head.last, 1) + DAY, head.last, stated=bool(first)),
        packed=pack(body.lines),
        label=Label(head.last_four, head.product, kind, mark="card" if layout is _CARD else "bank"),
        as_of=head.last,
        opening=body.opening,
        closing=body.closing,
        facts=body.facts
        | {"pages": len(pages), "text_sha256": hashlib.sha256(text.encode()).hexdigest()},
        unread=[Unread(file.part("statement line", line, place)) for line in row_like],
        fault=body.faults[0] if body.faults else None,
    )


def _other_lines(pages: list[Page], printed_rows: list[str]) -> list[str]:
    """Each line that is no part of a row, once, with long numbers cut to their last four digits."""
    lines = Counter(collapse(line) for page in pages for line in page if line.strip())
    return [
        _LONG_NUMBER.sub(lambda number: "*" + re.sub(r"\D", "", number[0])[-4:], line)
        for line in lines - Counter(map(collapse, printed_rows))
    ]
