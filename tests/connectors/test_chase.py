import random
from collections import Counter

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from tests.connectors.bank_files import (
    chase_card,
    chase_checking,
    day,
    figures,
    gaps,
    history,
    pdf,
    qfx,
    red,
    rows_of,
)
from tests.connectors.harness import write
from tests.support import shared

FIXTURES = find_bundle("chase").folder / "fixtures"
CHECKING = (FIXTURES / "healthy/checking/Chase5678_Activity_20250203.CSV").read_text()
CARD = FIXTURES / "healthy/card"
NAME = "Chase5678_Activity.CSV"
ROWS = rows_of(
    ("2025-01-10", -450, "CAFE"),
    ("2025-01-20", 9000, "PAY"),
    ("2025-02-03", -700, "FARE"),
    ("2025-02-26", -300, "SHOP"),
    ("2025-03-15", -125, "FEE"),
)


def test_a_healthy_source_has_no_finding_and_a_second_sync_sends_nothing(connect):
    bank = connect("chase", path=FIXTURES / "healthy")
    bank.sync()
    assert bank.findings() == []
    assert figures(bank, account_id="1234") == (9, -25161)
    assert figures(bank, account_id="5678") == (8, 68039)
    assert figures(bank, fitid="2025012124000000000000000000006") == (2, -21630)
    assert figures(bank, provisional=True) == (1, -2399)
    assert [row["amount"] for row in bank.rows("transactions") if row["check_number"]] == [-12000]
    diner = bank.row("transactions", name="SALT & PEPPER DINER")
    assert (diner["date"], diner["transaction_date"]) == ("2025-01-02", "2024-12-31")
    assert (diner["category"], diner["source"]) == ("Entertainment", "qfx_and_csv")
    assert bank.row("accounts", id="1234")["unverified_periods"] == ["2024-12-01/2025-01-15"]
    assert [row["ledger_balance_cents"] for row in bank.rows("balances")] == [-6530, -25161, 160438]
    assert bank.sync().records == []


@pytest.mark.parametrize("seed", range(2))
def test_files_give_the_same_rows_in_any_order_and_after_a_full_run(connect, tmp_path, seed):
    files = {path.name: path.read_bytes() for path in [*CARD.iterdir(), *FIXTURES.glob("older/*")]}
    together = connect("chase", path=write(tmp_path / "all", files))
    together.sync()
    assert figures(together) == (13, -26970)
    assert gaps(together) == [("period_not_covered", "2017-06-23", "2024-12-01")]
    apart = connect("chase")
    for name in random.Random(seed).sample(sorted(files), len(files)):
        apart.sync(path=tmp_path / "all" / name)
    apart.sync(full=True)
    assert (apart.lake, gaps(apart)) == (together.lake, gaps(together))


@pytest.mark.parametrize("seed", range(4))
def test_downloads_that_stop_in_the_middle_of_a_day_balance(connect, tmp_path, seed):
    rng = random.Random(seed)
    rows, files = history(rng, day("2024-12-01"), 90), {}
    for start in range(0, len(rows), 25):
        first = rows[start][0]
        before = [row for row in rows if row[0] < first]
        part = rows[len(before) : start + rng.randrange(30, 60)]
        opening = sum(row[1] for row in before)
        if rng.random() < 0.6:
            files[f"{start}/{NAME}"] = chase_checking(opening, part)
        if f"{start}/{NAME}" not in files or rng.random() < 0.5:
            ledger = opening + sum(row[1] for row in part)
            files[f"{start}.qfx"] = qfx(first, part[-1][0], ledger, part)
    bank = connect("chase", path=write(tmp_path, files))
    bank.sync()
    landed = [(day(row["date"]), row["amount"], row["name"]) for row in bank.rows("transactions")]
    assert (Counter(landed), bank.gaps) == (Counter(rows), [])
    assert all(
        row["fitid"][8:] == row["name"][:4] for row in bank.rows("transactions") if row["fitid"]
    )


