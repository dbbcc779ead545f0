"""Payments from a bank, a budget and a shop, each with its traps."""

import random

from pdpp_pipeline.joins.payments import JOIN
from pdpp_pipeline.joins.tables import Joined
from tests.in_process import pdpp
from tests.joins.money import (
    account,
    add_bank,
    add_budget,
    add_shop,
    entry,
    listed,
    order,
    routine,
    row,
)
from tests.support import Bench, delete, skip


def table(bench, query):
    with Joined(bench.home).open(*JOIN.tables) as db:
        return db.sql(query).fetchall()


def failing(bench):
    return {check.name for check in Joined(bench.home).checks(JOIN) if not check.passed}


def orders_by_row(bench):
    query = """SELECT p.key, string_agg(l.key, ' ' ORDER BY l.key) FROM payments AS p
        JOIN payment_links AS l ON payment_id = id WHERE source = 'order' GROUP BY ALL"""
    return dict(table(bench, query))


def id_of(bench, key):
    return table(bench, f"SELECT payment_id FROM payment_links WHERE key = '{key}'")[0][0]


def test_kinds_and_transfers_with_only_a_bank(bench):
    card = "2222"
    cases = {
        "purchase": [
            row(0, -5630, "SALT & EMBER", card),
            row(1, -20000, "TRANSFER STATION", card),
            row(2, -20000, "ACME GYM AUTOPAY"),
            row(9, -20000, "ACME GYM AUTOPAY"),
            row(30, -20000, "ACME GYM AUTOPAY"),
            row(3, -2500, "TACK HARDWARE #12 MADISON WI"),
            row(3, -1099, "PAYPAL INST XFER TUNESTREAM", type="Transfer"),
            row(4, -4000, "Zelle payment to Sam Okafor 12345678"),
            row(5, -3000, "DISCOVER BOOKS PAYMENT"),
            row(6, -8000, "LAKE POWER EZ PAYMENT", card),
        ],
        "income": [
            row(1, 5630, "Zelle payment from SAM OKAFOR 22334455"),
            row(5, 4000, "Zelle payment from SAM OKAFOR 22334456", "3333"),
            row(5, 2500, "TACK HARDWARE PAYROLL PPD ID: 123456"),
            row(6, 31000, "IRS TREAS 310 TAX REF"),
            row(6, 700, "FUNDS TRANSFER CR FROM PRIYA NAIR"),
        ],
        "refund": [
            row(8, 2500, "TACK HARDWARE #7"),
            row(9, 900, "NEVER SEEN", card),
            row(9, 8000, "LAKE POWER EZ PAYMENT", card),
        ],
        "fee": [
            row(7, -1200, "MONTHLY SERVICE FEE"),
            row(7, -301, "PURCHASE INTEREST CHARGE", card),
        ],
        "transfer": [
            row(14, -9000, "Payment to card ending in 2222 03/15", key="bill"),
            row(11, 9000, "ONLINE PAYMENT", card, key="paid"),
            row(66, -51634, "NB CARD SERVICES", key="unsaid"),
            row(60, 51634, "PAYMENT RECEIVED", card, key="said"),
            row(70, -70000, "OTHER BANK CARD PAYMENT"),
            row(71, -50000, "VANGUARD BUY INVESTMENT"),
            row(2, 20000, "Online Transfer from SAV ...9999", "3333", key="from elsewhere"),
            row(20, -5000, "Online Transfer to SAV ...3333", key="out"),
            row(20, 5000, "FUNDS TRANSFER CR", "4444", key="not this"),
            row(23, 5000, "FUNDS TRANSFER CR", "3333", key="in"),
            row(40, -700, "FUNDS TRANSFER DB", key="tied"),
            *(row(41, 700, "FUNDS TRANSFER CR", on) for on in ("3333", "4444")),
            row(50, -800, "FUNDS TRANSFER DB"),
            row(50, 800, "FUNDS TRANSFER CR", "5555", currency="EUR"),
        ],
    }
    add_bank(bench).send(account(card, "credit_card"), *(r for c in cases.values() for r in c))
    kinds = {r["key"]: kind for kind, rows in cases.items() for r in rows}
    assert dict(table(bench, "SELECT key, kind FROM payments")) == kinds
    pairs = "SELECT list(key ORDER BY amount) FROM payments WHERE transfer_id NOTNULL"
    assert table(bench, f"{pairs} GROUP BY transfer_id ORDER BY 1") == [
        (["bill", "paid"],),
        (["out", "in"],),
        (["unsaid", "said"],),
    ]
    assert (id_of(bench, "tied"),) in table(
        bench, "SELECT id FROM payment_reviews WHERE issue = 'tie'"
    )
    assert not failing(bench)


