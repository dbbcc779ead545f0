"""Which file is which, and which files are one export."""

import re

from ..kit import InputFile
from ..kit.tables import Form
from .digital_columns import DIGITAL_LEFT_OUT

RETAIL = Form(
    "an order history",
    ("Order ID", "Order Date", "Currency", "Total Owed", "Quantity", "Product Name"),
    (
        *("Website", "Purchase Order Number", "Unit Price", "Unit Price Tax", "Shipping Charge"),
        *("Total Discounts", "Shipment Item Subtotal", "ASIN", "Product Condition", "Department"),
        *("Payment Instrument Type", "Order Status", "Shipment Status", "Ship Date"),
        *("Shipping Option", "Shipping Address", "Carrier Name & Tracking Number"),
        *("Gift Message", "Gift Sender Name", "Gift Recipient Contact Details"),
        "Item Serial Number",
    ),
    {
        "Total Amount": "Total Owed",
        "Original Quantity": "Quantity",
        "Payment Method Type": "Payment Instrument Type",
        "Gift Recipient Contact": "Gift Recipient Contact Details",
    },
    left_out={
        "private, and says nothing of the purchase": ("Billing Address",),
        "repeats the sum of a shipment's rows": ("Shipment Item Subtotal Tax",),
    },
)
_DIGITAL_DETAILS = (
    *("ASIN", "Order Status", "Quantity Ordered", "Price", "Price Currency Code", "Marketplace"),
    *("Base Currency Code", "Seller Of Record", "Payment Information", "Gift Message"),
)
DIGITAL = Form(
    "a list of digital orders",
    ("Order ID", "Digital Order Item ID", "Order Date", "Product Name", "Transaction Amount"),
    _DIGITAL_DETAILS,
    left_out=DIGITAL_LEFT_OUT,
)
# The older layout spreads the same over three files.
DIGITAL_ITEMS = Form(
    "a list of digital items",
    ("Order ID", "Delivery Packet Id", "Product Name"),
    ("Digital Order Item ID", "Order Date", *_DIGITAL_DETAILS),
    {"Title": "Product Name", "OurPrice": "Price", "OurPriceCurrencyCode": "Price Currency Code"},
    left_out=DIGITAL_LEFT_OUT,
)
DIGITAL_MONEY = Form(
    "a list of digital payments",
    ("Delivery Packet Id", "Transaction Amount"),
    ("Digital Order Item ID", "Base Currency Code"),
    left_out=DIGITAL_LEFT_OUT,
)
DIGITAL_PACKETS = Form(
    "a list of digital deliveries",
    ("Order ID", "Delivery Packet Id", "Order Date"),
    ("Order Status", "Marketplace", "Payment Information"),
    left_out=DIGITAL_LEFT_OUT,
)
REFUNDS = Form(
    "a list of refunds",
    ("Order ID", "Refund Amount", "Refund Date", "Currency"),
    ("Payment Status", "Reversal Status", "Reversal Reason", "Creation Date"),
    {
        "AmountRefunded": "Refund Amount",
        "RefundCompletionDate": "Refund Date",
        "Status": "Payment Status",
    },
    left_out={
        "repeats the order or the amount": ("Website", "Quantity", "Direct Debit Refund Amount"),
        "Amazon's bookkeeping": (
            *("Disbursement Type", "Reversal Amount State", "Reversal ID", "Contract ID"),
        ),
    },
)
RETURNS = Form(
    "a list of returns",
    ("Order ID", "ASIN", "Return Reason"),
    aliases={"Return Reason Code": "Return Reason"},
    left_out={
        "repeats the order": ("Product Name", "Quantity"),
        "the parcel's way back": ("Return Shipping Method",),
    },
)
# It has the columns of digital orders too, and must not be read as more of them.
DIGITAL_RETURNS = Form(
    "a list of digital returns",
    ("Digital Id", "Return Detail"),
    aliases={
        **dict.fromkeys(("Digital Order Item ID", "Delivery Packet Id"), "Digital Id"),
        **dict.fromkeys(("Return Date", "Return Status", "Reason Code"), "Return Detail"),
        "Amount Refunded": "Return Detail",
    },
)
FORMS = (
    *(RETAIL, DIGITAL_RETURNS, DIGITAL, DIGITAL_MONEY, DIGITAL_ITEMS, DIGITAL_PACKETS),
    *(REFUNDS, RETURNS),
)
OTHER_FORMATS = (
    Form("an Amazon Business report", ("Order ID", "Order Net Total")),
    Form("an Amazon Business report", ("Order ID", "Account Group")),
    Form("an old Order History Report", ("Order ID", "ASIN/ISBN")),
    Form("an old Order History Report", ("Order ID", "Total Charged")),
    Form("a browser extension's list of orders", ("Order ID", "Date", "Total")),
    Form("a browser extension's list of orders", ("Order ID", "Order URL")),
)
RETAIL_SIGN = Form(RETAIL.name, ("Shipment Item Subtotal",))

