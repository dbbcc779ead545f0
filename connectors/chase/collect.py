from ..kit import Run
from ..kit.books.collect import collect_books
from ..kit.books.documents import Document, span
from ..kit.books.files import BankFile
from .activity import FORMS, SILENT_LIMIT, digits_in_name, read_activity
from .book import keep
from .live import steps
from .ofx import is_ofx
from .qfx import read_qfx
from .site import SITE


def collect(run: Run) -> None:
    expected = "Chase's account activity, as QFX or CSV (its PDF statements and QIF are not read)"
    collect_books(
        run, read_file, keep, expected=expected, digits_in_name=digits_in_name, live=(SITE, steps)
    )


def read_file(file: BankFile) -> list[Document] | None:
    if file.is_pdf or file.entry.head.lstrip().startswith(b"!Type:"):
        file.leave_out("pdf_file" if file.is_pdf else "qif_file")
        return None
    if is_ofx(file.entry.head):
        documents = read_qfx(file)
    elif table := file.table(FORMS):
        documents = [read_activity(file, table)]
    else:
        file.refuse_if_named(".csv", ".qfx", ".ofx", ".qbo")
        return None
    is_cut = any(document.count() + file.rejected == SILENT_LIMIT for document in documents)
    if is_cut and not file.is_download:  # The live mode asks again by itself.
        file.run.progress(
            f"Warning: {file.name} has exactly {SILENT_LIMIT:,} rows, where Chase is said to cut "
            "a download short. Download its range again in smaller parts."
        )
        for document in documents:
            document.window = span(document.lines())  # Its stated range cannot be trusted.
    return documents
