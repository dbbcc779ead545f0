import json
import random
import re
from collections import Counter
from datetime import timedelta

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.connectors.usaa import card, deposit, older_deposit
from pdpp_pipeline.connectors.usaa.printed import Body
from tests.connectors.bank_files import (
    between,
    day,
    figures,
    gaps,
    history,
    pdf,
    red,
    rows_of,
    usaa_csv,
    usaa_heading,
    usaa_statement,
)
from tests.connectors.harness import write, zip_bytes
from tests.support import shared

FIXTURES = find_bundle("usaa").folder / "fixtures"
CHECKING = FIXTURES / "healthy/checking-4321"
EXPORT = (CHECKING / "bk_download.csv").read_text()
QUARTER = rows_of(
    ("2025-01-10", -450, "CAFE"),
    ("2025-01-20", 9000, "PAY"),
    ("2025-02-03", -700, "FARE"),
    ("2025-02-26", -300, "SHOP"),
    ("2025-03-15", -125, "FEE"),
)
MONTHS = [("2025-01-01", "2025-01-31"), ("2025-02-01", "2025-02-28"), ("2025-03-01", "2025-03-31")]


def month(number, rows=QUARTER, opening=None):
    first, last = map(day, MONTHS[number - 1])
    if opening is None:
        opening = 10_000 + sum(cents for when, cents, _ in rows if when < first)
    return usaa_statement(first, last, opening, between(rows, first, last))


def parsed(layout, *pages):
    body = Body()
    layout.read(list(pages), layout.heading(pages[0]), body)
    return body, [(str(line.day), line.cents, line.text) for line in body.lines]


def test_a_healthy_source_has_no_finding_and_a_second_sync_sends_nothing(connect):
    bank = connect("usaa", path=FIXTURES / "healthy")
    assert bank.sync().left_out == {("transactions", "pending"): 2}
    assert bank.findings() == []
    assert [account["unverified_periods"] for account in bank.rows("accounts")] == [[], []]
    check = bank.row("transactions", check_number="1042")
    assert (check["description"], check["balance_after_cents"]) == ("Check #1042", 174211)
    edited = bank.row("transactions", amount=-2399)
    assert (edited["category"], edited["date"]) == ("Home Improvement", "2025-01-29")
    flight = bank.row("transactions", amount=-104250)
    assert flight["description"] == "EXAMPLE AIR 0000000000 TX 02/14/23 PDX DEN"
    assert (flight["date"], flight["post_date"]) == ("2022-12-31", "2023-01-02")
    assert figures(bank, card_last_four="8773") == (2, -900)
    assert bank.row("credit_card_billing")["card_holders"] == "PAT SAMPLE, LEE SAMPLE"
    assert bank.row("credit_card_billing_stats")["current_balance_cents"] == 114650
    assert bank.sync().records == []


def test_every_form_gives_the_same_rows_in_any_order_and_after_a_full_run(connect, tmp_path):
    files = {
        f"{path.parent.name}/{path.name}": path.read_bytes()
        for path in [*FIXTURES.glob("healthy/*/*"), *FIXTURES.glob("older/*/*")]
        if path.name != "statement-2025-02.pdf"
    }
    together = connect("usaa", path=write(tmp_path, {"all.zip": zip_bytes(files)}) / "all.zip")
    together.sync()
    assert figures(together, account_id="4321") == (24, 691503)
    assert figures(together, account_id="8765") == (11, -39975)
    assert gaps(together) == [
        ("period_not_covered", "2020-01-16", "2021-03-01"),
        ("period_not_covered", "2021-03-17", "2024-12-17"),
        ("period_not_covered", "2023-01-18", "2025-03-02"),
    ]
    apart = connect("usaa")
    for part in (".pdf", "(1).csv", "d.csv", "(2).csv"):
        chosen = {name: content for name, content in files.items() if name.endswith(part)}
        apart.sync(path=write(tmp_path / part, chosen), lose="cursors" if part == "d.csv" else None)
    apart.sync(full=True)
    assert (apart.lake, gaps(apart)) == (together.lake, gaps(together))


@pytest.mark.parametrize("seed", range(2))
def test_overlapping_exports_and_later_dated_statements_count_each_row_once(
    connect, tmp_path, seed
):
    rng = random.Random(seed)
    made = history(rng, day("2025-01-01"), 86)
    posted = sorted((d + timedelta(rng.randrange(4)), c, f"POS {text}") for d, c, text in made)
    files = {f"{number}.pdf": pdf(month(number, posted)) for number in (1, 2, 3)}
    for start in range(0, 86, 20):
        first = day("2025-01-01") + timedelta(start)
        files[f"checking-4321/{start}.csv"] = usaa_csv(between(made, first, first + timedelta(30)))
    bank = connect("usaa", path=write(tmp_path, files))
    bank.sync()
    assert Counter(row["amount"] for row in bank.rows("transactions")) == Counter(
        r[1] for r in made
    )
    assert bank.gaps == []


