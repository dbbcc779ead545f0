"""Statements are stored as blobs. Their text is not read."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..kit import Failure, Json
from ..kit.books.book import Book
from ..kit.books.files import is_pdf
from ..kit.books.listing import ListedAccount, once_filled
from ..kit.books.periods import Period
from ..kit.books.visit import Step, Visit
from ..kit.browser import Missing, Page, PageError
from . import pages
from .pages import Section, Statement
from .site import DOCUMENTS


def list_sections(visit: Visit) -> Iterator[Step]:
    visit.open(DOCUMENTS)
    for section in visit.browser.until("section", pages.sections):
        locator = f"the statements of {section.label.last_four if section.label else 'an account'}"
        yield Step("statements", locator, partial(_list, visit, section), kind="section")


def _list(visit: Visit, section: Section) -> Iterator[Step]:
    if not (label := section.label):
        raise PageError("account_unknown", "Their heading has no last four digits. Report this.")
    listed = (each for each in visit.accounts if each.label.last_four == label.last_four)
    same_name = (label.name or "").lower()
    account = min(
        listed,
        key=lambda each: (each.label.name or "").lower() != same_name,
        default=ListedAccount(label, ""),  # A closed account's statements stay for a while.
    )
    _expand(visit, section.title)
    reader = once_filled("statement_row", partial(pages.statements, title=section.title))
    for statement in visit.listed("statements", "statements", of=account, reader=reader).items:
        if visit.wants("statements", statement.day) and not _is_stored(visit, account, statement):
            yield Step(
                "statements",
                f"{_name(statement)} of {label.last_four}",
                partial(_download, visit, account, statement),
                Period(statement.day, statement.day),
                kind="statement",
            )


def _expand(visit: Visit, title: str) -> None:
    def closed_section(page: Page) -> str | None:
        section = next((each for each in pages.sections(page) if each.title == title), None)
        if section is None:
            raise Missing("section")
        return None if pages.is_open(page, section) else section.number

    visit.stay_at(DOCUMENTS)
    browser = visit.browser
    if (number := browser.until("section", closed_section)) is not None:
        button = browser.control("section").and_(browser.tab.page.locator(f'[id$="-{number}"]'))
        browser.act("section", button.click)


def _download(visit: Visit, account: ListedAccount, statement: Statement) -> None:
    def its_link(page: Page) -> str:
        """A link's id is a position, which a new statement shifts."""
        for row in pages.statements(page, statement.section).items:
            if _name(row) == _name(statement):
                return row.link
        raise Missing("statement_row")

    browser = visit.browser
    _expand(visit, statement.section)
    link = browser.until("statement_link", its_link)
    around = browser.tab.page.locator(f'[id="{link}"]').locator("..")
    file = browser.download("statement_link", is_pdf, within=around)
    assert not isinstance(file, str)
    blob = visit.run.blobs.upload(
        file.content,
        stream="statements",
        record_key=_key(account.label.last_four, statement.day.isoformat(), statement.number),
        mime_type="application/pdf",
    )
    row = {
        "title": f"{statement.kind} of {statement.day}",
        "date_delivered": statement.day.isoformat(),
        "account_reference": statement.section,
        "pdf_sha256": blob["sha256"],
        "pdf_page_count": statement.pages,
        "blob_ref": blob,
    }
    visit.store.note(account, _name(statement), {"statement": row, "number": statement.number})


def _is_stored(visit: Visit, account: ListedAccount, statement: Statement) -> bool:
    """A statement never changes, but a run from no cursor replaces a blob that is lost."""
    entry = visit.store.entries.get(f"{account.folder}/{_name(statement)}")
    if entry and visit.is_afresh:
        blob = entry.documents[0].facts["statement"]["blob_ref"]
        try:
            visit.run.blobs.download(blob, Path(os.devnull))
        except Failure:
            return False
    return entry is not None


def statement_rows(book: Book) -> list[Json]:
    rows = {}
    for facts in (document.facts for document in book.account.documents):
        if row := facts.get("statement"):
            key = _key(book.account.id, row["date_delivered"], facts["number"])
            rows[key] = {"id": key, "account_id": book.account.id, **row}
    return list(rows.values())


def _name(statement: Statement) -> str:
    return f"statement {statement.day} ({statement.number})"


def _key(account: str | None, day: str, number: int) -> str:
    return f"{account}|{day}" + (f"|{number}" if number > 1 else "")
