"""The credit card statement."""

import re
from dataclasses import dataclass, field

from ..kit.books.documents import filled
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
    full_date,
    labelled,
    last_four,
)

_CLOSING = re.compile(rf"Statement Closing Date:? *({FULL_DATE})", re.I)
_ACCOUNT = re.compile(
    r"Account Number:? *(?:ending in )?((?:[\dX*]{4,}+[ -]){0,3}[\dX*]*\d{4})", re.I
)
_SECTION = re.compile(
    r"(Payments and Credits|Transactions|Fees|Interest Charged)( \(continued\))?", re.I
)
_TOTAL = re.compile(rf"Total (Payments|Transactions|Fees|Interest)\b.*?({DOLLARS})", re.I)
_HOLDER = re.compile(r"(.*?) *-? *Card ending in (\d{4})", re.I)
_COLUMNS = re.compile(r"Trans Date ?Post Date", re.I)
_ROW = re.compile(rf"({DAY_IN_YEAR}) ({DAY_IN_YEAR})(?: (.*))?")
_ENDS_IN_AMOUNT = re.compile(rf"(.*?) ?({DOLLARS})")
_REFERENCE = re.compile(r"(?=[A-Z]*\d)[0-9A-Z]{12,}(?= )")
_RATES = {"annual_percent_rate": "(?:Regular )?Purchases", "cash_advance_apr": "Cash Advances?"}


@dataclass
class Row:
    section: str
    days: tuple[str, str] | None  # Made and posted. Interest may have neither.
    card: str | None
    text: str = ""
    owed: int | None = None
    printed: list[str] = field(default_factory=list)

    def extend(self, line: str, start: int = 0) -> None:
        """Add a printed line, whose text begins at `start`."""
        self.printed.append(line)
        line = line[start:]
        if self.owed is None and (found := _ENDS_IN_AMOUNT.fullmatch(line)):
            line, self.owed = found[1], amount(found[2])
        self.text = f"{self.text} {line}".strip()


def heading(page: Page) -> Heading | None:
    text = "\n".join(page)
    closing, account = _CLOSING.search(text), _ACCOUNT.search(text)
    if not closing:
        return None
    return Heading(last_four(account[1]) if account else None, None, full_date(closing[1]), None)


def read(pages: list[Page], head: Heading, body: Body) -> None:
    text = "\n".join(" ".join(line.split()) for page in pages for line in page)
    previous, new = labelled("Previous Balance", text), labelled("New Balance", text)
    body.opening = None if previous is None else -previous
    body.closing = None if new is None else -new
    body.facts = _terms(text)
    for number, row in enumerate(rows(pages, body.faults), 1):
        if row.owed is None:
            raise BadValue(f"row {number} has no amount")
        if not row.owed and row.section == "interest charged":
            continue
        body.printed_rows += row.printed
        posted = day_up_to(head.last, row.days[1]) if row.days else head.last
        made = day_up_to(head.last, row.days[0]) if row.days else head.last
        reference = found[0] if (found := _REFERENCE.match(row.text)) else ""
        details = filled(reference_number=reference, card_last_four=row.card)
        body.add(made, -row.owed, row.text.removeprefix(reference), posted=posted, details=details)


def rows(pages: list[Page], faults: list[str]) -> list[Row]:
    """Adds to `faults` each section that does not add up to its total."""
    found: list[Row] = []
    section, card, totalled = "", None, 0
    for page in pages:
        row = None  # The one that the next line may continue.
        for line in (" ".join(line.split()) for line in page):
            if title := _SECTION.fullmatch(line):
                row = None
                if title[1].lower() != section and not (title[2] and section):
                    section, card, totalled = title[1].lower(), None, len(found)
            elif total := _TOTAL.match(line):
                owed = sum(row.owed or 0 for row in found[totalled:])
                if section and abs(owed) != abs(amount(total[2])):
                    faults.append(f"a section of {total[1].lower()} does not add up to its total")
                section, card, totalled, row = "", None, len(found), None
            elif dated := _ROW.fullmatch(line):
                row = Row(section, (dated[1], dated[2]), card)
                row.extend(line, dated.end(2) + 1)
                found.append(row)
            elif holder := _HOLDER.fullmatch(line):
                card, row = holder[2], None
            elif _COLUMNS.match(line):
                row = found[-1] if len(found) > totalled else None  # It wraps over a page break.
            elif not line or PAGE_NUMBER.search(line):
                row = None
            elif section == "interest charged" and _is_undated_interest(line, row):
                row = Row(section, None, None)
                row.extend(line)
                found.append(row)
            elif row:
                row.extend(line)
    return found


def _is_undated_interest(line: str, before: Row | None) -> bool:
    finished = before is None or before.owed is not None
    return finished and "interest" in line.lower() and bool(_ENDS_IN_AMOUNT.fullmatch(line))


def _terms(text: str) -> dict[str, object]:
    holders = [found[1] for line in text.split("\n") if (found := _HOLDER.fullmatch(line))]
    cycle = re.search(r"Days in Billing (?:Cycle|Period):? (\d{1,2})\b", text, re.I)
    terms: dict[str, object] = {
        "credit_limit_cents": labelled("Credit Limit", text),
        "available_credit_cents": labelled("Available Credit", text),
        "card_holders": ", ".join(dict.fromkeys(filter(None, holders))) or None,
        "cycle_days": int(cycle[1]) if cycle else None,
    }
    for name, label in _RATES.items():
        rate = re.search(rf"^{label} (\d+\.\d+ ?%)", text, re.I | re.M)
        terms[name] = rate[1] if rate else None
    return terms
