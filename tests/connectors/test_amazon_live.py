"""Amazon's live mode in real Chromium, against its stand-in."""

import csv
import json
from datetime import date, timedelta

import pytest

from pdpp_pipeline.connectors.amazon.live.site import THIS_YEAR
from pdpp_pipeline.connectors.amazon.live.stand_in import Amazon, Purchase, invented_purchases
from pdpp_pipeline.connectors.kit.browser.stand_in import Reply
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.runs.year_list import list_years
from tests.support import Source, shared

pytestmark = pytest.mark.system
TWO_IDS = "112-9087159-1657009", "D01-8711688-7680252"


def real(name):
    return Reply(shared(f"public/amazon-pages/{name}.html").read_text())


def purchases(count, year=2025):
    return [
        Purchase(f"111-{year}000-{n:07}", date(year, 1, 1) + timedelta(days=n), 1000 + n)
        for n in range(count)
    ]


def export(folder, *orders):
    """Each order is its id, its time and its total."""
    folder.mkdir(exist_ok=True)
    with (folder / "Retail.OrderHistory.1.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(
            [
                "Website",
                "Order ID",
                "Order Date",
                "Currency",
                "Unit Price",
                "Total Owed",
                "ASIN",
                "Quantity",
                "Order Status",
                "Ship Date",
                "Product Name",
            ]
        )
        for order_id, time, total in orders:
            details = ["B000EXPORT", 1, "Closed", time, "As the export names it"]
            rows.writerow(["Amazon.com", order_id, time, "USD", total, total, *details])
    return folder


def opened(site, words):
    return [request for request in site.requests if words in request]


def test_real_pages_land_and_an_export_joins_them(connect_live, tmp_path):
    site = Amazon(purchases(1, 2024))
    site.fail("year-2024&startIndex=0$", real("orders/order-history-2024-0"))
    site.fail("year-2024&startIndex=10$", real("orders/order-history-2023-10-ten-orders"))
    site.fail("archived", Reply(status=404))
    site.fail("GET /cpe", real("transactions/transactions-with-next-page"))
    site.fail("POST /cpe", real("transactions/transactions-in-progress"))
    detailed = ["112-5939971-8962610", "112-4482432-2955442", "114-8722141-6545058", TWO_IDS[0]]
    for order_id in detailed:
        site.fail(f"orderID={order_id}", real(f"orders/order-details-{order_id}"))
    site.fail("orderID=112-3319487-8015418", real(f"orders/order-details-{detailed[0]}"))
    amazon = connect_live("amazon", site)
    since = {"since": "2024-01-01T00:00:00Z"}  # The page offers fifteen years.
    scope = [{"name": name, "time_range": since} for name in ("orders", "order_items", "charges")]
    run = amazon.sync(scope=[*scope, {"name": "unrecognised"}], check_totals=False)

    assert [amazon.counts()[name] for name in ("orders", "order_items", "charges")] == [10, 11, 40]
    assert amazon.rows("unrecognised") == []
    reasons = sorted(gap["reason"] for gap in run.skips)
    assert reasons == [*["not_found"] * 5, "orders_missing", "wrong_page"]
    order = amazon.row("orders", id=detailed[0])
    assert (order["order_total_cents"], order["tax_cents"]) == (2850, 192)
    assert order["payment_method_summary"] == "AMEX ending in 1234"
    item = amazon.row("order_items", order_id=detailed[0])
    assert (item["quantity"], item["unit_price_cents"], item["seller"]) == (
        2,
        1399,
        "xianbaikeshang",
    )
    assert len(amazon.rows("charges", status="pending")) == 3
    assert [total["id"] for total, _ in amazon.unmet_totals()] == ["listed 2024"]

    site.faults, site.signed_in = [], False
    path = export(tmp_path / "in", (TWO_IDS[1], "2024-10-30T20:00:00Z", "10.00"))
    amazon.sync(path=path, fails="login_needed")  # The export needs no session.
    assert amazon.counts()["orders"] == 10
    assert [amazon.rows("order_items", order_id=i) != [] for i in TWO_IDS] == [False, True]