_MEDIA = re.compile(r"\.(jpe?g|png|pdf|eml)$", re.IGNORECASE)
_ADDITIONAL = "/Additional Data/"
_NEEDED = (
    r"Retail\.OrderHistory|Retail\.OrdersReturned\.Payments|Order History|Refund Details"
    r"|Digital (Content Orders|Items|Orders)"
)
_NEEDED_FILE = re.compile(rf"({_NEEDED}).*\.(csv|json)", re.IGNORECASE)
_OF_AN_EXPORT = re.compile(
    rf"{_NEEDED}|Retail\.|Digital[-.]|Your Amazon Orders|Your Returns|Returns? (Status|Requests)",
    re.IGNORECASE,
)
_LEFT_OUT_FILES = {
    "cart": r"Retail\.CartItems|Cart History",
    "loan": r"Digital\.Borrows|Digital Borrowed Items",
    "return_logistics": (
        r"Retail\.(OrdersReturned|CustomerReturns)[.0-9]*\.[a-z]+$"
        r"|Returns Status|Replacement Orders"
    ),
    "delivery_photo": r"(YourOrders\.)?PhotoOnDelivery|Delivery Photos",
    "invoice": r"Retail\.TransactionalInvoicing",
    "description_of_files": r"FileDescriptions",
}
_PART_NUMBER = re.compile(r"((?:Retail\.|Digital[-.])[A-Za-z.]*[A-Za-z])(?:\.[0-9]+)+")
_DIGITAL_FILE = re.compile(r"Digital (Items|Orders Monetary|Orders)(?=[^/]*$)", re.IGNORECASE)


def never_opened(name: str) -> bool:
    return bool(_MEDIA.search(name))


def is_additional(name: str) -> bool:
    return _ADDITIONAL in name


def why_left_out(name: str) -> str | None:
    """The reason why a file is not read, if its name gives one."""
    base_name = name.rpartition("/")[2]
    named = (why for why, names in _LEFT_OUT_FILES.items() if re.match(names, base_name, re.I))
    return "additional_data" if is_additional(name) else next(named, None)


def is_in_an_export(name: str) -> bool:
    return root_of(name) != name or "/Your Orders" in f"/{name.rpartition('/')[0]}"


def must_be_read(base_name: str) -> bool:
    """By its name it holds orders or refunds, so passing over it would lose them in silence."""
    return bool(_NEEDED_FILE.fullmatch(base_name))


def root_of(name: str) -> str:
    """The folder or zip of the export that holds a file. Any other file is its own root."""
    parts = name.partition(_ADDITIONAL)[0].split("/")
    if len(parts) > 1 and not is_additional(name) and _OF_AN_EXPORT.match(parts[-2]):
        parts.pop()
    while len(parts) > 1 and _OF_AN_EXPORT.match(parts[-1]):
        parts.pop()
    return "/".join(parts)


def source_of(file: InputFile) -> str:
    return root_of(file.name)


def batch_of(name: str) -> str:
    """Files whose rows add up share this name: numbered parts do, and `x (1).csv` does not."""
    return _DIGITAL_FILE.sub("Digital", _PART_NUMBER.sub(r"\1", name))
