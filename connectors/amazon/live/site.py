"""amazon.com, and its addresses."""

from datetime import datetime

from ...kit.browser import Site
from .charges_page import read_charges
from .list_page import read_list
from .order_page import read_order
from .selectors import SELECTORS

CHARGES = "/cpe/yourpayments/transactions"
FIRST_YEAR, THIS_YEAR = 1995, datetime.now().astimezone().year


def list_address(period: str, start: int = 0, *, digital: bool = False) -> str:
    address = f"/your-orders/orders?timeFilter={period}&startIndex={start}"
    return f"{address}&orderFilter=digital" if digital else address


def order_address(order_id: str) -> str:
    return f"/gp/your-account/order-details?orderID={order_id}"


SITE = Site(
    base_url="https://www.amazon.com",
    home=list_address(f"year-{THIS_YEAR}"),
    selectors=SELECTORS,
    # A saved page of no stated kind is tried in this order.
    readers={"charges": read_charges, "order": read_order, "list": read_list},
    read_only_posts=[f"^{CHARGES}"],
    public_parameters=["timeFilter", "startIndex", "orderFilter", "orderID", "search"],
)