@pytest.mark.parametrize("removed", range(3, 8))
def test_a_row_removed_from_a_checking_csv_turns_the_totals_red(connect, tmp_path, removed):
    lines = CHECKING.splitlines(keepends=True)
    when = "{2}-{0}-{1}".format(*lines.pop(removed).split(",")[1].split("/"))
    bank = connect("chase", path=write(tmp_path, {NAME: "".join(lines)}))
    bank.sync(check_totals=False)
    ((reason, since, until),) = gaps(bank)
    assert (red(bank), reason) == ({"the running balances"}, "balance_mismatch")
    assert since <= when < until
    write(tmp_path, {"again/" + NAME: CHECKING})
    bank.sync()
    assert (figures(bank), bank.gaps) == ((8, 68039), [])


def test_a_row_removed_from_a_qfx_is_seen_by_the_ledger_or_by_a_csv(connect, tmp_path):
    files = {
        "a.qfx": qfx(day("2025-01-01"), day("2025-01-31"), 8550, ROWS[:2]),
        "b.qfx": qfx(day("2025-02-01"), day("2025-03-20"), 7425, ROWS[3:]),
    }
    bank = connect("chase", path=write(tmp_path, files))
    bank.sync(check_totals=False)
    assert red(bank) == {"the ledger balances"}
    write(tmp_path, {NAME: chase_checking(0, ROWS)})
    bank.sync(check_totals=False)
    assert red(bank) == {"CSV rows that a QFX of the same days lacks"}
    assert gaps(bank) == [("files_disagree", "2025-02-03", "2025-02-04")]


def test_days_between_downloads_are_a_gap_unless_the_balances_meet(connect, tmp_path):
    files = {f"a/{NAME}": chase_checking(0, ROWS[:2]), f"c/{NAME}": chase_checking(7550, ROWS[4:])}
    bank = connect("chase", path=write(tmp_path, files))
    bank.sync()
    assert gaps(bank) == [("period_not_covered", "2025-01-21", "2025-03-15")]
    write(tmp_path, {f"b/{NAME}": chase_checking(8550, ROWS[2:4])})
    bank.sync()
    assert (bank.gaps, bank.row("accounts")["unverified_periods"]) == ([], [])


def test_the_ledger_of_a_download_for_an_earlier_range_proves_nothing(connect, tmp_path):
    files = {
        "a.qfx": qfx(day("2025-01-01"), day("2025-01-31"), 1, ROWS[:2], as_of=day("2025-03-01")),
        "b.qfx": qfx(day("2025-02-02"), day("2025-03-20"), 7425, ROWS[2:]),
    }
    bank = connect("chase", path=write(tmp_path, files))
    bank.sync()
    assert gaps(bank) == [("period_not_covered", "2025-02-01", "2025-02-02")]


@pytest.mark.parametrize("overlap", [0, 1])
def test_a_provisional_row_gives_way_to_what_a_later_file_shows(connect, tmp_path, overlap):
    held = rows_of(("2025-02-02", -500, "POS DEBIT FARE"))
    bank = connect("chase", path=write(tmp_path, {f"z/{NAME}": chase_checking(0, ROWS[:2], held)}))
    bank.sync()
    assert figures(bank, provisional=True) == (1, -500)
    write(tmp_path, {f"a/{NAME}": chase_checking(8550 - 9000 * overlap, ROWS[2 - overlap :])})
    bank.sync()
    assert (figures(bank), bank.gaps) == ((5, 7425), [])


def test_a_copy_sorted_and_saved_by_a_spreadsheet_balances_and_adds_nothing(connect, tmp_path):
    header, *lines = CHECKING.replace("/2025", "/25").replace(",01/0", ",1/").splitlines()
    saved = "\ufeff" + "\r\n".join([header, *lines[::-1]]).replace(".00,", ",")
    bank = connect("chase", path=write(tmp_path, {f"saved/{NAME}": saved}))
    bank.sync()
    write(tmp_path, {NAME: CHECKING})
    bank.sync()
    assert (figures(bank), bank.gaps) == ((8, 68039), [])


