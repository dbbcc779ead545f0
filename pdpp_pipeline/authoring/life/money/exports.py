"""Writes the finances as the banks' and the shop's own downloads."""

import csv
import io
import zipfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path

from pdpp_pipeline.authoring.life.money.model import (
    ACCOUNTS,
    CARD,
    CHECKING,
    Account,
    Finances,
    Order,
    Payment,
)

OPENING_BALANCE = 420000
_CARD_CATEGORIES = {
    **dict.fromkeys(("Coffee", "Eating out"), "Food & Drink"),
    "Groceries": "Groceries",
    "Car": "Gas",
    "Health": "Health & Wellness",
    "Home": "Home",
}


def write_banks(finances: Finances, folder: Path, left_out: tuple[date, date] | None) -> None:
    """`left_out` is the first and last day for which the card has no download."""
    for account in ACCOUNTS:
        rows = sorted(
            (p for p in finances.payments if p.account is account), key=lambda p: p.posted
        )
        if account is CARD:
            spans = [(finances.start, finances.end)]
            if left_out:
                day = timedelta(1)
                spans = [(finances.start, left_out[0] - day), (left_out[1] + day, finances.end)]
            for first, last in spans:
                within = [p for p in rows if first <= p.posted <= last]
                _write(_chase_path(folder, account, first, last), _card_rows(within))
        elif account is CHECKING:
            _write(_chase_path(folder, account, finances.start, finances.end), _checking_rows(rows))
        elif account.bank:
            path = folder / "usaa" / f"{account.type}-{account.digits}" / "bk_download.csv"
            _write(path, _usaa_rows(rows))


def write_orders(orders: Sequence[Order], owner: str, folder: Path) -> None:
    tables = {
        "Your Amazon Orders/Order History.csv": _order_rows(orders, owner),
        "Your Amazon Orders/Digital Content Orders.csv": _digital_rows(orders),
        "Your Returns & Refunds/Refund Details.csv": _refund_rows(orders),
    }
    (folder / "amazon").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "amazon" / "Your Orders.zip", "w") as archive:
        for name, rows in tables.items():
            archive.writestr(zipfile.ZipInfo(name), _csv(rows), zipfile.ZIP_DEFLATED)


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _write(path: Path, rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_csv(rows))


def _dollars(cents: int) -> str:
    return f"{cents / 100:.2f}"


def _instant(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _chase_path(folder: Path, account: Account, first: date, last: date) -> Path:
    name = f"Chase{account.digits}_Activity{first:%Y%m%d}_{last:%Y%m%d}_{last:%Y%m%d}.CSV"
    return folder / "chase" / name


def _card_rows(payments: Sequence[Payment]) -> Iterable[Sequence[object]]:
    yield "Transaction Date", "Post Date", "Description", "Category", "Type", "Amount", "Memo"
    for p in reversed(payments):
        category = _CARD_CATEGORIES.get(p.category, "Shopping") if p.category else ""
        days = f"{p.day:%m/%d/%Y}", f"{p.posted:%m/%d/%Y}"
        yield *days, p.text, category, p.bank_type, _dollars(p.amount), ""


def _checking_rows(payments: Sequence[Payment]) -> Iterable[Sequence[object]]:
    yield "Details", "Posting Date", "Description", "Amount", "Type", "Balance", "Check or Slip #"
    balance = OPENING_BALANCE + sum(p.amount for p in payments)
    for p in reversed(payments):
        side = "DEBIT" if p.amount < 0 else "CREDIT"
        start = side, f"{p.posted:%m/%d/%Y}", p.text, _dollars(p.amount)
        yield *start, p.bank_type or f"MISC_{side}", _dollars(balance), "", ""
        balance -= p.amount


def _usaa_rows(payments: Sequence[Payment]) -> Iterable[Sequence[object]]:
    yield "Date", "Description", "Original Description", "Category", "Amount", "Status"
    for p in reversed(payments):
        tidied = p.text.split("  ")[0].title()
        yield p.posted, tidied, p.text, "Category Pending", _dollars(p.amount), "Posted"


def _order_rows(orders: Sequence[Order], owner: str) -> Iterable[Sequence[object]]:
    yield (
        *("ASIN", "Carrier Name & Tracking Number", "Currency", "Order Date", "Order ID"),
        *("Order Status", "Original Quantity", "Payment Method Type", "Product Name", "Ship Date"),
        *("Shipment Item Subtotal", "Shipment Status", "Shipping Address", "Total Amount"),
        *("Unit Price", "Website"),
    )
    for order in orders:
        for item in () if order.is_digital else order.items:
            subtotal = sum(other.price for other in order.items if other.parcel == item.parcel)
            yield (
                f"B0{item.price:08}",
                f"AMZN_US(TBA{order.id[-7:]}{item.parcel:05})",
                *("USD", _instant(order.placed), order.id, "Closed", 1, order.method, item.name),
                *(_instant(item.shipped), _dollars(subtotal), "Shipped"),
                f"{owner} 100 EXAMPLE WAY MADISON, WI 53700 United States",
                *(_dollars(item.price), _dollars(item.price), "Amazon.com"),
            )


def _digital_rows(orders: Sequence[Order]) -> Iterable[Sequence[object]]:
    yield (
        *("ASIN", "Base Currency Code", "Component Type", "Digital Order Item ID", "Order Date"),
        *("Order ID", "Order Status", "Product Name", "Quantity Ordered", "Transaction Amount"),
    )
    for order in orders:
        for item in order.items if order.is_digital else ():
            yield (
                *(f"B0D{order.id[-7:]}", "USD", "Price Amount", f"ITEM{order.id[-7:]}"),
                *(_instant(order.placed), order.id, "SUCCESS", item.name, 1, _dollars(item.price)),
            )


def _refund_rows(orders: Sequence[Order]) -> Iterable[Sequence[object]]:
    yield (
        "Currency",
        "Order ID",
        "Payment Status",
        "Refund Amount",
        "Refund Date",
        "Reversal Reason",
    )
    for order in orders:
        for moment, amount in order.refunds:
            yield (
                "USD",
                order.id,
                "Completed",
                _dollars(amount),
                _instant(moment),
                "Customer return",
            )
