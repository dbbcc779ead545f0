"""Whatever is new in a bank's, Amazon's or YNAB's input lands somewhere."""

import csv
import io
import re
import shutil

import pdfplumber
import pytest

from pdpp_pipeline.home.settings.connection import BUILT_IN
from tests.connectors.api_server import TOKEN
from tests.connectors.bank_files import chase_card, day, figures, gaps, pdf, qfx, rows_of, usaa_csv
from tests.connectors.harness import write, zip_bytes
from tests.connectors.planting import Planter, unrecognised
from tests.connectors.test_amazon import bought, refunded, table
from tests.connectors.test_bank_overlaps import DATA
from tests.connectors.test_usaa import month
from tests.connectors.ynab_server import LiveYnab, SampleYnab
from tests.support import shared

ROWS = rows_of(("2025-01-10", -450, "CAFE"), ("2025-01-20", 9000, "PAY"))


def in_table(planter, text, name, has_header=True):
    """A new column, a cell under no heading, a new line and a title."""
    rng, rows = planter.random, [row for row in csv.reader(io.StringIO(text)) if row]
    if has_header:
        at = rng.randrange(len(rows[0]) + 1)
        for row in rows:
            row.insert(at, planter.name() if row is rows[0] else "")
    # A row that is left out by its status takes its cells along.
    data = [row for row in rows[has_header:] if "Pending" not in row]
    if has_header:
        rng.choice(data)[at] = planter.sentence(f"{name}: a column")
    rng.choice(data).append(planter.sentence(f"{name}: beside a row"))
    rows.insert(rng.randrange(1, len(rows)), [planter.sentence(f"{name}: a line")])
    out = io.StringIO()
    csv.writer(out).writerows([[planter.sentence(f"{name}: a title")], *rows])
    return out.getvalue()


def in_ofx(planter, text, name):
    """New leaves, new aggregates, repeated leaves and bare text."""
    places = [tag.start() for tag in re.finditer("<", text)][1:]
    for at in sorted(planter.random.sample(places, 12), reverse=True):
        tag, sentence = planter.name().upper(), planter.sentence(f"{name}: {text[at : at + 20]}")
        forms = [f"<{tag}>{sentence}", f"<{tag}><X>{sentence}</{tag}>", f"</{tag}>{sentence}"]
        text = text[:at] + planter.random.choice(forms) + text[at:]
    return text + planter.sentence(f"{name}: after the end")


def in_pdf(planter, path):
    with pdfplumber.open(path) as document:
        pages = [page.extract_text().splitlines() for page in document.pages]
    for page in planter.random.choices(pages, k=6):
        at = planter.random.randrange(len(page) + 1)
        if not page[at - 1].startswith("ACCOUNT NUMBER"):  # That would be another layout.
            page.insert(at, planter.sentence(f"{path.name}: after {page[at - 1]}"))
    return pdf([planter.sentence(f"{path.name}: a cover")], *pages)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("connector", ["chase", "usaa", "amazon"])
def test_a_sentence_anywhere_in_a_file_lands(connect, tmp_path, connector, seed):
    planter, files = Planter(seed), {}
    fixtures = BUILT_IN / connector / "fixtures"
    for path in sorted(fixtures.glob("[hol]*/**/*.*")):
        name, suffix = str(path.relative_to(fixtures)), path.suffix.lower()
        if suffix == ".pdf":
            files[name] = in_pdf(planter, path)
        elif suffix == ".qfx":
            files[name] = in_ofx(planter, path.read_text("cp1252"), name)
        elif suffix == ".csv":
            text = path.read_text("utf-8-sig")
            files[name] = in_table(planter, text, name, not text.startswith("posted"))
    if connector == "amazon":
        items = planter.in_json([bought(str(n)) for n in range(5)], 6)
        members = {"Retail.OrderHistory.1.json": items, "New/a.txt": planter.sentence("a file")}
        files["x.zip"] = zip_bytes(members)
    source = connect(connector, path=write(tmp_path, files))
    source.sync(check_totals=False)
    assert planter.lost(source) == []


@pytest.mark.parametrize("seed", range(2))
def test_a_sentence_anywhere_in_ynabs_replies_lands(connect, seed):
    def is_left_out(path, _):
        repeated = ("transactions", "scheduled_transactions", "currency_format", "date_format")
        of_plan = path[1:2] == ("plan",) and path[2:3] and path[2].replace("sub", "") in repeated
        return of_plan or "default_plan" in path or any("debt_" in str(name) for name in path)

    planter = Planter(seed)
    with SampleYnab() as server:
        ynab = connect("ynab", base_url=server.url)
        ynab.env["YNAB_PAT"] = TOKEN
        server.play("run1-full")
        ynab.sync(lose="everything")
        asked = [(request.path, request.query) for request in server.requests[1:]]
        for exchange in server.exchanges:
            if (exchange["request"]["path"], exchange["request"]["query"]) in asked:
                planter.in_json(exchange["body"], 25, avoid=is_left_out, type_keys=())
        ynab.sync()
    assert planter.lost(ynab) == []


