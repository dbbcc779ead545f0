"""A forgotten transaction stays forgotten when its id changes, and the totals stay exact."""

from itertools import starmap

import pytest

from pdpp_pipeline.connectors.chase.provisional import pass_on_forgetting
from pdpp_pipeline.connectors.kit.books.documents import Line
from pdpp_pipeline.connectors.kit.books.merge import Transaction
from pdpp_pipeline.home.settings.adding import add_connection
from tests.connectors.bank_files import chase_checking, day, pdf, rows_of, usaa_csv, usaa_statement
from tests.connectors.harness import write
from tests.connectors.test_bank_overlaps import DATA
from tests.operations.test_forget import forget
from tests.support import Source

CSV, QFX = sorted((DATA / "forgotten-row-returns").iterdir())
ROWS = rows_of(
    ("2025-01-10", -450, "CAFE"), ("2025-01-15", -9900, "QUAGGA CLINIC"), ("2025-01-20", -7, "FEE")
)


class Bank(Source):
    def __init__(self, bench, connector):
        super().__init__(bench, "bank")
        table = {"connector": connector, "timezone": "UTC"}
        add_connection(bench.home, self.name, table, {"path": str(self.folder)}, {})

    def amounts_after(self, files):
        write(self.folder, files)
        self.sync()
        return [row["amount"] for row in self.rows("amount", "transactions")]

    def forget(self, amount):
        (key,) = self.bench.column(f"SELECT _key FROM bank.transactions WHERE amount = {amount}")
        forget(self.bench.home, self.name, "transactions", key)
        self.configure(accept=[])  # The next sync's totals must hold unaided.

    def totals_hold(self):
        return self.finding("source_totals", "transactions").passed


@pytest.mark.parametrize("files", [(CSV, QFX), (QFX, CSV)], ids=["csv first", "qfx first"])
def test_a_forgotten_row_does_not_return_with_another_form(bench, files):
    bank = Bank(bench, "chase")
    first, second = files
    assert bank.amounts_after({first.name: first.read_bytes()}) == [-1200]
    bank.forget(-1200)
    (bank.folder / first.name).unlink()
    bank.configure(options={"path": str(bank.folder), "forget_removed_files": first is QFX})
    assert bank.amounts_after({second.name: second.read_bytes()}) == []
    assert bank.totals_hold()
    assert not bench.files_with('"forgotten": {')  # The stored START has no digests.


def test_a_later_statement_meets_its_totals_without_the_forgotten_row(bench):
    bank = Bank(bench, "usaa")
    noted = usaa_csv(ROWS).replace("-99.00,Posted", "-99.00,Posted,for my knee")
    bank.amounts_after({"a.csv": noted})
    assert bank.rows("value", "unrecognised") == [{"value": "for my knee"}]
    bank.forget(-9900)
    statement = pdf(usaa_statement(day("2025-01-01"), day("2025-01-31"), 20_000, ROWS))
    # The statement also gives the loose export an account, and so every row a new id.
    assert bank.amounts_after({"a.pdf": statement}) == [-450, -7]
    assert (bank.totals_hold(), bank.gaps(), bank.rows("value", "unrecognised")) == (True, [], [])


def test_a_forgotten_row_follows_its_file_and_spares_its_twin_in_another_account(bench):
    bank = Bank(bench, "usaa")
    card = usaa_csv(rows_of(("2025-01-02", 500, "SHOP"), ("2025-01-03", -9, "PAYMENT THANK YOU")))
    bank.amounts_after({"checking-1111/a.csv": card})
    bank.forget(500)
    (bank.folder / "checking-1111").rename(bank.folder / "visa-2222")
    twin = usaa_csv(rows_of(("2025-01-02", 500, "SHOP")))
    assert bank.amounts_after({"checking-3333/a.csv": twin}) == [9, 500]
    assert bank.totals_hold()


def test_a_forgotten_row_stays_out_when_it_settles(bench):
    bank = Bank(bench, "chase")
    first = chase_checking(0, ROWS[:1], ROWS[1:2])
    bank.amounts_after({"Chase5678_Activity_20250115.CSV": first})
    bank.forget(-9900)
    later = chase_checking(0, [ROWS[0], (day("2025-01-16"), -9900, "QUAGGA CLINIC 0115"), ROWS[2]])
    assert bank.amounts_after({"Chase5678_Activity_20250125.CSV": later}) == [-450, -7]
    assert bank.totals_hold()


@pytest.mark.parametrize(
    ("later", "heirs"),
    [
        ([(15, -99, "POS 0115 Q")], [0]),
        ([(15, -5, "FEE"), (15, -120, "CLINIC")], [1]),
        ([(15, -99, "KIOSK"), (16, -99, "CLINIC WEST")], [1]),
        ([(16, -99, "GARAGE"), (21, -99, "CLINIC")], []),
        ([(15, -99, "C"), (15, -99, "B")], []),
    ],
    ids=["text", "amount", "day, beside an older row", "other rows", "in doubt"],
)
def test_only_the_one_row_that_it_can_have_become_is_forgotten(later, heirs):
    def line(number, cents, text):
        return Line(day(f"2025-01-{number}"), cents, text, text)

    forgotten = line(15, -99, "CLINIC")
    forgotten.id_digests = ("digest",)
    older = [line(*row) for row in later if row[2] == "KIOSK"]
    transactions = [Transaction("", each, {"csv": each}) for each in starmap(line, later)]
    pass_on_forgetting(forgotten, [*older, forgotten], transactions)
    assert [n for n, each in enumerate(transactions) if each.line.id_digests] == heirs
