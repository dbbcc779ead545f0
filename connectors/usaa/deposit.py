"""The current statement of a checking or savings account: a table with a running balance."""

import re
from collections.abc import Iterator
from datetime import date
from itertools import pairwise

from ..kit.money import BadValue
from .pdf import Page
from .printed import (
    DAY_IN_YEAR,
    DOLLARS,
    FULL_DATE,
    PAGE_NUMBER,
    Body,
    Heading,
    amount,
    day_up_to,
    day_within,
    full_date,
    labelled,
    last_four,
)

_PERIOD = re.compile(rf"Statement Period:? *({FULL_DATE}) *(?:to|-|–) *({FULL_DATE})", re.I)
_ACCOUNT = re.compile(r"^(.*?)\s*for Account Number:? *([\dX*][\dX* -]*)", re.I | re.M)
_COLUMNS = re.compile(r"Date +Description +Debits +Credits +Balance", re.I)
_TITLE = re.compile(r"Transactions( \(continued\))?$", re.I)
_ROW = re.compile(rf"({DAY_IN_YEAR})(?: |$)")
_EDGE = re.compile(rf"(?:{DAY_IN_YEAR} )?(Beginning|Ending) Balance\b", re.I)
_DOLLARS = re.compile(DOLLARS)
_UNUSED_COLUMN = ("0", "-", "--", "–")


def heading(page: Page) -> Heading | None:
    text = "\n".join(filter(None, map(str.strip, page)))
    period, account = _PERIOD.search(text), _ACCOUNT.search(text)
    if not (period and account):
        return None
    first, last = full_date(period[1]), full_date(period[2])
    return Heading(last_four(account[2]), first, last, account[1] or None)


def read(pages: list[Page], head: Heading, body: Body) -> None:
    text = "\n".join(line for page in pages for line in page)
    body.opening = labelled("Beginning Balance(?: 0| -)*", text)
    body.closing = labelled("Ending Balance(?: 0| -)*", text)
    balance = body.opening
    for row in _rows([line for page in pages for line in _table(page, head)], head):
        words = " ".join(row).split()
        money = [at for at, word in enumerate(words) if _DOLLARS.fullmatch(word)]
        place = f"row {len(body.lines) + 1}"
        if not money:
            raise BadValue(f"{place} has no amount")
        if edge := _EDGE.match(row[0]):
            # What follows its first line of amounts may be the rest of a row that lost its date.
            balance = amount(next(filter(None, map(_DOLLARS.findall, row)))[-1])
            if edge[1].lower() == "ending":
                body.closing = balance
                return
            body.opening = body.opening if body.lines else balance
            continue
        if balance is None:
            raise BadValue("it has no beginning balance")
        cents, after, used = _amounts(words, money, balance)
        if balance + cents != after:
            body.faults.append(f"the balance of {place} does not follow from the one before")
        description = " ".join(word for at, word in enumerate(words) if at and at not in used)
        body.add(day_within(head, words[0]), cents, description, balance=after)
        body.printed_rows += row
        balance = after


def _table(page: Page, head: Heading) -> Iterator[str]:
    """The page without its header and footer, which can land inside a row."""
    lines = [" ".join(line.split()) for line in page if line.strip()]
    start = next((at + 1 for at, line in enumerate(lines) if _COLUMNS.match(line)), 0)
    if any(_ROW.match(line) and _DOLLARS.search(line) for line in lines[:start]):
        start = 0
    footer = [bool(line.startswith("Online:") or PAGE_NUMBER.search(line)) for line in lines]
    for at, line in enumerate(lines[start:], start):
        form_number = re.fullmatch(r"\d{5,}", line) and any(footer[max(0, at - 1) : at + 2])
        repeated = any(part.match(line) for part in (_PERIOD, _ACCOUNT, _COLUMNS, _TITLE))
        if not (footer[at] or form_number or repeated or line == head.product):
            yield line


def _rows(lines: list[str], head: Heading) -> list[list[str]]:
    pieces: list[list[str]] = []
    for line in lines:
        if _ROW.match(line) or (pieces and _EDGE.match(line)):
            pieces.append([line])
        elif pieces:
            pieces[-1].append(line)
    # A line of a description can start with a date too. Such a piece lacks the amounts, or has
    # those of the piece before it.
    rows: list[list[str]] = []
    has_amounts = False  # Whether the last row does.
    for piece, following in pairwise([*pieces, [""]]):
        is_row = not rows or bool(_EDGE.match(piece[0]))
        if not is_row and has_amounts:
            before, day, after = (_day(head, each[0]) for each in (rows[-1], piece, following))
            # Rows are in order of date, and a description names no later day than its row's.
            is_row = _has_dollars(piece) or (before <= day and after <= day and after != date.min)
        if is_row:
            rows.append(piece)
        else:
            rows[-1] += piece
        has_amounts = _has_dollars(piece) or (has_amounts and not is_row)
    return rows


def _day(head: Heading, line: str) -> date:
    try:
        return day_up_to(head.last, found[1]) if (found := _ROW.match(line)) else date.min
    except BadValue:
        return date.min


def _has_dollars(lines: list[str]) -> bool:
    return any(map(_DOLLARS.search, lines))


def _amounts(words: list[str], money: list[int], before: int) -> tuple[int, int, set[int]]:
    """The signed amount, the balance after it, and the positions of the words that are columns."""
    if len(money) == 1:  # A row without an amount, such as a fee that was waived.
        unused = {at for at in (money[0] - 2, money[0] - 1) if words[at] in _UNUSED_COLUMN}
        return 0, amount(words[money[0]]), {*money, *unused}
    # Descriptions can hold dollar amounts, before the columns or after them.
    pairs = list(pairwise(money))[::-1]
    fits = (p for p in pairs if abs(amount(words[p[1]]) - before) == abs(amount(words[p[0]])))
    size_at, balance_at = next(fits, pairs[0])
    size, after = abs(amount(words[size_at])), amount(words[balance_at])
    if words[size_at + 1] in _UNUSED_COLUMN:
        return -size, after, {size_at, size_at + 1, balance_at}
    if words[size_at - 1] in _UNUSED_COLUMN and after != before - size:
        return size, after, {size_at - 1, size_at, balance_at}
    return (size if after > before else -size), after, {size_at, balance_at}
