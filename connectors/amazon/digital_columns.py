"""The columns of Amazon's digital files that are left out, by reason. Both layouts are here."""

_COLUMNS = {
    "a part of the total, or a price that was not charged": """
        Component Type, Monetary Component Type Code, Price Tax, Price Tax Currency Code,
        Our Price Tax, Our Price Tax Currency Code, List Price Amount, List Price Currency Code,
        List Price Tax Amount, List Price Tax Currency Code, FX Transaction Amount,
        FX Currency Code, Base Currency, Third Party Display Price,
        Third Party Display Currency Code, Installment Our Price, Installment Our Price Plus Tax,
        Installment Our Price Currency Code, Installment Our Price Plus Tax Currency Code,
        Installment Price Currency Code, Installment Price Plus Tax Currency Code, Recharge Amount,
        Recharge Amount Currency Code, Affected Item Quantity, Original Quantity,
        Offer Type Code""",
    "an address or a contact": """
        Billing Address, Shipping Address, Customer Declared Address, Country Code,
        Declared Country Code, Ordering Location Country, Ship From, Ship To,
        Fulfillment Mobile Number, Ordering Customer Nickname, Gift Customer Nickname, Gift Email,
        Recipient Email""",
    "a code that may be worth money, or that identifies a session": """
        Claim Code, Session ID, Unique Browser ID,
        Multifactor Authentication Status (depreciated)""",
    "Amazon's bookkeeping": """
        Delivery Packet ID, Delivery Date, Delivery Status, Fulfilled Date, Fullfilment Status,
        Is Fulfilled, Item Fulfilled, Gift Item, Gift Claim Date, Gift Redemption,
        Digital Order Item Attributes, Offering SKU, Publisher, Shopping Marketplace ID,
        Subscription Order Info List, Subscription Order Type, Alternative Order Providing Payment,
        Paid by Other Customer, Does Order Depend on Another Order, Item Merged from Another Order,
        Related Physical Order ID, Previously Paid Order ID, Previously Paid Digital Order Item ID,
        Is Order Eligible for Prime Benefit, Is Order Free Replacement, Is Order a Preorder""",
}
DIGITAL_LEFT_OUT = {reason: names.split(",") for reason, names in _COLUMNS.items()}
