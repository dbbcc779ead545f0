"""Which files are Chase's. Other banks write OFX too, and CSVs with much the same columns."""

import re
from pathlib import Path

from ..kit.books.files import BankFile
from ..kit.books.recognition import bank_recogniser
from ..kit.recognition import beginning
from ..kit.tables import find_header
from .activity import FORMS, digits_in_name
from .collect import read_file
from .ofx import is_ofx

_SIGN_ON = re.compile(r"<(FID|INTU\.BID)>\s*10898\b", re.IGNORECASE)


def _is_own(file: BankFile) -> bool:
    entry, start = file.entry, beginning(file.entry)
    if not start:
        return False
    if digits_in_name(entry.base_name):
        return True
    if _SIGN_ON.search(start):
        return is_ofx(entry.head)
    header = find_header(entry.head, FORMS) if re.search(r"(?i)post(ing)?\W?date", start) else None
    return header is not None and "Type" in header.positions


RECOGNISER = bank_recogniser(
    Path(__file__).with_name("manifest.json"),
    _is_own,
    read_file,
    promising=r"(?i)\bchase(\b|\d)",
    digits_in_name=digits_in_name,
)
