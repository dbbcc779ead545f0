from ..kit import Run
from ..kit.books.collect import collect_books
from ..kit.books.documents import Document
from ..kit.books.files import BankFile
from .book import keep
from .exports import FORMS, read_export
from .live import steps
from .site import SITE
from .statements import read_statements

_AMAZONS_INVOICES = "Retail.TransactionalInvoicing"  # Thousands of PDFs, in a mixed folder.


def collect(run: Run) -> None:
    expected = "USAA's CSV exports or PDF statements"
    collect_books(run, read_file, keep, expected=expected, live=(SITE, steps))


def read_file(file: BankFile) -> list[Document] | None:
    if file.is_pdf and _AMAZONS_INVOICES in file.name:
        return None
    if file.is_pdf:
        return read_statements(file)
    if table := file.table(FORMS):
        return [read_export(file, table)]
    file.refuse_if_named(".csv", ".pdf")
    return None