def disagreeing():
    rows, entries = routine()
    halves = [
        {"amount": -6000, "category_name": "Food"},
        {"amount": -2000, "category_name": "Home"},
    ]
    rows += [
        *(row(10, -450, "SQ *JUNIPER COFFEE") for _ in range(2)),
        row(12, -8000, "GREENFIELD MARKET"),
        row(13, -2000, "GREENFIELD MARKET", key="a part's amount"),
        row(20, -3300, "NSF 0042 MADISON WI", key="unrelated"),
        row(25, -7777, "WREN PHARMACY"),
        row(31, -4800, "SALT & EMBER", key="tipped"),
        row(45, -12000, "CHECK 1042"),
        row(50, -6000, "ATM WITHDRAWAL 001234"),
        row(52, -4000, "ATM WITHDRAWAL 004321", key="cash forgotten"),
    ]
    entries += [
        account("Wallet", "cash"),
        entry(0, 90000, "Starting Balance", key="opening"),
        *(entry(9, -450, "Juniper") for _ in range(2)),
        entry(14, -8000, "Greenfield", parts=halves),
        entry(20, -3300, "Juniper", key="same amount"),
        entry(25, -7777, "Wren Pharmacy", import_id="X:1"),
        entry(22, -7777, "Chemist", key="double"),
        entry(30, -4000, "Salt & Ember", key="before the tip"),
        entry(24, -12000, "Piano teacher"),
        entry(23, -12000, "Piano teacher", key="check twice"),
        entry(14, -8000, "Greenfield", key="unsplit"),
        entry(50, -6000, "Transfer : Wallet", transfer_account="Wallet", transfer_key="drawn"),
        entry(50, 6000, "Transfer : Main", "Wallet", key="drawn", transfer_account="Main"),
        entry(12, -2000, "Barber", "Wallet", key="cash"),
    ]
    return rows, entries


def test_what_is_left_between_bank_and_budget(bench):
    rows, entries = disagreeing()
    add_bank(bench).send(*rows)
    add_budget(bench).send(*entries)
    assert dict(table(bench, "SELECT key, kind FROM payments WHERE NOT in_budget")) == {
        **dict.fromkeys(("a part's amount", "unrelated", "tipped"), "purchase"),
        "cash forgotten": "transfer",
    }
    assert dict(table(bench, "SELECT key, kind FROM payments WHERE NOT in_bank")) == {
        **dict.fromkeys(("opening", "double", "before the tip"), "adjustment"),
        **dict.fromkeys(("check twice", "unsplit"), "adjustment"),
        **dict.fromkeys(("same amount", "cash"), "purchase"),
        "drawn": "transfer",
    }
    taught = "SELECT merchant, category FROM payments WHERE key = 'unrelated'"
    assert table(bench, taught) == [("Petrol", "Petrol")]
    assert table(bench, "SELECT DISTINCT account FROM payments ORDER BY 1") == [
        ("bank:1111",),
        ("budget:Wallet",),
    ]
    assert failing(bench) == {"bank_and_budget_agree"}
    spent = pdpp(bench, "spending", "2025-03", "--by", "category", "--json")
    assert {"Food": 6000 + 2000, "Home": 2000}.items() <= {
        r["name"]: r["spent"] for r in spent["data"]
    }.items()
    assert any("317.77 USD in doubles" in note for note in spent["notes"])


def test_the_order_of_rows_and_syncs_changes_nothing(bench, tmp_path):
    rows, entries = disagreeing()
    add_bank(bench).send(*rows)
    add_budget(bench).send(*entries)
    (folder := tmp_path / "other").mkdir()
    other = Bench(folder)
    for source, messages in ((add_budget(other), entries), (add_bank(other), rows)):
        random.Random(1).shuffle(messages)
        source.send(*messages[:9])
        assert table(other, "FROM payments")
        source.send(*messages[9:])
    for name in JOIN.tables:
        assert table(other, f"FROM {name}") == table(bench, f"FROM {name}")


