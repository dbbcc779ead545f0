"""QFX, CSV and statements, each through its bank's whole connector."""

import re
from functools import partial
from itertools import chain
from types import SimpleNamespace
from unittest.mock import patch

from pdpp_pipeline.connectors.chase import activity
from pdpp_pipeline.connectors.chase.ofx import is_ofx
from pdpp_pipeline.connectors.kit import decode_text
from pdpp_pipeline.connectors.usaa import exports, statements
from pdpp_pipeline.connectors.usaa.pdf import read_pages
from tests.connectors import bank_files
from tests.fuzz import tables
from tests.fuzz.connector import Collected, fixtures
from tests.fuzz.driver import CONNECTORS, Target
from tests.fuzz.mutation import LONG_BYTES

_QFX_WORDS = [
    *(b"<STMTTRN>", b"</STMTTRN>", b"<STMTTRN/>", b"<STMTRS>", b"</STMTRS>", b"<OFX>", b"</OFX>"),
    *(b"<STMTTRNP>", b"<STATUS>", b"<BAL>", b"<PAYEE>", b"<CURRENCY><CURSYM>EUR", b"<DTUSER>"),
    *(b"<!--", b"-->", b"<![CDATA[", b"]]>", b"<!---->", b"&amp;", b"&#0;", b"&#xD800;", b"<A"),
    *(b"ACCTTO", b"STMTRS", b"19700101", b"21991231999999[-99.9:X]", b"20250230", b"1,5", b"1e9"),
]
_STATEMENT_WORDS = [
    *(b"\f", b"$1.00 ", b"($1.00)", b"$.00", b"$1,", b"$99999999999999999999.00", b"1.00 ", b" CR"),
    *(b"02/29", b"13/01", b"\n01/15 ", b"\n01/15 a\n", b"01/01/1970", b"12/31/2199", b" 0", b" -"),
    *(b"Beginning Balance", b"Ending Balance", b"Total Fees ", b"Account Number: ", b"XXXX"),
    *(
        b"\nDays in Billing Cycle 0\n",
        b"Card ending in 1111",
        b"\nInterest Charged\n",
        b"\nCHECKS\n",
    ),
]
_PDF_WORDS = [
    *(b"null", b"2 0 R", b"4 0 R", b"<<", b">>", b"/Pages", b"/Kids[2 0 R]", b"/Rotate 90", b" Tj"),
    *(b"/Filter/FlateDecode", b"endstream", b" q", b" 0 0 0 0 0 0 cm ", b" 1e30 ", b"/Prev 0"),
]


def _accounted(run):
    """The transactions that the run has read, kept as unrecognised, rejected or left out."""
    said = (re.search(r": (\d+) transactions read", m.get("message", "")) for m in run.messages)
    read = sum(int(found[1]) for found in said if found)
    kept = sum(row["path"].startswith("row[Status=") for row in run.rows("unrecognised"))
    return read + kept + run.skips["malformed_row"] + run.left_out.total()


def check_qfx(data, _, folder):
    run = Collected("chase", "Chase5678_Activity_20250203.QFX", data, folder)
    text = decode_text(data)
    if not run.failures and is_ofx(data) and text.count("<!") < 50:  # This pattern is quadratic.
        text = re.sub(r"<!--.*?-->|<!\[CDATA\[.*?]]>", " ", text, flags=re.DOTALL)
        rows, amounts = (len(re.findall(tag, text, re.I)) for tag in ("<STMTTRNP? ?>", "<TRNAMT>"))
        assert _accounted(run) >= rows, "a row is lost"
        if not run.skips["malformed_row"] and not run.left_out:
            assert _accounted(run) == rows == amounts, "a row is lost in silence"


def check_csv(bank, forms, data, rng, folder):
    run = Collected(
        bank, rng.choice(["checking", "credit-card"]) + "-4321/download.csv", data, folder
    )
    if not run.failures:
        assert _accounted(run) == tables.records_in(run.path, forms), "a row is lost"


def check_pdf(data, _, folder):
    run = Collected("usaa", "statement.pdf", data, folder)
    if not run.failures and b"%PDF-" in data[:1024]:
        assert run.rows("statements") or run.skips["statement_unbalanced"], "nothing was said"
    return run


def check_statement(text, rng, folder):
    """The text layer, with a form feed between pages."""
    pages = [page.split("\n") for page in text.decode(errors="replace").split("\f")]
    with patch.object(statements, "read_pages", lambda _: pages):
        run = check_pdf(b"%PDF-", rng, folder)
    if run.rows("statements") and not run.skips and len(text) < LONG_BYTES:
        printed = {
            re.sub(r"\D", "", one) for one in re.findall(r"[\d,]*\.\d\d", "\n".join(chain(*pages)))
        }
        amounts = [abs(row["amount"]) for row in run.rows("transactions")]
        assert set(amounts) <= {0, *map(int, printed)}, "an amount is not the statement's"
        assert len(run.rows("statements")) > 1 or len(amounts) == _accounted(run), "a row is lost"
    return run


def _text_layers():
    for path in sorted((CONNECTORS / "usaa" / "fixtures").rglob("statement*.pdf")):
        pages = read_pages(SimpleNamespace(path=path))
        yield "\f".join(map("\n".join, pages)).encode()


_TEXTS = list(_text_layers())
# The fixtures are compressed, which would hide their content from every mutation.
_PLAIN_PDF = bank_files.pdf(*(page.split("\n") for page in _TEXTS[1].decode().split("\f")))

QFX = Target(check_qfx, fixtures("chase", "*.qfx", "*.QFX"), _QFX_WORDS)
STATEMENT = Target(check_statement, _TEXTS, _STATEMENT_WORDS)
PDF = Target(check_pdf, [_PLAIN_PDF, *fixtures("usaa", "row-*.pdf")], _PDF_WORDS, 2, seconds=20)
CHASE_CSV = Target(
    partial(check_csv, "chase", activity.FORMS), fixtures("chase", "*.CSV"), tables.WORDS
)
USAA_CSV = Target(
    partial(check_csv, "usaa", exports.FORMS), fixtures("usaa", "*.csv"), tables.WORDS
)
