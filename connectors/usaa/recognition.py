"""Which files are USAA's."""

import re
from contextlib import closing
from pathlib import Path

from ..kit.books.files import BankFile
from ..kit.books.recognition import bank_recogniser
from ..kit.recognition import beginning
from ..kit.tables import find_header
from .collect import read_file
from .exports import FORMS

_PAGES_SEARCHED = 3
_WORDS_OF_A_CSV = re.compile(r"original\W?description|^\W?(posted|pending|forecasted)", re.I | re.M)


def _is_own(file: BankFile) -> bool:
    entry = file.entry
    if file.is_pdf:
        text = _first_pages(file.path).lower()
        return "usaa" in text and "balance" in text
    if entry.base_name.lower().startswith("bk_download"):
        return True
    header = find_header(entry.head, FORMS) if _WORDS_OF_A_CSV.search(beginning(entry)) else None
    # Mint's export has the same three columns, beside others of its own.
    return header is not None and (
        "Status" in header.positions or not header.form.unknown(header.headings)
    )


def _first_pages(path: Path) -> str:
    """PDFium is many times faster than the reader of statements, and most PDFs are none."""
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(path)) as pdf:
            pages = (pdf[number] for number in range(min(len(pdf), _PAGES_SEARCHED)))
            return " ".join(page.get_textpage().get_text_bounded() for page in pages)
    except pypdfium2.PdfiumError:
        return ""


RECOGNISER = bank_recogniser(
    Path(__file__).with_name("manifest.json"),
    _is_own,
    read_file,
    promising=r"(?i)usaa|bk_download",
)
