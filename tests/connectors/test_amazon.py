import csv
import io
import json
import random
import shutil
from collections import Counter

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from tests.connectors.harness import write, zip_bytes

FIXTURES = find_bundle("amazon").folder / "fixtures"
OLDER, NEWER = FIXTURES / "layout-a", FIXTURES / "layout-b"
HISTORY = NEWER / "Your Orders/Your Amazon Orders/Order History.csv"
LAMP, BATTERIES = "111-0000007-0001259", "111-0000004-0001148"
# By currency and year: orders, item rows, quantity and cents.
IN_BOTH = {
    ("GBP", "2024"): [1, 1, 1, 1049],
    ("USD", "2023"): [2, 3, 4, 139583],
    ("USD", "2024"): [3, 5, 4, 5780],
}
IN_OLDER = IN_BOTH | {("USD", "2025"): [1, 1, 2, 6478]}
IN_NEWER = IN_BOTH | {("USD", "2025"): [1, 2, 2, 6478], ("USD", "2026"): [1, 1, 1, 2214]}


def retail(amazon):
    figures = {}
    for order in amazon.rows("orders", digital_order=False):
        items = amazon.rows("order_items", order_id=order["id"])
        own = [1, len(items), sum(item["quantity"] for item in items), order["order_total_cents"]]
        key = (order["currency"], order["order_date"][:4])
        figures[key] = [a + b for a, b in zip(figures.get(key, [0] * 4), own, strict=True)]
    return figures


def table(rows, **format):
    out = io.StringIO()
    writer = csv.DictWriter(out, dict.fromkeys(key for row in rows for key in row), **format)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def history_rows():
    return list(csv.DictReader(io.StringIO(HISTORY.read_text("utf-8-sig"))))


def bought(order="1", **changes):
    row = {"Order ID": order, "Order Date": "2024-03-05T18:22:07Z", "Currency": "USD"}
    row |= {"Total Owed": "10", "Quantity": "1", "ASIN": "B1", "Product Name": "Pot"}
    return row | {name.replace("_", " "): value for name, value in changes.items()}


def refunded(order, **changes):
    row = {"OrderID": order, "AmountRefunded": "1", "RefundCompletionDate": "2024-04-01"}
    return row | {"Currency": "USD", "Status": "Completed"} | changes


def test_the_older_layout(connect):
    amazon = connect("amazon", path=OLDER)
    run = amazon.sync()
    assert retail(amazon) == IN_OLDER
    assert sorted(row["amount_cents"] for row in amazon.rows("refunds")) == [1293, 1998]
    assert amazon.row("order_items", asin="B0SAMPLE01")["discount_cents"] == -220
    assert amazon.row("order_items", asin="B0SAMPLE02")["shipped_at"] == "2023-11-25T02:00:00Z"
    assert amazon.row("orders", gift_order=True)["order_date"] == "2024-01-01"
    assert amazon.row("orders", delivery_status="Cancelled")["order_total"] == "$0.00"
    assert run.left_out == {("orders", "cart_file"): 1}
    assert not any("do not add up" in line for line in run.progress)
    assert amazon.findings() == []


def test_the_newer_layout(connect):
    amazon = connect("amazon", path=NEWER)
    run = amazon.sync()
    assert retail(amazon) == IN_NEWER
    digital = amazon.rows("orders", digital_order=True)
    assert [(row["order_total_cents"], row["item_count"]) for row in digital] == [(755, 1), (0, 1)]
    assert (amazon.years("refunds"), run.left_out) == ({2023: 2}, {("refunds", "repeated_row"): 2})
    assert amazon.rows("order_items", returned=True) == []
    assert amazon.findings() == []
    assert amazon.sync().records == []
    del amazon.lake["order_items"][f"{BATTERIES}|B0SAMPLE04|2"]
    assert [total["value"] - found for total, found in amazon.unmet_totals()] == [1, 863]


