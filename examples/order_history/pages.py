"""The shop's selectors, and a reader for each kind of page. A reader needs no browser."""

from decimal import Decimal
from typing import NamedTuple

from login import sign_in_with_password

from pdpp_pipeline.connectors.kit import Json
from pdpp_pipeline.connectors.kit.browser import Page, Site, text_of

SELECTORS = {
    "signed_in": ["#owner"],
    "sign_in": ["input[name=password]"],
    "login_refused": ["[role=alert]"],
    "code": ["input[name=code]"],
    "challenge": ["#challenge"],
    "username": ["input[name=username]"],
    "password": ["input[name=password]"],
    "continue": ['role=button[name="Continue"]'],
    "year": ["a.year"],
    "count": ["#count"],
    "spent": ["#spent"],
    "order": [".order"],
    "number": [".number"],
    "time": ["time[datetime]"],
    "title": [".title"],
    "status": [".status"],
    "total": [".total"],
    "next": ["a[rel=next]"],
}


class Account(NamedTuple):
    owner: str
    years: list[int]


class OrderList(NamedTuple):
    stated: int  # The count of the whole year, as `spent` is its sum.
    spent: int
    orders: list[Json]
    next: str | None


def read_account(page: Page) -> Account:
    page.require("year")
    years = [int(text_of(link)) for link in page.select("year")]
    return Account(text_of(page.require("signed_in")), years)


def read_orders(page: Page) -> OrderList:
    count, spent = int(text_of(page.require("count"))), _cents(text_of(page.require("spent")))
    if count:  # Only the shop's own word makes a list empty.
        page.require("order")
    orders = [
        {
            "id": text_of(page.require("number", order)),
            "placed_at": page.require("time", order)["datetime"],
            "title": text_of(page.require("title", order)),
            "status": text_of(page.require("status", order)),
            "total_cents": _cents(text_of(page.require("total", order))),
        }
        for order in page.select("order")
    ]
    following = page.first("next")
    return OrderList(count, spent, orders, str(following["href"]) if following else None)


def _cents(text: str) -> int:
    return int(Decimal(text.replace("$", "").replace(",", "")) * 100)


SHOP = Site(
    base_url="http://127.0.0.1:8642",
    home="/",
    selectors=SELECTORS,
    readers={"account": read_account, "orders": read_orders},
    identify=lambda browser: [browser.wait("account").owner],
    sign_in=sign_in_with_password,
    pace_seconds=0.2,
    public_parameters=["year", "page"],
)
