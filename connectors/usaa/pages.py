"""Readers of usaa.com's lists: accounts, documents and the inbox. They do no I/O."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from ..kit.books.documents import Kind, Label
from ..kit.books.listing import AMOUNT, ListedAccount, Listing, shown_day
from ..kit.browser import Missing, Page, text_of
from ..kit.money import BadValue, cents
from ..kit.shapes import Unknown, plain_name

if TYPE_CHECKING:
    from bs4 import Tag

_KINDS: dict[str, Kind] = {
    "checking": "checking",
    "savings": "savings",
    "credit-card": "credit_card",
}
_DIGITS = re.compile(r"(?:ending in[ *]*|\*+ ?)(\d{4})\b", re.IGNORECASE)
_PROMOTION = re.compile(r"(get started|add (an )?account|view|manage|open|apply|browse)\b", re.I)
_BESIDE_A_BALANCE = re.compile(r"\b(current|available|balance)\b|[^\w-]", re.IGNORECASE)
# Documents that are not read, by the reason and the words of their title or account.
_LEFT_OUT = {
    "terms_or_notice": r"TERMS|AGREEMENT|NOTICE|DISCLOSURE|CONDITION|PRIVACY|LETTER",
    "tax_document": r"\bTAX\b|\b(1098|1099|5498)-",
}
_OTHER_PRODUCT = re.compile(r"INSURANCE|POLICY|\bLOAN\b|MORTGAGE|BROKERAGE|\bIRA\b", re.IGNORECASE)
_BANK_ACCOUNT = re.compile(r"CHECKING|SAVINGS|CARD|VISA", re.IGNORECASE)
_DAY_WITHOUT_YEAR = re.compile(r"[A-Za-z]{3,9}\.? \d\d?")
_A_LEAP_YEAR = 2000


class Statement(msgspec.Struct):
    title: str
    day: date  # When it was delivered.
    last_four: str | None
    number: int  # Among those that are alike in all three.
    position: int


class Message(msgspec.Struct):
    is_unread: bool
    month: int
    day: int
    year: int | None
    preview: str


def account_id(link: str) -> str | None:
    query = dict(parse_qsl(urlsplit(link).query))
    return query.get("accountId") or query.get("acctId")


def accounts(page: Page) -> Listing[ListedAccount]:
    listing: Listing[ListedAccount] = Listing()
    for (product, _), links in _links_by_account(page).items():
        link = max(
            links, key=lambda each: (bool(_DIGITS.search(text_of(each))), len(text_of(each)))
        )
        text, address = text_of(link), str(link["href"])
        if digits := _DIGITS.search(text):
            if product in _KINDS:
                listing.items.append(_account(_KINDS[product], address, digits, listing))
            elif product == "external-account":
                listing.left_out["external_account"] += 1
            else:
                listing.unknown.append(Unknown(f"account[type={plain_name(product)}]", text))
        elif product in _KINDS and account_id(address) and not _PROMOTION.match(text):
            listing.unreadable("account", text)
    if not listing.items:
        raise Missing("account")
    return listing


def _links_by_account(page: Page) -> dict[tuple[str, str], list["Tag"]]:
    links: dict[tuple[str, str], list[Tag]] = {}
    for link in page.select("account"):
        address = str(link["href"])
        product = urlsplit(address).path.removeprefix("/my/").partition("/")[0]
        links.setdefault((product, account_id(address) or address), []).append(link)
    return links


def _account(
    kind: Kind, address: str, digits: re.Match[str], listing: Listing[Any]
) -> ListedAccount:
    name, rest = digits.string[: digits.start()], _DIGITS.sub("", digits.string[digits.start() :])
    balance = None
    if amount := re.search(AMOUNT, rest):
        balance = cents(amount[0])
    else:
        listing.unreadable("account_balance", digits.string)
    if amount and _BESIDE_A_BALANCE.sub("", rest.replace(amount[0], "", 1)):
        listing.unknown.append(Unknown("account.beside the balance", digits.string))
    mark = "card" if kind == "credit_card" else "bank"  # As its statements have.
    label = Label(digits[1], name.strip(" ,(-") or None, kind, mark)
    return ListedAccount(label, address, balance)


def shows_account(page: Page, account: ListedAccount) -> bool:
    """False if the address or the page names another. Its rows and menus may name any."""
    texts = page.root.find_all(string=_DIGITS)
    own = [text for text in texts if not text.find_parent(["table", "a", "nav", "li", "select"])]
    named = {digits for text in own for digits in _DIGITS.findall(str(text))}
    is_its_address = account_id(page.url) in (None, account_id(account.address))
    return is_its_address and (not named or account.label.last_four in named)


def _rows(page: Page, listing: Listing[Any]) -> Iterator[tuple[int, list[str]]]:
    """The position and the cells of each row of the first table."""
    for position, row in enumerate(page.select("table_row", page.require("table"))):
        cells = [text_of(cell) for cell in page.select("cell", row)]
        if len(cells) == 1 and Page(page.site, "", str(row)).shows("empty_table"):
            listing.says_empty = True
        else:
            # The fourth has the row's buttons.
            listing.unknown += [Unknown("table_row.cell", text) for text in cells[4:]]
            yield position, cells


def documents(page: Page) -> Listing[Statement]:
    listing: Listing[Statement] = Listing()
    seen: Counter[object] = Counter()
    for position, cells in _rows(page, listing):
        try:
            title, delivered, account, *_ = cells
            day = shown_day(delivered)
        except ValueError:
            listing.unreadable("table_row", " | ".join(cells))
            continue
        if reason := _why_left_out(title, account):
            listing.left_out[reason] += 1
        elif "STATEMENT" in title.upper():
            digits = _DIGITS.search(account)
            alike = (title, day, digits[1] if digits else None)
            seen[alike] += 1
            listing.items.append(Statement(*alike, seen[alike], position))
        else:
            listing.unknown.append(Unknown("document[title=other]", f"{title}, {delivered}"))
    return listing


def _why_left_out(title: str, account: str) -> str | None:
    both = f"{title} {account}"
    if _OTHER_PRODUCT.search(both) and not _BANK_ACCOUNT.search(both):
        return "insurance_loan_or_investment"
    return next((why for why, words in _LEFT_OUT.items() if re.search(words, title, re.I)), None)


def inbox(page: Page) -> Listing[Message]:
    listing: Listing[Message] = Listing()
    for _, cells in _rows(page, listing):
        try:
            status, when, preview, *_ = cells
            lacks_year = _DAY_WITHOUT_YEAR.fullmatch(when)
            day = shown_day(f"{when} {_A_LEAP_YEAR}" if lacks_year else when)
            if not preview:
                raise BadValue
        except ValueError:
            listing.unreadable("table_row", " | ".join(cells[:3]))
            continue
        year = None if lacks_year else day.year
        listing.items.append(Message("UNREAD" in status.upper(), day.month, day.day, year, preview))
        if status.upper() not in ("", "READ", "UNREAD"):
            listing.unknown.append(Unknown("message.status", status))
    return listing