def test_exports_give_the_same_rows_in_any_order(connect):
    lakes = []
    for paths in ([OLDER, NEWER], [NEWER, OLDER]):
        amazon = connect("amazon")
        for path in paths:
            amazon.sync(path=path)
        assert (retail(amazon), len(amazon.rows("refunds"))) == (IN_NEWER, 2)
        lakes.append(amazon.lake)
    assert lakes[0] == lakes[1]


def test_a_newer_export_replaces_an_order_and_deletes_no_other(connect, tmp_path):
    old = [bought(Order_Status="Authorized"), bought(ASIN="B2"), bought("2")]
    new = [bought(Order_Status="Cancelled"), bought("3", Order_Date="2024-05-01T00:00:00Z")]
    amazon = connect("amazon", path=write(tmp_path, {"Order History (1).csv": table(old)}))
    amazon.sync()
    write(tmp_path, {"Order History.csv": table(new)})
    run = amazon.sync()
    assert run.deleted == {"order_items": 1}
    assert [row["order_total_cents"] for row in amazon.rows("orders")] == [0, 1000, 1000]
    assert any("lacks 1 orders" in line for line in run.progress)


def test_numbered_parts_add_up_and_copies_do_not(connect, tmp_path):
    parts = {
        f"Retail.OrderHistory.{n}/Retail.OrderHistory.{n}.csv": table([bought()]) for n in (1, 2)
    }
    zips = {"Your Orders.zip": zip_bytes(parts), "Your Orders (1).zip": zip_bytes(parts)}
    amazon = connect("amazon", path=write(tmp_path, parts | zips))
    amazon.sync()
    assert amazon.row("orders")["order_total_cents"] == 2000


def test_a_file_from_a_spreadsheet_gives_the_same_rows(connect, tmp_path):
    clean = connect("amazon", path=HISTORY)
    clean.sync()
    rows = history_rows()
    random.Random(1).shuffle(rows)
    for row in rows:
        row["ASIN"] = row["ASIN"].lstrip("0")
        day = row["Order Date"]
        row["Order Date"] = f"{day[8:10]}.{day[5:7]}.{day[:4]} {day[11:19]}"
        for column in ("Total Amount", "Unit Price", "Total Discounts"):
            row[column] = row[column].translate(str.maketrans(",.", ".,"))
    text = "sep=;\nMy orders\n\n" + table(rows, delimiter=";") + ";;;\n"
    saved = connect("amazon", path=write(tmp_path, {"mine.txt": text.encode("cp1252")}))
    saved.sync()
    assert saved.row("unrecognised")["value"] == "My orders"
    assert (saved.lake | {"unrecognised": {}}, saved.gaps) == (clean.lake, [])


def test_ambiguous_dates_need_the_option(connect, tmp_path):
    write(tmp_path, {"a.csv": table([bought(Order_Date="3/5/24 6:22 PM")])})
    amazon = connect("amazon", path=tmp_path)
    run = amazon.sync(fails="ambiguous_dates")
    assert "line 2" in run.error["message"] and run.records == []
    amazon.sync(date_order="day_first")
    assert (amazon.row("orders")["ordered_at"], amazon.gaps) == ("2024-05-03T18:22:00Z", [])
    amazon.sync(date_order="month_first")
    assert amazon.row("orders")["order_date"] == "2024-03-05"


def test_the_json_export_and_rare_values(connect, tmp_path):
    excuse = "Due to technical limitations, we cannot show this."
    rows = [
        bought("1", Total_Owed=1.15, Quantity=2, ASIN=None, Product_Name="Salt and  Pepper"),
        bought("2", Currency="JPY", Total_Owed="1,200"),
        bought("3", Order_Date=excuse, Total_Owed="Not Available", Shipment_Item_Subtotal=excuse),
        bought("4"),
        bought("4", Currency="EUR"),
    ]
    amazon = connect("amazon", path=write(tmp_path, {"Retail.OrderHistory.1.json": rows}))
    amazon.sync()
    totals = [(row["order_total_cents"], row["order_total"]) for row in amazon.rows("orders")]
    assert totals == [(115, "$1.15"), (1200, "¥1,200"), (None, None), (None, None)]
    assert amazon.row("order_items", order_id="1")["id"] == "1|salt and pepper|0"
    assert (amazon.years("orders"), amazon.gaps) == ({2024: 3, None: 1}, [])