def test_a_ynab_part_outlives_deltas_and_goes_when_its_item_drops_it(connect):
    with LiveYnab() as server:
        ynab = connect("ynab", base_url=server.url)
        ynab.env["YNAB_PAT"] = TOKEN
        server.spend("coffee", -4_500, receipt="two flat whites")
        ynab.sync()
        (key,) = ynab.lake["transactions"]
        server.spend("tea", -3_000)
        ynab.sync()
        assert unrecognised(ynab) == [("transactions.receipt", key, "two flat whites")]
        server.put("transactions", id=key, receipt=None)
        ynab.sync()
    assert unrecognised(ynab) == []


@pytest.mark.parametrize(
    ("connector", "folder", "fails"),
    [
        ("chase", "samples/chase", None),
        ("chase", "public/chase", "failed_download"),
        ("usaa", "samples/usaa", None),
        ("amazon", "samples/amazon", None),
    ],
)
def test_samples_and_public_files_are_understood(connect, connector, folder, fails):
    source = connect(connector, path=shared(folder))
    source.sync(fails=fails)
    assert source.rows("unrecognised") == []


def test_a_row_with_a_new_status_is_kept_and_is_a_gap_until_it_lands(connect, tmp_path):
    bank = connect("usaa", path=shutil.copytree(DATA / "unknown-status", tmp_path / "in"))
    assert bank.sync().left_out == {}
    write(tmp_path, {"in/checking-4321/bk_download.csv": usaa_csv([])})  # The next download.
    bank.sync()
    text = "2025-02-03,Corner Cafe,CORNER CAFE,Coffee Shops,-4.50,Cleared"
    assert unrecognised(bank) == [("row[Status=Cleared]", None, text)]
    assert (figures(bank), gaps(bank)) == ((0, 0), [("unknown_status", "2025-02-03", "2025-02-04")])
    later = usaa_csv(rows_of(("2025-02-03", -450, "CORNER CAFE")))
    write(tmp_path, {"in/checking-4321/later.csv": later})
    bank.sync()
    assert (figures(bank), bank.gaps, unrecognised(bank)) == ((1, -450), [], [])


def test_a_row_of_money_that_does_not_land_is_a_gap_wherever_it_stands(connect, tmp_path):
    header, pay, cafe = usaa_csv(ROWS).splitlines()
    files = {
        "checking-1111/twin.csv": "\n".join([header, cafe, cafe.replace("Posted", "Held"), ""]),
        "checking-2222/sorted.csv": "\n".join([pay, header, cafe, ""]),
        "checking-3333/legacy.csv": "held,,03/16/2021,,SHOP,Misc,-1\nposted,,03/15/2021,,A,B,-2\n",
    }
    bank = connect("usaa", path=write(tmp_path, files))
    bank.sync()
    assert [gap[0] for gap in gaps(bank)] == ["malformed_row", "unknown_status", "unknown_status"]
    assert (figures(bank), len(unrecognised(bank))) == ((3, -1100), 3)


def test_a_new_cell_follows_its_transaction_to_a_new_id(connect, tmp_path):
    text = (
        chase_card(ROWS[:1])
        .replace("Memo", "Memo,Tip,Batch Id,For")
        .replace("4.50,", "4.50,,1.00,7,dad")
    )
    files = {"Chase5678_Activity.csv": text, "notes.txt": "x", "statement.pdf": pdf(["Chase"])}
    bank = connect("chase", path=write(tmp_path, files))
    bank.sync()
    (tmp_path / "notes.txt").unlink()
    assert [row["path"] for row in bank.rows("unrecognised", value=None)] == [
        *("file *.txt", "column.Batch Id")
    ]
    write(tmp_path, {"a.qfx": qfx(day("2025-01-01"), day("2025-01-11"), 0, ROWS[:1])})
    bank.sync()
    key = bank.row("transactions", source="qfx_and_csv")["id"]
    assert unrecognised(bank) == [("column.For", key, "dad"), ("column.Tip", key, "1.00")]


def test_a_statements_other_lines_land_without_its_account_number(connect, tmp_path):
    page = [*month(1), "01/31 Interest on advances $0.00", "01/12 SAFE BOX RENT $30.00"]
    bank = connect("usaa", path=write(tmp_path, {"a.pdf": pdf(page)}))
    bank.sync()
    text = bank.row("statements")["other_text"]
    assert "Account Number: *4321\n" in text and page[-2] in text and "CAFE" not in text
    assert unrecognised(bank) == [("statement line", None, page[-1])]


def test_amazons_parts_belong_to_their_item_and_a_new_refund_status_is_a_gap(connect, tmp_path):
    orders = [bought(Eco_Fee="Not Available"), bought(Eco_Fee="0.25", Total_Owed="11")]
    refunds = [refunded("1", Status="Issued"), refunded("1", Status="Pending")]
    files = {"Order History.csv": table(orders), "Refund Details.csv": table(refunds)}
    files |= {"Cart History.csv": "ASIN\nB9\n", "Your Amazon Orders/Wishes.csv": "A kayak"}
    amazon = connect("amazon", path=write(tmp_path / "Your Orders", files))
    run = amazon.sync()
    assert [row[:2] for row in unrecognised(amazon)] == [
        *(("column.Eco Fee", "1|B1|1"), ("file *.csv", None), ("row", None))
    ]
    assert [gap["reason"] for gap in amazon.gaps] == ["unknown_status"]
    assert run.left_out == {("refunds", "not_completed"): 1, ("orders", "cart_file"): 1}