def test_business_and_old_forms_and_bad_rows(connect, tmp_path):
    business = "Card,Transaction Date,Post Date,Description,Category,Type,Amount\n" + "".join(
        f"{card},01/02/2025,01/03/2025,AT&amp;T,Bills,Sale,-5\n" for card in ("0123", "4567")
    )
    files = {
        "Chase1111_Activity.csv": business,
        "Chase1111_Activity (1).csv": business.replace("0123", "123"),
        "checking-2222/a.csv": "Type,Post Date,Description,Amount,Check or Slip #\n"
        "CHECK,01/14/2016,CHECK 7,-1.00,7\nDSLIP,01/13/2016,DEPOSIT,2.00,1\n",
        "Chase3333_Activity.csv": "Type,Trans Date,Post Date,Description,Amount\n"
        "SALE,06/13/2017,06/13/2017,A, B,-1.00\nSALE,06/13/2017,06/13/2017,TV,-1,299.00\n",
        "Chase4444_Activity.csv": chase_card(ROWS[:2])[:-4],
        "statement.pdf": pdf(["Chase"]),
    }
    bank = connect("chase", path=write(tmp_path, files))
    assert bank.sync().left_out == {("transactions", "pdf_file"): 1}
    assert [row["card"] for row in bank.rows("transactions", name="AT&T")] == ["0123", "4567"]
    assert [r["check_number"] for r in bank.rows("transactions", account_id="2222")] == [None, "7"]
    assert bank.row("transactions", account_id="3333")["name"] == "A, B"
    assert figures(bank, account_id="4444") == (1, 9000)
    assert [(gap["reason"], gap["locator"][-6:]) for gap in bank.gaps] == [
        ("malformed_row", "line 3")
    ] * 2


def test_accounts_are_told_apart_and_joined(connect, tmp_path):
    first, last = day("2025-01-01"), day("2025-03-20")
    files = {
        "a.qfx": qfx(first, last, 0, ROWS, account="1115678"),
        "b.qfx": qfx(first, last, 0, ROWS[:1], account="2225678"),
        NAME: chase_checking(0, ROWS),
        "Chase1111_Activity.csv": chase_card(ROWS[:3]),
        "Chase2222_Activity.csv": chase_card(ROWS[2:]),
    }
    bank = connect("chase", path=write(tmp_path, files), account_aliases={"1111": "2222"})
    bank.sync()
    counts = Counter((row["account_id"][:4], row["source"]) for row in bank.rows("transactions"))
    assert counts == {("5678", "qfx_and_csv"): 5, ("5678", "qfx"): 1, ("2222", "csv"): 5}
    assert b"1115678" not in (bank.work_dir / "index.sqlite").read_bytes()


def test_qfx_text_and_a_bad_transaction(connect, tmp_path):
    rows = rows_of(("2025-01-02", -1, "CAFÉ &lt;A&gt; B&B <3"), ("2025-01-03", -777, "BAD"))
    text = qfx(day("2025-01-01"), day("2025-01-05"), 0, rows).replace("-7.77", "")
    bank = connect("chase", path=write(tmp_path, {"download": text.encode("cp1252")}))
    bank.sync()
    assert bank.row("transactions")["name"] == "CAFÉ <A> B&B <3"
    assert "transaction 1 at line 6: TRNAMT is empty" in bank.gaps[0]["message"]


def test_exactly_a_thousand_rows_give_a_warning(connect, tmp_path):
    rows = history(random.Random(1), day("2023-01-01"), 600)
    bank = connect("chase", path=write(tmp_path, {NAME: chase_card(rows[:1000])}))
    assert any("exactly 1,000 rows" in message for message in bank.sync().progress)


def test_a_narrowed_run_leaves_the_rest_for_the_next(connect):
    bank = connect("chase", path=CARD)
    bank.sync(scope=[{"name": "transactions", "time_range": {"until": "2025-01-01"}}])
    assert figures(bank) == (2, -138312)
    bank.sync()
    assert figures(bank) == (9, -25161)


def test_public_files_of_chase_and_of_other_dialects(connect):
    bank = connect("chase", path=shared("public/chase"))
    assert "signon_fail.ofx" in bank.sync(fails="failed_download").error["message"]
    found = {figures(bank, account_id=account) for account in bank.lake["accounts"]}
    assert found == {(7, 124927), (3, 50550), (1, -550), (3, -34527), (0, 0), (1, -1685)}
    assert figures(bank, currency="AUD") == (2, -2235)
    assert bank.row("accounts", id="9200")["balance_as_of"] == "2012-06-03T20:32:20Z"


def test_a_check_number_that_a_spreadsheet_grouped_is_plain(connect, tmp_path):
    bank = connect("chase", path=write(tmp_path, {NAME: CHECKING.replace(",1042,", ',"1,042",')}))
    bank.sync()
    assert bank.row("transactions", amount=-12000)["check_number"] == "1042"
