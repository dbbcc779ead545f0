"""What fuzzing found in the connectors' readers, each with its right value."""

import pytest

from pdpp_pipeline.connectors.gmail.decoding import decode_charset
from pdpp_pipeline.connectors.gmail.headers import addresses
from pdpp_pipeline.connectors.gmail.mime import parse
from tests.connectors.bank_files import day, qfx, rows_of, usaa_statement
from tests.fuzz import json_items, mail
from tests.fuzz.banks import check_statement
from tests.fuzz.connector import Collected
from tests.fuzz.driver import cpu_cap

FIRST, LAST = day("2025-01-01"), day("2025-01-31")
ROWS = rows_of(("2025-01-02", -100, "ONE"), ("2025-01-03", -200, "TWO"), ("2025-01-04", -4, "END"))
QFX = qfx(FIRST, LAST, 0, ROWS)
STATEMENT = "\n".join(usaa_statement(FIRST, LAST, 1000, ROWS))
CARD = "USAA\nStatement Closing Date 01/17/23\nAccount Number {}\n"
EXPORT = "Date,Original Description,Amount\n"


@pytest.fixture(autouse=True)
def capped():
    """Each long input takes a fraction of a second. In quadratic time it takes a minute or more."""
    with cpu_cap(15):
        yield


def amounts(run):
    return sorted(row["amount"] for row in run.rows("transactions"))


@pytest.mark.parametrize(
    ("old", "new", "landed"),
    [
        ("<STMTTRN>", "<STMTRN>", [-200, -100]),
        ("</STMTTRN>\n<STMTTRN>", "", [-100]),
        ("</STMTTRN>\n", "</STMTTRN></STMTRS>", [-4]),
    ],
)
def test_a_qfx_transaction_that_lost_a_tag_is_a_gap(tmp_path, old, new, landed):
    damaged = QFX.replace(old, new, 1).encode()
    run = Collected("chase", "a.qfx", damaged, tmp_path)
    assert amounts(run) == landed and run.skips["malformed_row"]


@pytest.mark.parametrize(
    ("old", "new"), [("<STMTTRN>", "<{}STMTRS>"), ("<OFX>", "<OFX><STATUS><CODE>{}</STATUS>")]
)
def test_a_message_about_a_qfx_does_not_quote_it_at_length(tmp_path, old, new):
    text = QFX.replace(old, new.format("A" + "9" * 1000), 1)
    run = Collected("chase", "a.qfx", text.encode(), tmp_path)
    assert run.skips and max(len(message.get("message", "")) for message in run.messages) < 300


def test_the_transactions_of_an_investment_account_are_counted_as_left_out(tmp_path):
    other = "<INVSTMTRS><STMTTRN><TRNAMT>5</STMTTRN></INVSTMTRS></OFX>"
    run = Collected("chase", "a.qfx", QFX.replace("</OFX>", other).encode(), tmp_path)
    assert (len(amounts(run)), run.left_out, run.skips) == (3, {"loan_or_investment": 1}, {})


@pytest.mark.parametrize("opener", ["<!--", "<![CDATA["])
def test_a_qfx_comment_that_never_closes_is_text(tmp_path, opener):
    name = opener * 60_000
    text = QFX.replace("<NAME>ONE", f"<NAME>{name}").replace("<NAME>TWO", "<NAME>T<!-- x -->WO")
    text = text.replace("<NAME>END", "<NAME><![CDATA[<E>&amp;]]>")
    run = Collected("chase", "a.qfx", text.encode(), tmp_path)
    assert {row["name"] for row in run.rows("transactions")} == {name, "TWO", "<E>&amp;"}


def test_a_qfx_of_endless_nesting_is_refused(tmp_path):
    tags = "".join(f"<A{n}ACCTTO>" for n in range(60_000))
    run = Collected("chase", "a.qfx", QFX.replace("<CURDEF>", tags).encode(), tmp_path)
    assert run.failures == ["invalid_qfx"]


@pytest.mark.parametrize(
    "text",
    [STATEMENT.replace("ONE", "a" * 200_000), CARD.format("X" * 900)],
    ids=["a line that no page holds", "a masked number without digits"],
)
def test_a_statement_with_an_endless_word_is_refused(tmp_path, text):
    assert check_statement(text.encode(), None, tmp_path).failures == ["unknown_pdf"]


def test_a_statement_row_may_have_many_lines_that_start_like_rows(tmp_path):
    text = STATEMENT.replace("TWO", "TWO" + "\n01/02 a" * 15_000)
    assert amounts(check_statement(text.encode(), None, tmp_path)) == [-200, -100, -4]


def test_a_statement_with_an_amount_beyond_its_column_does_not_balance(tmp_path):
    text = STATEMENT.replace("$2.00", f"${10**20}.00")
    run = check_statement(text.encode(), None, tmp_path)
    assert (amounts(run), run.skips["statement_unbalanced"]) == ([], 1)


def test_long_cells_in_a_card_export(tmp_path):
    rows = f"2025{' ' * 200_000}1,A,1.00\n2025-01-02,{'PAYMENT ' * 100_000},2.00\n"
    rows += "2025-01-03,THANK YOU FOR YOUR PAYMENT,-3.00\n"
    run = Collected("usaa", "credit-card-4321/a.csv", (EXPORT + rows).encode(), tmp_path)
    assert (amounts(run), run.skips["malformed_row"]) == ([-200, 300], 1)


def test_a_lone_surrogate_from_a_charset_is_replaced_wherever_it_goes(tmp_path):
    raw = b"From a Mon May 05 10:00:00 2025\nMessage-ID: <+2AA-\xff>\n"
    raw += b"Content-Type: multipart/mixed; charset=utf-7; boundary*=utf-7''+2AA-\n\nText\n"
    run = Collected("gmail", "a.mbox", raw, tmp_path)
    assert run.rows("messages")[0]["message_id"] == "<\ufffd\ufffd>"
    assert run.rows("message_bodies")[0]["body_text"] == "Text\n"


@pytest.mark.parametrize("codec", ["punycode", "IDNA", "unicode_escape", "raw_unicode_escape"])
def test_a_codec_that_is_no_charset_is_not_used(codec):
    text = "xn--bcher-kva.\\u0041-" + "b" * 500_000
    assert decode_charset(text.encode(), codec) == text


def test_long_address_lists_and_many_undeclared_headers():
    long_group = addresses("a " * 40_000 + "@" + ":" * 40_000 + ", Team: b@c;")
    assert [address["email"][-3:] for address in long_group] == [":::", "b@c"]
    assert addresses('\\"' * 20_000 + " <a@b>")[0]["email"] == "a@b"
    raw = b"Content-Type: a/b;" + b" a=b;" * 9000 + b" charset=koi8-r" + b"\nTo: \xc1" * 9000
    assert parse(raw)[0].all("to") == ["а"] * 9000


def test_an_endless_last_message_is_too_large_however_the_mbox_is_read():
    data = b"From a Mon May 05 10:00:00 2025\nTo: " + b"a" * 5000
    for blocks in ([data], [data[:1500], data[1500:3000], data[3000:]]):
        chunks, error = mail.split_all(blocks, 1000)
        assert ([chunk.content for chunk in chunks], error) == ([None], None)


def test_a_long_float_at_the_edge_of_the_json_window():
    number = "9" * 5000 + ".5"
    for cut in (4500, 5000, 5001):
        assert json_items.read([f"[{number[:cut]}", f"{number[cut:]}]"]) == ([number], None)


def test_a_json_name_that_is_no_string_is_refused():
    assert "at character 2 (expecting a name" in json_items.read(['{1: 2, "items": []}'])[1]