def test_the_three_digital_files_are_joined(connect, tmp_path):
    packet = {"OrderId": "D01-1", "DeliveryPacketId": "P1", "OrderDate": "2022-01-02T03:04:00Z"}
    items = [
        packet | {"DigitalOrderItemId": key, "ProductName": key, "OurPrice": "5"} for key in "ab"
    ]
    money = [
        {"DeliveryPacketId": packet_id, "DigitalOrderItemId": key, "TransactionAmount": amount}
        | {"BaseCurrencyCode": "USD"}
        for packet_id, key, amount in (
            ("P1", "a", 5),
            ("P1", "a", 0.4),
            ("P1", "b", 2),
            ("P9", "c", 1),
        )
    ]
    files = {
        "Digital-Ordering.1/Digital Items.csv": table(items),
        "Digital-Ordering.1/Digital Orders.csv": table([packet | {"OrderStatus": "SUCCESS"}]),
        "Digital-Ordering.1/Digital Orders Monetary.csv": table(money),
        "Digital.Orders.Returns.1/x.csv": table([packet | money[0] | {"ReasonCode": "Mistake"}]),
    }
    amazon = connect("amazon", path=write(tmp_path / "x", files))
    run = amazon.sync()
    order = amazon.row("orders", digital_order=True, status_detail="SUCCESS")
    assert (order["order_total_cents"], order["currency"]) == (740, "USD")
    assert {r["name"]: r["total_cents"] for r in amazon.rows("order_items")} == {"a": 540, "b": 200}
    assert [gap["locator"][-20:] for gap in amazon.gaps] == ["Monetary.csv, line 5"]
    assert run.left_out == {("refunds", "digital_return"): 1}
    alone = connect("amazon", path=tmp_path / "x/Digital-Ordering.1/Digital Items.csv")
    assert [gap["reason"] for gap in alone.sync().skips] == ["missing_file"]


def test_refunds_and_returns_mark_only_the_items_that_they_identify(connect, tmp_path):
    orders = [bought("1"), bought("2"), bought("2", ASIN="B2"), bought("3")]
    amazon = connect("amazon", path=write(tmp_path, {"a.csv": table(orders)}))
    amazon.sync()
    refunds = [refunded("1"), refunded("2"), refunded("3", Status="Failed"), refunded("4")]
    returns = [{"Order ID": "2", "ASIN": "B2", "Return Reason Code": "CR-DEFECTIVE"}]
    write(tmp_path, {"b.csv": table(refunds), "c.csv": table(returns)})
    run = amazon.sync()
    marked = amazon.rows("order_items", returned=True, refund_status="Completed")
    assert [row["id"] for row in marked] == ["1|B1|0", "2|B2|0"]
    assert run.left_out == {("refunds", "not_completed"): 1}
    assert [(g["reason"], g["record_key"]) for g in amazon.gaps] == [("refund_without_order", "4")]
    write(tmp_path, {"d.csv": table([bought("4")])})
    amazon.sync()
    assert (len(amazon.rows("order_items", returned=True)), amazon.gaps) == (3, [])


