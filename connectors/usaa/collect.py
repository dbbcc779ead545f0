from ..kit import Run
from ..kit.books.collect import collect_books
from ..kit.books.documents import Document
from ..kit.books.files import BankFile
from .book import keep
from .exports import FORMS, read_export
from .statements import read_statements


def collect(run: Run) -> None:
    collect_books(run, _read, keep, expected="USAA's CSV exports or PDF statements")


def _read(file: BankFile) -> list[Document] | None:
    if file.is_pdf:
        return read_statements(file)
    if table := file.table(FORMS):
        return [read_export(file, table)]
    file.refuse_if_named(".csv", ".pdf")
    return None