def test_a_budget_fills_a_missing_file_and_two_budgets_count_once(bench):
    rows, entries = routine()
    copies = [e | {"key": f"{e['key']}b"} for e in entries[:6]]
    for copy in copies:
        copy["data"] = copy["data"] | {"id": copy["key"], "budget": "fresh", "account": "Again"}
    add_bank(bench).send(*rows[:7], *rows[13:], skip("period_not_covered"))
    add_budget(bench).send(*entries, *copies)
    answer = pdpp(bench, "spending", "--by", "year", "--json")
    assert [r["spent"] for r in answer["data"]] == [-sum(r["data"]["amount"] for r in rows)]
    assert [gap["reason"] for gap in answer["gaps"]] == ["period_not_covered"]
    assert not failing(bench)


def test_currencies_and_units_stay_apart(bench):
    add_bank(bench, unit={"value": "major"}, sign={"value": "out_positive"}).send(
        row(0, 12.34, "A"), row(0, 500, "B", "2222", currency="JPY"), row(0, None, "C")
    )
    add_budget(bench).send(entry(0, -1234, "A", currency="EUR"))
    assert table(bench, "SELECT currency, amount FROM payments ORDER BY 1") == [
        ("EUR", -1234),
        ("JPY", -500),
        ("USD", -1234),
    ]
    assert failing(bench) == {"rows_in_one_payment"}
    shown = pdpp(bench, "spending")
    totals = ["12.34 EUR", "12.34 USD", "500 JPY"]
    assert all(total in shown for total in totals) and "1 are in no payment" in bench.stderr
    assert bench.column("SELECT snippet FROM timeline ORDER BY 1") == [f"-{t}" for t in totals]


def test_charges_find_their_orders(bench):
    gift = "Gift Certificate/Card and Visa - 1111"
    orders = [
        order("each", (1, 1010), (3, 2020)),
        order("together", (10, 1111), (11, 2222), (14, 500)),
        order("one box", (20, 1300), (20, 1400)),
        *(order(f"weekly {n}", (30 + 3 * n, 999)) for n in range(3)),
        order("elsewhere", (33, 999), method="MasterCard - 7777"),
        *(order(f"debit {n}", (40 + n, 3100 + n), method="Visa - 6620") for n in range(2)),
        order("gift", (50, 6000), method=gift),
        order("all gift", (50, 4000), method="Gift Certificate/Card"),
        order("like the fee", (60, 1499), refunds=[(70, 1499)]),
        *(order(f"tie {n}", (80, 777)) for n in range(2)),
        *(order(f"pair {n}", (100, 4100 + n)) for n in range(2)),
    ]
    charges = [
        *((2, -1010, "each"), (4, -2020, "each"), (12, -3333, "together"), (15, -500, "together")),
        *((21, -1300, "one box"), (21, -1400, "one box")),
        *((31 + 3 * n, -999, f"weekly {n}") for n in range(3)),
        *((41 + n, -3100 - n, f"debit {n}") for n in range(2)),
        *((51, -3500, "gift"), (62, -1499, "like the fee"), (72, 1499, "like the fee")),
        *((81, -777, None), (82, -777, None)),
        *((101, -8201, "pair 0 pair 1"), (110, 2020, "each")),
    ]
    add_shop(bench).send(*(message for each in orders for message in each))
    assert "needs a bank or a budget" in pdpp(bench, "spending", "--json")["notes"][-1]
    add_bank(bench).send(
        *(row(*charge[:2], "RIVER MKTP*1A2B3", key=str(n)) for n, charge in enumerate(charges)),
        row(61, -1499, "RIVER CLUB*9Z8Y7"),
        row(2, -1010, "ANOTHER SHOP"),
    )
    assert orders_by_row(bench) == {str(n): c[2] for n, c in enumerate(charges) if c[2]}
    left = pdpp(bench, "matches", "--issue", "no_charge", "--issue", "tie", "--json")["payments"]
    assert [(each["issue"], each["amount"]) for each in left] == [
        *[("tie", -777)] * 2,
        ("no_charge", -999),
    ]
    assert left[0]["reason"] == "it fits the orders tie 0, tie 1"