def test_a_removed_row_turns_the_totals_red_until_a_sound_copy_replaces_it(connect, tmp_path):
    broken = {"january.pdf": pdf([line for line in month(1) if "CAFE" not in line])}
    bank = connect("usaa", path=write(tmp_path, broken))
    bank.sync(check_totals=False)
    assert (figures(bank), red(bank)) == ((0, 0), {"a statement that does not balance"})
    assert gaps(bank) == [("statement_unbalanced", "2025-01-01", "2025-02-01")]
    write(tmp_path, {"january.pdf": pdf(month(1))})
    bank.sync()
    assert (figures(bank), bank.gaps) == ((2, 8550), [])
    write(tmp_path, broken)
    bank.sync(check_totals=False)
    assert (figures(bank), red(bank)) == ((2, 8550), {"a statement that does not balance"})


def test_a_missing_month_names_its_statement_and_an_export_can_stand_in(connect, tmp_path):
    bank = connect("usaa", path=write(tmp_path, {"joined.pdf": pdf(month(1), month(3))}))
    bank.sync()
    assert gaps(bank) == [("period_not_covered", "2025-02-01", "2025-03-01")]
    assert bank.gaps[0]["message"].endswith("Download the statement that closes in 2025-02.")
    write(tmp_path, {"checking-4321/a.csv": usaa_csv(QUARTER[:2] + QUARTER[3:])})
    bank.sync(check_totals=False)
    assert red(bank) == {"the exports between two statements"}
    write(tmp_path, {"checking-4321/b.csv": usaa_csv(QUARTER)})
    bank.sync()
    assert (bank.gaps, bank.row("accounts")["unverified_periods"]) == ([], [])


def test_statements_must_follow_on_and_list_the_exported_rows(connect, tmp_path):
    extra = rows_of(("2025-01-15", -999, "PHANTOM"))
    files = {"a.pdf": pdf(month(1), month(2, opening=5)), "4321/a.csv": usaa_csv(extra)}
    bank = connect("usaa", path=write(tmp_path, files))
    bank.sync(check_totals=False)
    assert [gap[0] for gap in gaps(bank)] == ["not_on_statement", "statement_does_not_follow"]
    assert len(red(bank)) == 2
    (tmp_path / "4321/a.csv").unlink()
    bank.sync(forget_removed_files=True, check_totals=False)
    assert red(bank) == {"a statement starts where the last one ended"}
    assert bank.rows("transactions", amount=-999) == []


def test_a_statement_encrypted_afresh_is_one_and_unreadable_files_are_named(connect, tmp_path):
    bad = {
        "scan.pdf": pdf([]),
        "tax.pdf": pdf(["USAA", "Form 1099-INT"]),
        "locked.pdf": pdf(month(1), password="secret"),
        "cut.pdf": pdf(month(1))[:300],
        "login.csv": "<!DOCTYPE html><html>Log on</html>",
        "short.csv": "Date,Description,Original Description,Category,Status\n",
    }
    good = {f"{n}.pdf": pdf(month(1), password="", salt=n.encode()) for n in "ab"}
    bank = connect("usaa", path=write(tmp_path, bad | good))
    bank.sync(fails="damaged_pdf")
    assert (figures(bank), bank.counts()["statements"]) == ((2, 8550), 1)
    assert [gap[0] for gap in gaps(bank)] == [
        *("damaged_pdf", "failed_download", "locked_pdf"),
        *("missing_column", "scanned_pdf", "unknown_pdf"),
    ]
    for name in bad:
        (tmp_path / name).unlink()
    bank.sync()
    assert bank.gaps == []


def test_a_spreadsheets_copy_adds_nothing_and_a_bad_row_is_a_gap(connect, tmp_path):
    bank = connect("usaa", path=write(tmp_path, {"a.csv": EXPORT}), account="checking-4321")
    bank.sync()
    saved = re.sub(r"2025-0(\d)-0?(\d+)", r"\1/\2/25", EXPORT).replace("-4.50", "-4.5")
    write(tmp_path, {"b.csv": "\ufeff" + saved.replace("\n", ",note\r\n") + ",,,,,,\r\n"})
    assert bank.sync().sent == {"unrecognised": 7}  # The owner's notes, one for each row.
    write(tmp_path, {"c.csv": usaa_csv(QUARTER[:2]).replace("-4.50", "n/a")})
    bank.sync()
    assert [gap["locator"].split("/")[-1] for gap in bank.gaps] == ["c.csv, line 3"]
    assert figures(bank) == (8, 199255 + 9000)


