"""A PDF as lines of text."""

import logging
from collections.abc import Iterator
from typing import Any

from ..kit import InputError
from ..kit.books.files import BankFile

Page = list[str]

_POINTS_PER_SPACE = 4
_PARAGRAPH_GAP = 1.5  # In heights of a line.


def read_pages(file: BankFile) -> list[Page]:
    """Lines keep their indentation, and a wide gap between two becomes an empty line."""
    import pdfplumber
    from pdfminer.pdfdocument import PDFPasswordIncorrect

    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)  # Its warnings can quote the text.
    path, pages = file.path, []
    try:
        with pdfplumber.open(path) as pdf:
            for page in pdf.pages:
                pages.append(list(_lines(page.extract_text_lines(return_chars=False))))
                page.close()
                if len(pages) % 20 == 0:
                    file.run.progress(f"Reading {file.name}", count=len(pages))
    except Exception as error:  # A damaged PDF fails in many ways.
        if any(isinstance(cause, PDFPasswordIncorrect) for cause in (error, *error.args)):
            problem = "it needs a password. Use the statement as it was downloaded."
            raise InputError("locked_pdf", file.name, problem) from None
        pages = []
    if not pages:
        problem = "the PDF is damaged or cut off. Download the statement again."
        raise InputError("damaged_pdf", file.name, problem)
    if not any(pages):
        problem = "it has no text, so it is probably a scan. Download the statement from usaa.com."
        raise InputError("scanned_pdf", file.name, problem)
    return pages


def _lines(boxes: list[dict[str, Any]]) -> Iterator[str]:
    bottom = None
    for box in boxes:
        if bottom and box["top"] - bottom > _PARAGRAPH_GAP * (box["bottom"] - box["top"]):
            yield ""
        bottom = box["bottom"]
        yield " " * min(200, int(box["x0"] / _POINTS_PER_SPACE)) + box["text"]
