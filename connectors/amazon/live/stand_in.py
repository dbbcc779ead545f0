"""amazon.com on loopback, with invented orders, for tests and `pdpp verify`."""

from dataclasses import dataclass
from datetime import date
from html import escape

from ...kit.books.invented import dollars
from ...kit.browser.stand_in import Reply, Request, StandIn
from .site import CHARGES

_PER_LIST, _PER_PAGE_OF_CHARGES = 10, 20
_NEXT = 'ppw-widgetEvent:DefaultNextPageNavigationEvent:{"nextPageKey":"next"}'


@dataclass
class Purchase:
    id: str
    day: date
    price: int
    name: str = "Garden twine, 2 × 50 m"
    asin: str = "B000TWINE1"
    status: str = "Delivered"
    refunded: date | None = None

    @property
    def total(self) -> int:
        return self.price + self.price // 10


def invented_purchases() -> list[Purchase]:
    return [
        Purchase("111-0000101-0000001", date(2025, 3, 4), 1850),
        Purchase("D01-0000102-0000002", date(2025, 6, 7), 990, "A field guide", "B000GUIDE1"),
        Purchase(
            *("111-0000103-0000003", date(2025, 9, 1), 4200, "Kettle", "B000KETTLE"),
            *("Return complete", date(2025, 9, 20)),
        ),
    ]


class Amazon(StandIn):
    sign_in_path = "/ap/signin"

    def __init__(self, purchases: list[Purchase] | None = None) -> None:
        super().__init__()
        self.purchases = invented_purchases() if purchases is None else purchases
        self.states_counts = True

    def sign_in_page(self, request: Request) -> Reply:
        return Reply(
            '<h1>Sign in</h1><form name="signIn" method="post"><input name="email"></form>'
        )

    def page(self, request: Request) -> Reply:
        by_id = {purchase.id: purchase for purchase in self.purchases}
        if request.path == "/your-orders/orders":
            body = self.order_list(request.query)
        elif request.path == CHARGES:
            body = self.charges(int(request.form.get("ppw-widgetState", 0)))
        elif request.query.get("orderID") in by_id:
            body = _order_page(by_id[request.query["orderID"]])
        else:
            return Reply("<h1>Page not found</h1>", 404)
        return Reply(f'<!doctype html><a href="/">Hello, Ada</a>{body}')

    def order_list(self, query: dict[str, str]) -> str:
        year, start = query["timeFilter"].removeprefix("year-"), int(query["startIndex"])
        listed = [
            purchase
            for purchase in sorted(self.purchases, key=lambda p: p.day, reverse=True)
            if str(purchase.day.year) == year
            and purchase.id.startswith("D") == ("orderFilter" in query)
        ]
        years = sorted({purchase.day.year for purchase in self.purchases}, reverse=True)
        options = "".join(f'<option value="year-{year}">{year}</option>' for year in years)
        count = f'<span class="num-orders">{len(listed)} orders</span>' * self.states_counts
        cards = "".join(map(_card, listed[start : start + _PER_LIST]))
        link = f'<li class="a-last"><a href="?startIndex={start + _PER_LIST}">Next</a></li>'
        return (
            f'{count}<select id="time-filter">{options}</select>'
            + (cards or f"<p>Looks like you didn't place an order in {year}.</p>")
            + f'<ul class="a-pagination">{link * (start + _PER_LIST < len(listed))}</ul>'
        )

    def charges(self, start: int) -> str:
        moves = [(purchase.day, purchase.id, -purchase.total) for purchase in self.purchases]
        moves += [(p.refunded, p.id, p.total) for p in self.purchases if p.refunded]
        rows = "".join(
            f'<div class="apx-transaction-date-container">{_day(day)}</div>'
            '<div class="apx-transactions-line-item-component-container">'
            f"<div>Visa ****1234</div><div>{'+' if cents > 0 else '-'}{dollars(abs(cents))}</div>"
            f"<div>Order #{order_id}</div><div>AMZN Mktp US</div></div>"
            for day, order_id, cents in sorted(moves, reverse=True)[start:][:_PER_PAGE_OF_CHARGES]
        )
        following = start + _PER_PAGE_OF_CHARGES
        button = f"name='{_NEXT}'" if following < len(moves) else "disabled"
        return (
            f'<form method="post" action="{CHARGES}">'
            + (rows or "You don't have any transactions yet.")
            + f'<input type="hidden" name="ppw-widgetState" value="{following}">'
            + f'<input type="submit" {button}></form>'
        )


def _card(purchase: Purchase) -> str:
    return f"""<div class="order-card js-order-card"><div class="order-header">
    <span>Order placed</span> <span>{_day(purchase.day)}</span>
    <span>Total</span> <span>{dollars(purchase.total)}</span>
    <div class="yohtmlc-order-id">Order # <span dir="ltr">{purchase.id}</span></div></div>
    <div class="delivery-box"><span class="delivery-box__primary-text">{purchase.status}</span>
    <a href="/dp/{purchase.asin}"><div class="yohtmlc-product-title">{escape(purchase.name)}</div>
    </a></div></div>"""


def _order_page(purchase: Purchase) -> str:
    return f"""<div id="orderDetails"><div data-component="orderDate">{_day(purchase.day)}</div>
    <div data-component="orderId">{purchase.id}</div>
    <div data-component="shippingAddress"><ul><li>Ada Example</li><li>1 Sample Road</li></ul></div>
    <div data-component="viewPaymentPlanSummaryWidget">Payment method Visa ending in 1234</div>
    <div data-component="chargeSummary"><p>Item(s) Subtotal: {dollars(purchase.price)}</p>
    <p>Estimated tax to be collected: {dollars(purchase.total - purchase.price)}</p>
    <p>Grand Total: {dollars(purchase.total)}</p></div>
    <div data-component="shipmentsLeftGrid"><h4 class="od-status-message">{purchase.status}</h4>
    <div data-component="itemTitle"><a href="/dp/{purchase.asin}">{escape(purchase.name)}</a></div>
    <div data-component="unitPrice">{dollars(purchase.price)}</div></div></div>"""


def _day(day: date) -> str:
    return f"{day:%B} {day.day}, {day.year}"


if __name__ == "__main__":
    Amazon().main()