def test_the_legacy_and_balance_forms_and_an_empty_export(connect, tmp_path):
    files = {
        "savings-1111/old.csv": "posted,,03/16/2021,,REFUND,Misc,--21.73\n"
        "forecasted,,03/20/2021,,RENT,Rent,-5\nposted,,03/15/2021,Mine,CAFÉ,Misc,-3\n\n".encode(
            "cp1252"
        ),
        "savings-1111/new.csv": "Date,Description,Original Description,Category,Amount,Balance\n"
        "03/17/2021,Refund,ACH REFUND,Misc,21.73,100.00\n",
        "savings-1111/newer.csv": usaa_csv(rows_of(("2021-03-16", -1, "X"))),
        "checking-2222/empty.csv": usaa_csv([]),
    }
    bank = connect("usaa", path=write(tmp_path, files))
    assert bank.sync().left_out == {("transactions", "forecasted"): 1}
    assert (figures(bank), bank.counts()["accounts"]) == ((3, 2173 - 300 - 1), 2)
    assert bank.row("transactions", amount=2173)["balance_after_cents"] == 10000
    assert bank.row("transactions", description="Mine")["original_description"] == "CAFÉ"


def test_a_cards_sign_comes_from_its_payments_or_the_setting(connect, tmp_path):
    paid = rows_of(("2025-01-02", -500, "SHOP"), ("2025-01-03", 500, "PAYMENT - THANK YOU"))
    files = {
        "visa-1111/a.csv": usaa_csv(paid),
        "visa-1111/b.csv": usaa_csv(rows_of(("2025-01-05", 700, "SHOP"))),
        "checking-2222/a.csv": usaa_csv(rows_of(("2025-01-03", -500, "USAA CREDIT CARD PAYMENT"))),
    }
    bank = connect("usaa", path=write(tmp_path, files))
    bank.sync()
    assert (figures(bank, account_id="1111"), gaps(bank)[0][0]) == ((2, 0), "card_sign_unknown")
    bank.sync(card_charges="positive")
    assert (figures(bank, account_id="1111"), bank.gaps) == ((3, -700), [])
    assert figures(bank, account_id="2222") == (1, -500)


def test_a_loose_export_is_never_counted_twice(connect, tmp_path):
    bank = connect("usaa", path=write(tmp_path, {"2025/a.csv": EXPORT}))
    assert any("nothing names the account" in message for message in bank.sync().progress)
    assert list(bank.lake["accounts"]) == ["unnamed"]
    (tmp_path / "2025").rename(tmp_path / "savings-9999")
    bank.sync()
    assert (list(bank.lake["accounts"]), figures(bank)) == (["9999"], (7, 199255))
    (tmp_path / "savings-9999").rename(tmp_path / "downloads")
    write(tmp_path, {"a.pdf": (CHECKING / "statement-2025-01.pdf").read_bytes()})
    bank.sync()
    assert (list(bank.lake["accounts"]), figures(bank)[0]) == (["4321"], 11)


def test_a_row_that_a_newer_export_lacks_is_marked_and_typed_balances_notice(connect, tmp_path):
    files = {"a.csv": usaa_csv(QUARTER[:4]), "b.csv": usaa_csv(QUARTER[:2] + QUARTER[3:])}
    typed = [
        {"account": "4321", "date": "2025-01-09", "balance": "100"},
        {"account": "4321", "date": "2025-03-15", "balance": "181.25"},
    ]
    bank = connect("usaa", path=write(tmp_path, files), account="4321")
    bank.sync()
    assert bank.row("transactions", missing_from_newer_export=True)["amount"] == -700
    assert bank.row("accounts")["unverified_periods"] == ["2025-01-10/2025-03-15"]
    bank.sync(balances=typed, check_totals=False)
    assert red(bank) == {"the balances that the owner gave"}
    bank.sync(balances=[typed[0], typed[1] | {"balance": "174.25"}])
    assert bank.row("accounts")["unverified_periods"] == []


def test_kept_sources_are_read_again_for_their_own_account(connect, tmp_path):
    folder = write(tmp_path / "checking-4321", {"a.csv": EXPORT})
    bank = connect("usaa", path=folder / "a.csv", keep_sources=True)
    bank.sync()
    (folder / "a.csv").unlink()
    assert "Reading the kept copy of a.csv" in bank.sync(full=True).progress
    assert figures(bank) == figures(bank, account_id="4321") == (7, 199255)