def test_charges_that_the_shop_lists_are_certain(bench):
    add_shop(bench).send(
        *order("gift", (1, 5000), method="Gift Certificate/Card and Visa - 1111"),
        *(listed("gift", 1, amount) for amount in (-1200, -1300)),
        listed("gift", 1, -2500, payment_method="Gift Card"),
        *(
            m
            for n in (0, 1)
            for m in (*order(f"equal {n}", (10, 777)), listed(f"equal {n}", 10 + n, -777))
        ),
        *order("half listed", (20, 1000), (25, 2000), refunds=[(30, 1000), (40, 2000)]),
        *(listed("half listed", when, amount) for when, amount in ((20, -1000), (30, 1000))),
        *(message for name in "ab" for message in order(name, (50, 600))),
        listed("a", 50, -1200, other_order_ids=["b"]),
    )
    charges = [
        *((2, -1200, "gift"), (2, -1300, "gift"), (2, -2500, None)),
        *((10, -777, "equal 0"), (11, -777, "equal 1"), (51, -1200, "a b")),
        *((when, amount, "half listed") for when, amount in ((21, -1000), (26, -2000))),
        *((when, amount, "half listed") for when, amount in ((31, 1000), (41, 2000))),
    ]
    add_bank(bench).send(*(row(*c[:2], "RIVER", key=str(n)) for n, c in enumerate(charges)))
    assert orders_by_row(bench) == {str(n): c[2] for n, c in enumerate(charges) if c[2]}
    assert table(bench, "SELECT issue, amount FROM payment_reviews") == [("no_order", -2500)]


def test_wrong_descriptors_are_named(bench):
    add_shop(bench, "RIVER(").send(*order("a", (1, 100)))
    add_bank(bench).send(row(1, -100, "RIVER"))
    answer = pdpp(bench, "spending", "--json")
    assert answer["data"][0]["spent"] == 100
    assert "no regular expression" in answer["notes"][0]


def test_corrections_outlive_changed_keys_and_rebuilds(bench):
    rows, entries = routine()
    moved = [
        row(31, -4800, "SALT & EMBER", key="tipped"),
        row(33, -2100, "SALT & EMBER", key="lunch"),
        row(35, -900, "RIVER", key="charge"),
        row(40, -5000, "FUNDS TRANSFER DB", key="out"),
        row(40, 5000, "FUNDS TRANSFER CR", "3333", key="in"),
    ]
    bank = add_bank(bench)
    bank.send(*rows, *moved)
    add_budget(bench).send(*entries, entry(30, -4000, "Dinner", key="typed"))
    add_shop(bench).send(*order("wrong", (35, 900)), *order("right", (20, 950)))
    ids = {key: id_of(bench, key) for key in ("tipped", "typed", "charge", "out")}
    pdpp(bench, "matches", "join", ids["tipped"], ids["out"], status=2)
    pdpp(bench, "matches", "join", ids["tipped"], "no such order", status=2)
    pdpp(bench, "matches", "join", ids["typed"], ids["tipped"])
    pdpp(bench, "matches", "join", ids["charge"], "right")
    pdpp(bench, "matches", "split", ids["out"])
    pdpp(bench, "matches", "rename", ids["tipped"], "Ember's")
    pdpp(bench, "matches", "categorise", ids["tipped"], "Treats", "--kind", "fee")

    again = [m | {"key": f"new {m['key']}"} for m in moved]
    for message in again:
        message["data"] = message["data"] | {"id": message["key"]}
    again[0]["data"]["date"] = "2025-03-30"
    bank.send(*(delete(m["key"]) for m in moved), *again)
    pdpp(bench, "rebuild", "bank")
    query = "SELECT key[5:], merchant, category, kind, in_budget FROM payments WHERE key ^@ 'new'"
    assert sorted(table(bench, query)) == [
        ("charge", "River", None, "purchase", False),
        ("in", "Funds Transfer Cr", None, "income", False),
        ("lunch", "Ember's", None, "purchase", False),
        ("out", "Funds Transfer Db", None, "purchase", False),
        ("tipped", "Ember's", "Treats", "fee", True),
    ]
    assert orders_by_row(bench) == {"new charge": "right"}
    shown = pdpp(bench, "matches", "show", ids["charge"], "--json")
    assert [link["certainty"] for link in shown["links"]] == ["certain", "owner"]
    assert "accounts_add_up" not in failing(bench)

    pdpp(bench, "matches", "split", id_of(bench, "typed"), "budget")
    assert id_of(bench, "typed") == ids["typed"]
    bank.send(delete("new charge"))
    assert "1 correction of yours" in pdpp(bench, "matches", "--json")["notes"][0]
    assert not Joined(bench.home).folder(JOIN).contents.problems  # Or each read would build again.
