"""Amazon's readers, on other people's saved pages and with no browser."""

import json
import random

import pytest

from pdpp_pipeline.connectors.amazon.live.records import beyond
from pdpp_pipeline.connectors.amazon.live.site import SITE
from pdpp_pipeline.connectors.amazon.live.stand_in import Amazon
from pdpp_pipeline.connectors.kit.browser import Missing, Page
from pdpp_pipeline.connectors.kit.browser.kept import KeptPages, load_page
from tests.support import shared

pytest.importorskip("bs4")
ONE_OF_TWO_ITEMS = """<div id="od-subtotals">Subtotal: $9.00</div>
<div class="yohtmlc-item"><p>Tea</p><p>$4.00</p></div><div class="new-item">Cake $5.00</div>"""


def pages_of(*kinds):
    folder = shared("public/amazon-pages")
    for name, expected in json.loads((folder / "expected.json").read_text())["pages"].items():
        if expected["kind"] in kinds:
            yield name, load_page(SITE, folder / name)[0], expected


def values_of(order):
    """By the names of `expected.json`."""
    return order.summary | {
        "order_id": order.id,
        "grand_total_cents": order.total,
        "date": order.day,
        "items": len(order.items),
        "shipments": order.shipments,
        "first_item_quantity": order.items[0].quantity if order.items else None,
        "unit_prices_cents": sorted(item.unit_price or 0 for item in order.items),
        "asin": order.items[0].asin if order.items else None,
    }


def test_each_page_for_the_owner_is_recognised():
    for name, page, expected in pages_of("code", "challenge", "sign_in", "login_refused", "error"):
        assert page.obstacle() == expected["kind"].replace("error", "outage"), name


def test_order_pages_give_their_asserted_values(tmp_path):
    for name, page, expected in pages_of("order_detail"):
        order = SITE.readers["order"](page)
        assert expected["asserted"].items() <= values_of(order).items(), name
        assert (page.obstacle(), order.unknown) == (None, []), name
    kept = KeptPages(tmp_path).keep("order", "/", page, "", [])
    assert values_of(SITE.readers["order"](load_page(SITE, kept)[0])) == values_of(order)


def test_lists_give_their_asserted_values():
    # For these the source's own parser gives up, and the card shows a total.
    totals = {"113-9085096-9353021": 1578, "111-2072777-8279433": 8027}
    for name, page, expected in pages_of("order_list"):
        found, ours = SITE.readers["list"](page), expected["read_by_us"]
        assert [order.id for order in found.orders] == ours["order_ids"], name
        assert (found.stated, found.has_next) == (ours["stated_count"], ours["has_next"]), name
        assert len(found.orders) == expected["asserted"]["order_count"]
        for asserted in expected["asserted"].get("orders", ()):
            index = ours["order_ids"].index(asserted["order_id"])
            if asserted["order_id"] in totals:
                asserted["grand_total_cents"] = totals[asserted["order_id"]]
            values = values_of(found.orders[index]) | {"index": index}
            assert asserted.items() <= values.items(), name


def test_charges_give_their_asserted_values():
    for name, page, expected in pages_of("charges"):
        found, asserted = SITE.readers["charges"](page), expected["asserted"]
        assert found.unreadable == []
        assert asserted.get("row_count") in (None, len(found.charges)), name
        assert asserted.get("has_next") in (None, found.has_next), name
        rows = [
            {"order_id": c.order_ids[0], "amount_cents": c.amount, "date": c.day}
            for c in found.charges
        ]
        for row in asserted.get("rows", ()):
            assert any(row.items() <= ours.items() for ours in rows), name


def test_upstreams_pages_give_their_asserted_values():
    folder = shared("public/pdpp-pages")
    for name, expected in json.loads((folder / "expected.json").read_text())["pages"].items():
        page = load_page(SITE, folder / name)[0]
        if name.startswith("amazon/order-detail"):
            order = SITE.readers["order"](page)
            assert expected["asserted"].items() <= values_of(order).items(), name
        elif name.startswith("amazon/"):
            assert SITE.readers["list"](page).orders == []
    apples, peaches = SITE.readers["order"](
        load_page(SITE, folder / "amazon/order-detail-fopo-minimal.html")[0]
    ).items
    assert (apples.quantity, apples.weight, apples.total) == (None, "1.5 lb", 450)
    assert (peaches.name, peaches.quantity, peaches.unit_price) == (
        "Fictional Bulk Peaches",
        2,
        300,
    )


@pytest.mark.parametrize(
    ("kind", "body", "selector"),
    [
        ("list", "<h1>Your Orders</h1>", "card"),
        ("list", '<b class="num-orders">3 orders</b><div class="new-card">Order</div>', "card"),
        (
            "list",
            '<div class="order-card"><p class="csd-encrypted-sensitive">x</p></div>',
            "order_id",
        ),
        (
            "list",
            '<div class="order-card"><a href="/?sid=131-1234567-1234567">x</a></div>',
            "order_id",
        ),
        ("order", '<div id="orderDetails">A new look</div>', "item"),
        ("order", ONE_OF_TWO_ITEMS, "item"),
        ("charges", "<h1>Transactions</h1>", "charge"),
    ],
)
def test_an_unexpected_page_is_never_an_empty_result(kind, body, selector):
    with pytest.raises(Missing) as raised:
        SITE.readers[kind](Page(SITE, "", body))
    assert raised.value.selector == selector


def test_cards_in_a_frame_are_all_read_and_recommendations_are_not():
    cards = Amazon().order_list({"timeFilter": "year-2025", "startIndex": "0"})
    body = f'<div class="js-order-card">{cards}</div><p class="js-order-card wide">Buy again</p>'
    assert len(SITE.readers["list"](Page(SITE, "", body)).orders) == 2
    without_id = '<div class="js-order-card"><div class="order-header">Order placed</div></div>'
    with pytest.raises(Missing, match="order_id"):
        SITE.readers["list"](Page(SITE, "", cards + without_id))


def test_a_charge_may_have_a_bare_order_id_and_its_page_a_plain_button():
    body = """<p class="apx-transaction-date-container">May 1, 2025</p>
    <div class="apx-transactions-line-item-component-container">
    <p>Visa</p><p>-$1.00</p><a>111-0000101-0000001</a></div>
    <button name="ppw-widgetEvent:DefaultNextPageNavigationEvent">Next</button>"""
    [charge], _, has_next = SITE.readers["charges"](Page(SITE, "", body))
    assert (charge.order_ids, charge.descriptor, has_next) == (["111-0000101-0000001"], None, True)


def test_a_refund_that_two_sources_tell_of_counts_once():
    rng = random.Random(7)
    for _ in range(200):
        refunds = [
            (f"2025-{m:02}-10", rng.choice([500, 1250])) for m in range(1, rng.randint(2, 9))
        ]
        exported = refunds[: rng.randint(0, len(refunds))]
        shown = [(day.replace("-10", "-09"), amount) for day, amount in refunds]
        if exported and rng.random() < 0.5:  # The first went partly to a gift card.
            shown[:1] = [(shown[0][0], shown[0][1] - 99), (shown[0][0], 99)]
        new = beyond(exported, shown)
        assert sum(amount for _, amount in [*exported, *new]) == sum(a for _, a in refunds)