def test_the_current_layout_in_its_other_spellings():
    heading = usaa_heading(day("2023-12-17"), day("2024-01-16"))
    heading[2] = "Statement Period 12/17/2023 - 01/16/2024"
    first = [
        "12/17 Beginning Balance $10.00",
        "12/18 FEE FOR A $500.00 CHECK $15.00 - -$5.00",
        "12/19 TRANSFER $1.00 $6.00-",
        "12/18 REF 7",
        "12/20 SHOP $2.00 0 ($8.00)",
        "CASH BACK $1.00",
        "01/02 ACH DEP",
        *("Online: usaa.com", "000000001", "Page 1 of 2"),
    ]
    second = ["01/01 PAYROLL - $1,008.00", "$1,000.00", "01/16 Ending Balance - - $1,000.00"]
    body, rows = parsed(deposit, heading + first, heading + second)
    assert (body.opening, body.closing, body.faults) == (1000, 100000, [])
    assert rows == [
        ("2023-12-18", -1500, "FEE FOR A $500.00 CHECK"),
        ("2023-12-19", -100, "TRANSFER 12/18 REF 7"),
        ("2023-12-20", -200, "SHOP CASH BACK $1.00"),
        ("2024-01-02", 100800, "ACH DEP 01/01 PAYROLL"),
    ]


def test_amounts_that_lost_their_date_are_not_taken_for_the_opening_balance():
    page = [line.removeprefix("01/10 ") for line in month(1)]
    body, _ = parsed(deposit, page)
    assert (body.opening, len(body.faults)) == (10_000, 1)


def test_the_older_layout_with_checks_and_a_service_charge():
    page = [
        "ACCOUNT NUMBER  ACCOUNT TYPE  STATEMENT PERIOD",
        "0000-0432-1 USAA SAVINGS 02/01/20 -02/29/20",
        "100.00 3 31.00 1 .04 2.00 67.04",
        *("DEPOSITS AND OTHER CREDITS", "02/29 .04 INTEREST PAID"),
        *("CHECKS", "02/03 1041 10.00 02/04 1043* 20.00"),
        *("OTHER DEBITS", "02/05 1.00 ATM", "     1 MAIN ST", "PLEASE EXAMINE THIS STATEMENT"),
    ]
    body, rows = parsed(older_deposit, page)
    assert body.faults == []
    assert [row[1:] for row in rows] == [
        *((4, "INTEREST PAID"), (-1000, "CHECK # 1041"), (-2000, "CHECK # 1043")),
        *((-100, "ATM 1 MAIN ST"), (-200, "SERVICE CHARGES")),
    ]
    assert parsed(older_deposit, [line for line in page if "ATM" not in line])[0].faults


def test_a_card_with_interest_a_credit_balance_and_a_wrapped_row():
    page = [
        *("Statement Closing Date 01/17/23", "Previous Balance $5.00-", "New Balance = $6.25"),
        *("Transactions", "12/30 01/02 2400000SAMPLE0002 TOTAL WINE", "AND MORE $10.00"),
        *("", "Send payments to", "Total Transactions For PAT $10.00", "Interest Charged"),
        *("Interest Charge on Purchases $1.25", "01/17 01/17 Interest on Cash Advances $0.00"),
        *("Total Interest For This Period $1.25", "Total Interest Charged in 2023 $9.00"),
        "Purchases 12.90% (v) $10.00 $1.25",
    ]
    body, rows = parsed(card, page)
    assert (body.opening, body.closing, body.faults) == (500, -625, [])
    assert body.facts["annual_percent_rate"] == "12.90%"
    assert rows == [
        ("2022-12-30", -1000, "TOTAL WINE AND MORE"),
        ("2023-01-17", -125, "Interest Charge on Purchases"),
    ]
    assert parsed(card, [line for line in page if "on Purchases" not in line])[0].faults


def test_real_statements_have_the_rows_that_their_publisher_found():
    """Their figures were replaced by nonsense, some without cents, so only rows can be counted."""
    samples = [json.loads(path.read_text()) for path in shared("public/usaa").glob("*.json")]
    assert len(samples) == 5
    for sample in samples:
        expected = len(sample["output"]["incomes"]), len(sample["output"]["expenses"])
        if "bank" in sample["parserType"]:
            page = [re.sub(r"^(\d/\d  \d) ", r"\1.00 ", line) for line in sample["text"]]
            signs = Counter(row.cents > 0 for row in older_deposit.rows([page]))
            assert (signs[True], signs[False]) == expected
        else:
            page = [re.sub(r"(\$\d)(-?)$", r"\1.00\2", line) for line in sample["text"]]
            signs = Counter(row.owed < 0 for row in card.rows([page], []))
            assert (signs[True], signs[False]) == (expected[0], expected[1] + 3)  # And interest.
