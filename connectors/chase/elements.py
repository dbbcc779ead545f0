"""The OFX elements that are read or left out by name, and the search for any other."""

from collections.abc import Iterator

from ..kit.shapes import Unknown, plain_name
from .ofx import Element

ENTRIES = ("STMTTRN", "STMTTRNP")  # Posted and pending.
FOREIGN = ("INVSTMTRS", "LOANSTMTRS")
_READ = {
    "STATUS": "CODE",
    "STMTRS CCSTMTRS": "CURDEF",
    "BANKACCTFROM CCACCTFROM": "ACCTID ACCTTYPE",
    "BANKTRANLIST": "DTSTART DTEND",
    "STMTTRN": "TRNTYPE DTPOSTED DTUSER TRNAMT FITID NAME MEMO CHECKNUM REFNUM",
    "PAYEE": "NAME",
    "CURRENCY": "CURSYM",
    "LEDGERBAL AVAILBAL": "BALAMT DTASOF",
}
_LEFT_OUT = {
    # They describe the download.
    "SONRS": "DTSERVER DTPROFUP DTACCTUP LANGUAGE ORG FID INTU.BID INTU.USERID SESSCOOKIE",
    "STATUS": "SEVERITY MESSAGE",
    "STMTTRNRS CCSTMTTRNRS INVSTMTTRNRS LOANSTMTTRNRS": "TRNUID CLTCOOKIE",
    "BANKTRANLISTP": "DTASOF",
    # No more of an account's number is stored than its last four digits.
    "BANKACCTFROM CCACCTFROM": "BANKID BRANCHID ACCTKEY",
    "BANKACCTTO CCACCTTO": "BANKID BRANCHID ACCTKEY ACCTID ACCTTYPE",
    # The bank's own codes.
    "STMTTRN": "SRVRTID PAYEEID SIC",
}
_KNOWN = {
    element: frozenset(f"{_READ.get(elements, '')} {_LEFT_OUT.get(elements, '')}".split())
    for elements in _READ | _LEFT_OUT
    for element in elements.split()
}


def unknown_in(element: Element) -> Iterator[tuple[Unknown, int]]:
    """Each with its line. Transactions, loans and investments are not entered."""
    known = _KNOWN.get(element.name, frozenset())
    if element.extras or not known.issuperset(element.leaves):
        leaves = [leaf for leaf in element.leaves.items() if leaf[0] not in known]
        for name, value in leaves + element.extras:
            if value:
                path = f"{plain_name(element.name or 'OFX')}.{plain_name(name)}"
                yield Unknown(path, value), element.line
    for child in element.children:
        if child.name not in ENTRIES and child.name not in FOREIGN:
            yield from unknown_in(child)


def content_of(entry: Element) -> str:
    """The text of a transaction that cannot be read."""
    leaves = [*entry.leaves.items(), *entry.leaves_of("PAYEE").items(), *entry.extras]
    return " ".join(f"<{name}>{value}" for name, value in leaves)