def test_a_bad_row_is_a_gap_and_its_order_has_no_false_total(connect, tmp_path):
    rows = [bought(), bought(Total_Owed="secret"), bought("2", Unit_Price="#REF!"), bought("")]
    amazon = connect("amazon", path=write(tmp_path / "x", {"a.csv": table(rows)}))
    run = amazon.sync()
    assert [(gap["reason"], gap["locator"]) for gap in amazon.gaps] == [
        ("malformed_row", "x/a.csv, line 3"),
        ("unreadable_value", "x/a.csv, line 4"),
        ("malformed_row", "x/a.csv, line 5"),
    ]
    assert "Total Owed is not an amount" in run.skips[0]["message"]
    assert "secret" not in json.dumps([run.skips, run.progress])
    assert [row["place"] for row in amazon.rows("unrecognised")] == ["line 3", "line 5", "line 4"]
    assert "x/a.csv: 4 rows read, 2 of them rejected" in run.progress
    assert [row["order_total_cents"] for row in amazon.rows("orders")] == [None, 1000]
    write(tmp_path / "x", {"a.csv": table([bought(), bought()])})
    amazon.sync()
    assert (amazon.row("orders", id="1")["order_total_cents"], amazon.gaps) == (2000, [])
    assert amazon.rows("unrecognised") == []


def test_a_lost_row_shows_in_its_shipment(connect, tmp_path):
    run = connect("amazon", path=write(tmp_path, {"a.csv": table(history_rows()[1:])})).sync()
    assert any("1 shipments do not add up" in line for line in run.progress)


def test_a_cut_off_export_replaces_no_whole_order(connect, tmp_path):
    amazon = connect("amazon", path=OLDER)
    amazon.sync()
    text = table(history_rows()[::-1])
    write(tmp_path, {"a.csv": text[: text.index("2025-03-01")]})
    amazon.sync(path=tmp_path, fails="cut_off_input")
    assert amazon.row("orders", id=LAMP)["order_total_cents"] == 6478
    assert amazon.years("orders")[2026] == 1


@pytest.mark.parametrize(
    ("name", "content", "code", "words"),
    [
        ("a.csv", "Order Date,Order ID,Title,ASIN/ISBN\n", "wrong_input", "Order History Report"),
        ("a.csv", "Order ID,Order Net Total\n", "wrong_input", "Amazon Business"),
        ("a.csv", "order id,items,to,date,total\n", "wrong_input", "browser extension"),
        ("a.csv", table([refunded("1")]), "no_input", "no orders"),
        ("a.csv", "DateAddedToCart,ASIN,ProductName,Quantity\n", "no_input", "Your Orders"),
        ("a.csv", HISTORY.read_text("utf-8").replace("Total Am", "X"), "missing_column", "Owed"),
        ("Order History.csv", "Bestellnummer;Datum\n", "unknown_header", "English"),
        ("Order History.csv", "", "cut_off_input", "header"),
    ],
    ids=range(8),
)
def test_wrong_input_names_its_cause(connect, tmp_path, name, content, code, words):
    amazon = connect("amazon", path=write(tmp_path, {name: content}))
    assert words in amazon.sync(fails=code).error["message"]
    assert amazon.rows("orders") == []


def test_the_websites_count_is_held_in_local_time(connect):
    amazon = connect("amazon", path=NEWER, orders_per_year={"2023": 3, "2024": 4})
    amazon.env["TZ"] = "PST8"
    amazon.sync(check_totals=False)
    assert [(total["id"], found) for total, found in amazon.unmet_totals()] == [("website 2024", 3)]
    amazon.sync(orders_per_year={})
    assert amazon.findings() == []


def test_a_narrowed_or_lost_run_loses_nothing_and_kept_sources_return(connect, tmp_path):
    amazon = connect("amazon", path=shutil.copytree(NEWER, tmp_path / "x"), keep_sources=True)
    year = {"since": "2024-01-01T00:00:00Z", "until": "2025-01-01T00:00:00Z"}
    assert amazon.sync(scope=[{"name": "orders", "time_range": year}]).sent == {"orders": 4}
    amazon.sync(lose="everything")
    everything = Counter(orders=10, order_items=14, refunds=2)
    assert amazon.sync().sent == everything
    shutil.rmtree(tmp_path / "x")
    assert amazon.sync(full=True).sent == everything
