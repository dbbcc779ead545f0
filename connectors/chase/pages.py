"""Readers of chase.com's pages. They do no I/O."""

import re
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

import msgspec

from ..kit.books.accounts import kind_in
from ..kit.books.documents import Label, collapse
from ..kit.books.listing import AMOUNT, ListedAccount, Listing, shown_day
from ..kit.browser import Missing, Page, text_of
from ..kit.browser.page import HIDDEN
from ..kit.money import BadValue, cents
from ..kit.shapes import Unknown

if TYPE_CHECKING:
    from bs4 import Tag

_NAME = re.compile(r"(.*?) ?\(?(?:\.\.\.|…) ?(\d{4})\)?")
_ACCOUNT_ID = re.compile(r"accounts-name-link-button-(\d+)")
_NO_DOWNLOADS = re.compile(
    r"^(mortgage|home equity)( loan| line.*)?$|auto (loan|lease)|brokerage|self-directed|\bIRA\b"
    r"|^(chase )?CD\b|certificate of deposit",
    re.IGNORECASE,
)
# Commas are not escaped, so the first value and the amount are known by their forms.
_ACTIVITY = re.compile(rf"(\w{{3,9}}\.? \d\d?, \d{{4}}|[^,]*),(.*?),({AMOUNT})(?:,(.*))?")
_PENDING = re.compile(r"pending( \(\d+\))?", re.IGNORECASE)
_PAGES = re.compile(r"(\d{1,4}) pages?", re.IGNORECASE)


class Activity(msgspec.Struct):
    status: str
    day: date | None  # A pending row has none.
    description: str
    shown_amount: str
    cents: int  # With the page's sign.
    account: Label | None  # Where the page leaves no doubt.


class Section(msgspec.Struct):
    """One account's part of the page of documents."""

    number: str
    title: str
    label: Label | None


class Statement(msgspec.Struct):
    section: str  # Its title.
    day: date
    kind: str
    number: int  # Among the section's statements of that day.
    pages: int | None
    link: str  # The element's id, which is a position.


def accounts(page: Page) -> Listing[ListedAccount]:
    listing: Listing[ListedAccount] = Listing()
    for address, text in _account_texts(page, page.root).items():
        if not (address.isdigit() and (label := _label(text))):
            listing.unreadable("account", text)
        elif not label.kind and _NO_DOWNLOADS.search(label.name or ""):
            listing.left_out["loan_or_investment"] += 1
        else:
            listing.items.append(ListedAccount(label, address))
    if not listing.items:
        raise Missing("account")
    return listing


def _account_texts(page: Page, within: "Tag") -> dict[str, str]:
    """By Chase's own id. A link and the label inside it are one account."""
    texts: dict[str, str] = {}
    for link in page.select("account", within):
        found = _ACCOUNT_ID.search(f"{link.get('id')} {link.get('data-testid')}")
        address = found[1] if found else text_of(link)
        if not _label(texts.get(address, "")):
            texts[address] = text_of(link)
    return texts


def _label(text: str) -> Label | None:
    found = _NAME.match(text)
    return Label(found[2], found[1] or None, kind_in(found[1])) if found else None


def activity(page: Page) -> Listing[Activity]:
    listing: Listing[Activity] = Listing()
    rows = page.select("activity_row")
    if not rows:
        table = page.require("activity_table")
        listing.says_empty = _says_empty(page, table)
    for table in page.select("activity_table") if not listing.says_empty else ():
        for row in page.select("table_row", table):
            if not any(row is known for known in rows):
                listing.unreadable("activity_row", text_of(row))
    when = ""
    for row in rows:
        values = collapse(str(row["data-values"]))
        try:
            if not (found := _ACTIVITY.fullmatch(values)):
                raise BadValue
            when = found[1] or when  # A group's later rows may leave it out.
            day = None if _PENDING.fullmatch(when) else shown_day(when)
            status, amount = "posted" if day else "pending", cents(found[3])
        except BadValue:
            listing.unreadable("activity_row", values)
            continue
        listing.items.append(Activity(status, day, found[2], found[3], amount, _owner(page, row)))
        if rest := (found[4] or "").strip(", "):
            listing.unknown.append(Unknown("activity_row.after the amount", rest))
    return listing


def _owner(page: Page, row: "Tag") -> Label | None:
    """The account of the nearest part of the page that names any, if it names just one."""
    named = next(filter(None, (_account_texts(page, part) for part in row.parents)), {})
    return _label(*named.values()) if len(named) == 1 else None


def _says_empty(page: Page, table: "Tag") -> bool:
    return Page(page.site, "", str(table)).shows("empty_table")


def sections(page: Page) -> list[Section]:
    page.require("section")
    return [
        Section(str(button["id"]).rpartition("-")[2], text_of(button), _label(text_of(button)))
        for button in page.select("section")
    ]


def table_of(page: Page, section: Section) -> "Tag | None":
    tables = page.select("statement_table")
    return next((t for t in tables if t["id"] == f"accountsTable-{section.number}"), None)


def is_open(page: Page, section: Section) -> bool:
    button = page.select("section")[sections(page).index(section)]
    if button.has_attr("aria-expanded"):
        return button["aria-expanded"] == "true"
    table = table_of(page, section)
    return table is not None and not table.css.closest(f"[{HIDDEN}]")


def statements(page: Page, title: str | None = None) -> Listing[Statement]:
    """Those of the section with this title, or of all."""
    listing: Listing[Statement] = Listing()
    chosen = [section for section in sections(page) if title in (None, section.title)]
    if not chosen:
        raise Missing("section")
    for section in chosen:
        if (table := table_of(page, section)) is None:
            raise Missing("statement_table")
        if _says_empty(page, table):
            listing.says_empty = True
        else:
            listing.items += _statements(page, table, section, listing)
    return listing


def _statements(
    page: Page, table: "Tag", section: Section, listing: Listing[Statement]
) -> Iterator[Statement]:
    days = []
    for row in page.select("table_row", table):
        try:
            when, kind, length, *others = map(text_of, page.select("cell", row))
            day = shown_day(when)
        except ValueError:
            listing.unreadable("statement_row", text_of(row))
            continue
        link, pages = page.first("statement_link", row), _PAGES.search(length)
        if "tax" in kind.lower():
            listing.left_out["tax_document"] += 1
        elif kind and "statement" not in kind.lower():
            listing.unknown.append(Unknown("statement_row[kind=other]", f"{when} {kind}"))
        elif link is None or not kind:
            listing.unreadable("statement_link", text_of(row))
        else:
            days.append(day)
            count = int(pages[1]) if pages else None
            yield Statement(section.title, day, kind, days.count(day), count, str(link["id"]))
            listing.unknown += [Unknown("statement_row.cell", text) for text in others[1:]]
