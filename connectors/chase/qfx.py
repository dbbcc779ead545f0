"""A QFX download: a document for each account in it."""

import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import chain

from ..kit import InputError, decode_text
from ..kit.books.documents import Document, Kind, Label, Line, collapse, filled, pack, span
from ..kit.books.files import BankFile, plausible
from ..kit.books.periods import Period
from ..kit.money import BadValue, cents
from .elements import ENTRIES, FOREIGN, content_of, unknown_in
from .ofx import Element, parse

_KINDS: dict[str, Kind] = {
    "CHECKING": "checking",
    "SAVINGS": "savings",
    "MONEYMRKT": "money_market",
}
_CODE_DIGITS = 6  # The most that OFX allows.
_TIME = re.compile(r"\d{8}(?:(\d\d)(\d\d)(\d\d)?)?(?:\.\d+)? ?(?:\[([-+]?\d{1,2}(?:\.\d+)?))?")


def read_qfx(file: BankFile) -> list[Document]:
    root = parse(decode_text(file.path.read_bytes()), file.name)
    for status in root.find("STATUS"):
        if status.leaves.get("CODE", "0").strip("0"):
            code = re.sub(r"\D", "", status.leaves["CODE"])[:_CODE_DIGITS]
            problem = f"line {status.line} reports the bank's error {code}. Download it again."
            raise InputError("failed_download", file.name, problem)
    documents = []
    for statement in root.find("STMTRS", "CCSTMTRS"):
        try:
            documents.append(_document(file, statement))
        except BadValue as error:
            problem = f"in the statement at line {statement.line}, {error}. Download it again."
            raise InputError("invalid_qfx", file.name, problem) from None
    if not documents:
        problem = "it holds no statement of a bank or card account. Move it away."
        raise InputError("wrong_input", file.name, problem)
    _account_for_the_rest(file, root)
    for (path, value), line in unknown_in(root):
        file.note(path, value, f"the block at line {line}")
    return documents


def _account_for_the_rest(file: BankFile, root: Element) -> None:
    """A lost or damaged tag leaves a transaction where `_document` does not look."""
    statements = root.find("STMTRS", "CCSTMTRS")
    read = {id(entry) for statement in statements for entry in _entries(statement)}
    waiting = [(root, False)]
    while waiting:
        element, is_foreign = waiting.pop()
        is_foreign |= element.name in FOREIGN
        waiting += [(child, is_foreign) for child in reversed(element.children)]
        count = max(element.amounts, element.name in ENTRIES)
        if not count or id(element) in read:
            continue
        if is_foreign:
            file.run.left_out("transactions", "loan_or_investment", count)
        else:
            problem = f"{count} transaction(s) in it are out of place, as a tag is missing"
            content = content_of(element) if element.name in ENTRIES else None
            file.reject(f"the block at line {element.line}", problem, content)


def _entries(statement: Element) -> Iterator[Element]:
    return chain.from_iterable(map(statement.find, ENTRIES))


def _document(file: BankFile, statement: Element) -> Document:
    currency = statement.leaves.get("CURDEF", "").upper() or "USD"
    label = _label(statement, currency)
    lines = []
    for number, entry in enumerate(statement.find("STMTTRN"), 1):
        try:
            lines.append(_line(entry))
        except BadValue as error:
            place = f"transaction {number} at line {entry.line}"
            file.reject(place, str(error), content_of(entry))
            continue
        for (path, value), line in unknown_in(entry):
            lines[-1].unknown += (file.part(path, value, f"transaction {number} at line {line}"),)
    file.run.left_out("transactions", "pending", sum(1 for _ in statement.find("STMTTRNP")))

    ledger, available = statement.leaves_of("LEDGERBAL"), statement.leaves_of("AVAILBAL")
    dated = ledger or available
    listed = statement.leaves_of("BANKTRANLIST")
    window = span(lines)
    if listed.get("DTSTART") and listed.get("DTEND"):
        first, last = _day(listed, "DTSTART"), _day(listed, "DTEND")
        if dated:
            last = min(last, _day(dated, "DTASOF"))  # No download knows the days after it.
        if window:
            first, last = min(first, window.first), max(last, window.last)
        window = Period(first, last) if first <= last else None
    return Document(
        form="qfx",
        window=window,
        packed=pack(lines),
        label=label,
        currency=currency,
        as_of=_day(dated, "DTASOF") if dated else window.last if window else date.min,
        closing=_cents(ledger, "BALAMT") if ledger else None,
        facts={
            "balance_time": _instant(dated) if dated else None,
            "available": _cents(available, "BALAMT") if available else None,
        },
    )


def _label(statement: Element, currency: str) -> Label:
    account = statement.leaves_of("BANKACCTFROM", "CCACCTFROM")
    digits = re.sub(r"\D", "", account.get("ACCTID", ""))
    if not digits:
        raise BadValue("ACCTID is missing")
    is_card = statement.name == "CCSTMTRS"
    kind = "credit_card" if is_card else _KINDS.get(account.get("ACCTTYPE", "").upper(), "other")
    # One card's ACCTID has had two spellings. Sixteen bits are too few to give a number away.
    identity = f"{currency} {'card' if is_card else digits.lstrip('0')}"
    mark = hashlib.sha256(identity.encode()).hexdigest()[:4]
    return Label(digits[-4:].zfill(4), kind=kind, mark=mark)


def _line(entry: Element) -> Line:
    if entry.amounts > 1:
        raise BadValue(f"{entry.amounts} transactions run together, as tags are missing")
    leaves = entry.leaves
    name = leaves.get("NAME") or entry.leaves_of("PAYEE").get("NAME", "")
    details = filled(
        fitid=leaves.get("FITID"),
        type=leaves.get("TRNTYPE"),
        memo=leaves.get("MEMO"),
        check_number=leaves.get("CHECKNUM", "").lstrip("0"),
        reference_number=leaves.get("REFNUM"),
        transaction_date=_day(leaves, "DTUSER").isoformat() if leaves.get("DTUSER") else None,
        currency=entry.leaves_of("CURRENCY").get("CURSYM"),
    )
    key = leaves.get("FITID") or collapse(name)
    return Line(_day(leaves, "DTPOSTED"), _cents(leaves, "TRNAMT"), name, key, details)


def _day(leaves: dict[str, str], name: str) -> date:
    """The time of day is filler, so no zone is converted."""
    text = leaves.get(name, "")[:8]
    try:
        return plausible(date.fromisoformat(text if text.isdigit() else ""))
    except ValueError:
        raise BadValue(f"{name} is missing or is not a date") from None


def _instant(balance: dict[str, str]) -> str:
    day = _day(balance, "DTASOF")
    found = _TIME.match(balance["DTASOF"])
    hours, minutes, seconds, zone = (float(n or 0) for n in (found.groups() if found else "0000"))
    since_midnight = timedelta(hours=hours - zone, minutes=minutes, seconds=seconds)
    moment = datetime(day.year, day.month, day.day, tzinfo=UTC) + since_midnight
    return f"{moment:%Y-%m-%dT%H:%M:%S}Z"


def _cents(leaves: dict[str, str], name: str) -> int:
    text = leaves.get(name, "")
    try:
        return cents(text, mark="." if "." in text else ",")  # OFX has no thousands marks.
    except BadValue as error:
        raise BadValue(f"{name} {error}") from None
