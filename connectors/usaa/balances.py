"""An account's balances and a card's terms, from its statements and from the site's pages."""

from collections import defaultdict
from datetime import date

from ..kit import Json
from ..kit.books.book import Book
from ..kit.books.documents import SITE
from .proof import Statement

_TERMS = ("credit_limit_cents", "annual_percent_rate", "cash_advance_apr", "card_holders")
_OF_THE_CARD = (*_TERMS, "account_nickname")  # The other facts are of one day.


def add_balances(book: Book, statements: list[Statement]) -> None:
    book.rows["account_stats"] = [
        *(_of_statement(book, each) | {"balance_cents": each.closing} for each in statements),
        *(_of_site(book, day) | facts for day, facts in _site_facts(book).items()),
    ]


def add_card_balances(book: Book, statements: list[Statement]) -> None:
    account, seen = book.account, _site_facts(book)
    of_card = {"card_id": account.id}
    book.rows["credit_card_billing_stats"] = [
        _of_statement(book, statement)
        | of_card
        | {
            "current_balance_cents": -statement.closing,
            "available_credit_cents": statement.document.facts.get("available_credit_cents"),
        }
        for statement in statements
    ] + [
        _of_site(book, day) | of_card | {k: v for k, v in facts.items() if k not in _OF_THE_CARD}
        for day, facts in seen.items()
    ]
    # Of the newest statement and the pages, the later has the word on each term that it shows.
    sources = [(newest.period.last, newest.document.facts) for newest in statements[-1:]]
    terms = {"account_nickname": account.name} | dict.fromkeys(_TERMS)
    for _, facts in sorted([*sources, *seen.items()], key=lambda source: source[0]):
        terms |= {name: facts[name] for name in _OF_THE_CARD if facts.get(name) is not None}
    if statements or seen:
        book.rows["credit_card_billing"] = [{"id": account.id, "account_id": account.id} | terms]


def _site_facts(book: Book) -> dict[date, Json]:
    by_day: dict[date, Json] = defaultdict(dict)
    for document in book.account.documents:
        if document.form == SITE and document.facts:
            by_day[document.as_of] |= document.facts
    return by_day


def _of_statement(book: Book, statement: Statement) -> Json:
    return {"id": statement.id, "account_id": book.account.id, "observed_on": statement.period.last}


def _of_site(book: Book, day: date) -> Json:
    account_id = book.account.id
    return {"id": f"{account_id}|site|{day}", "account_id": account_id, "observed_on": day}