def test_the_tables_do_not_depend_on_the_order_of_arrival(connect_live, tmp_path):
    new_years_eve = Purchase("111-0000100-0000000", date(2024, 12, 31), 700)
    site = Amazon([new_years_eve, *invented_purchases()])
    path = export(
        tmp_path / "in",
        (new_years_eve.id, "2025-01-01T03:00:00Z", "7.70"),
        ("111-0000101-0000001", "2025-03-04T12:00:00Z", "20.35"),
        ("111-0000099-0000099", "2019-05-05T12:00:00Z", "5.00"),
    )
    site_first, export_first = connect_live("amazon", site), connect_live("amazon", site)
    site_first.sync()
    assert site_first.findings() == []
    assert site_first.row("refunds")["id"] == "111-0000103-0000003|2025-09-20|4620"
    site.requests.clear()
    site_first.sync(path=path)
    assert opened(site, "orderID") == []
    export_first.sync(path=path, live=False)
    export_first.sync(live=True)
    assert site_first.lake == export_first.lake
    counts = {"orders": 5, "order_items": 5, "refunds": 1, "charges": 5, "unrecognised": 0}
    assert site_first.counts() == counts
    order = site_first.row("orders", id=new_years_eve.id)
    assert (order["order_date"], order["tax_cents"]) == ("2025-01-01", 70)

    site.purchases = purchases(2)
    assert export_first.sync(fails="other_account").records == []


def test_faults_end_as_gaps_and_the_next_run_goes_on(connect_live):
    site = Amazon(purchases(21))
    site.states_counts = False
    cards = json.dumps(site.order_list({"timeFilter": "year-2025", "startIndex": "10"}))
    placeholder = '<div class="order-card"><div class="csd-encrypted-sensitive">8f3a</div></div>'
    script = f"<script>setTimeout(() => document.body.innerHTML = {cards}, 400)</script>"
    site.fail("year-2025&startIndex=10$", Reply(placeholder + script))
    site.fail("year-2025&startIndex=20$", Reply("Too many requests", 429), times=1)
    site.fail("POST /cpe", real("500"), times=1)
    site.fail("orderID=.*020$", real("auth/waf-challenge"), times=1)
    site.fail("orderID=.*019$", Reply('<div id="orderDetails">A new look</div>'), times=1)
    site.fail("orderID", site.end_session, after=5, times=1)
    amazon, prompts = connect_live("amazon", site, timeout_seconds=5), []

    run = amazon.sync(
        answer=lambda prompt: prompts.append(prompt.message) or {}, fails="login_needed"
    )
    assert ["wants to see a person" in prompt for prompt in prompts] == [True]
    assert (amazon.counts()["orders"], amazon.counts()["charges"]) == (21, 21)
    changed, unread = run.skips
    assert "item ([data-component=itemTitle]" in changed["message"]
    assert "15 orders of 2025" in unread["message"]
    assert opened(site, "POST") == ["POST /cpe/yourpayments/transactions"] * 2

    site.signed_in = True
    site.purchases[-1].status = "Return complete"
    site.requests.clear()
    assert amazon.sync().skips == []
    assert len(opened(site, "orderID")) == 17
    assert sum(order["tax_cents"] for order in amazon.rows("orders")) == 2112
    assert amazon.row("order_items", returned=True)["order_id"] == site.purchases[-1].id


def test_years_freeze_and_charges_make_the_links_certain(bench, chromium):
    bench.now, old = bench.now.replace(year=THIS_YEAR), THIS_YEAR - 2
    exports = bench.folder / "exports"
    exports.mkdir()
    with Amazon(purchases(2, old)).serving() as site:
        table = {"connector": "amazon", "freeze_years": True, "browser_cdp_url": chromium}
        values = {"live": "true", "base_url": site.url, "pace_seconds": "0", "path": str(exports)}
        add_connection(bench.home, "amazon", table, values, {})
        source = Source(bench, "amazon")
        assert [source.sync().status for _ in range(2)] == ["succeeded"] * 2
        years = list_years(source.connection, bench.now).years
        assert [year.year for year in years if year.status != "frozen"] == [THIS_YEAR]
        site.requests.clear()
        assert source.sync().status == "succeeded"
        assert opened(site, f"year-{THIS_YEAR}") and not opened(site, str(old))
        assert (len(source.keys("orders")), source.failing()) == (2, [])

        export(exports, (f"111-{old}000-0000009", f"{old}-05-05T12:00:00Z", "5.00"))
        assert source.sync().status == "succeeded"
        assert len(source.keys("orders")) == 3  # An export is not cut off at the frozen years.

    card = bench.folder / "Chase1234_Activity.CSV"
    card.write_text(
        "Transaction Date,Post Date,Description,Category,Type,Amount,Memo\n"
        f"01/02/{old},01/03/{old},AMZN Mktp US*AB12,Shopping,Sale,-11.01,\n"
    )
    add_connection(bench.home, "chase", {"connector": "chase"}, {"path": str(card)}, {})
    Source(bench, "chase").sync()
    links = bench.sql("SELECT key, certainty FROM payment_links WHERE connection = 'amazon'")
    assert links == [{"key": f"111-{old}000-0000001", "certainty": "certain"}]
