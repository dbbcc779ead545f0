"""Every selector for amazon.com. Within one alternative, commas gather several layouts at once."""


def _part(name: str) -> str:
    return f"[data-component={name}]"


_DATE_AND_ID = f".order-date-invoice-item, {_part('briefOrderInfo')}"
SELECTORS = {
    # Checked on every page.
    "signed_in": [
        ".js-yo-container, .num-orders, #time-filter, .order-card, #orderDetails, #ordersContainer",
        "#nav-item-signout, .apx-transaction-date-container",
        r"text=\bHello, (?!sign in)",
        r"text=\bYour Orders\b|didn.t place an order",
    ],
    "code": ["#auth-mfa-form, #auth-select-device-form, #verification-code-form", "url=/ap/mfa"],
    "challenge": [
        "form.cvf-widget-form-captcha, form[action$=validateCaptcha], #captchacharacters",
        "#challenge-container, #captcha-container",
        "html:not(:has(a[href])) script[src*='awswaf.com']",  # An ordinary page may load it too.
        "url=/ap/challenge|/ap/cvf/",
        "text=you.re not a robot",
    ],
    "login_refused": ["#auth-error-message-box, #intent-confirmation-form"],
    "sign_in": ["form[name=signIn]", "url=/ap/signin|/ax/claim"],
    "outage": ["img[alt^='Sorry! Something went wrong']", "text=Sorry! Something went wrong"],
    # A list of orders.
    "period": ["select#time-filter option", "select[name=timeFilter] option"],
    "count": [".num-orders"],
    "no_orders": [r"text=didn.t place an order|have not placed any orders|\b0 orders placed"],
    "card": [
        ".order-card, .js-order-card, div.order, .yo-enhanced-card,"
        " [data-csa-c-slot-id^='amzn1.yourorders.order-card']"
    ],
    "certain_card": [".order-card, div.order, .yo-enhanced-card, [data-csa-c-slot-id*=order-card]"],
    "placeholder": [".csd-encrypted-sensitive, [class*=Skeleton], [id*=Skeleton]"],
    "card_header": [".order-header", ".order-info"],
    "order_id": [f"{_part('orderId')}, .yohtmlc-order-id, {_DATE_AND_ID}"],
    "order_date": [f"{_part('orderDate')}, {_DATE_AND_ID}"],
    "order_link": [".yohtmlc-order-level-connections a[href], a.yohtmlc-order-details-link[href]"],
    "next": ["ul.a-pagination li.a-last a[href]"],
    # In a card, and on an order's page.
    "aside": [".a-carousel-card, .a-carousel-container, aside, .a-popover-preload, noscript"],
    "shipment": [f".shipment, .delivery-box, {_part('shipmentsLeftGrid')}"],
    "status": [
        ".yohtmlc-shipment-status-primaryText, .delivery-box__primary-text, .od-status-message,"
        " .js-shipment-info-container, #ufpo-order-status-primary"
    ],
    "status_block": [".js-shipment-info-container"],  # Only its first line is the status.
    "item": [f"{_part('itemTitle')}, .yohtmlc-product-title, .yohtmlc-item"],
    "item_block": [".yohtmlc-item"],  # Only its first line is the name.
    "product_link": ["a[href*='/dp/'], a[href*='/gp/product/']"],
    "quantity": [".od-item-view-qty, .item-view-qty, .product-image__qty"],
    "unit_price": [_part("unitPrice"), ".yohtmlc-item .a-color-price", ".gift-card-instance"],
    "gift_card_line": [".gift-card-instance"],
    "image": [f"{_part('itemImage')} img[src]", "a img[src]", "img[src]"],
    "gift_message": [_part("giftMessage")],
    # An order's page.
    "order": ["#orderDetails", "#ordersContainer"],
    "part": ["[data-component]"],
    "summary": [
        f"{_part('chargeSummary')}, {_part('orderSubtotals')}, #od-subtotals,"
        " #f3_food_WfmInStoreOrderSummary, .ufpo-charge-breakdown"
    ],
    "summary_aside": [".a-popover-preload, [id^=wfm-payment-info]"],
    "cancelled": [f"{_part('cancelled')}, h4.a-alert-heading"],
    "address_line": [".displayAddressDiv li", f"{_part('shippingAddress')} li"],
    "payment": [
        ".pmts-payments-instrument-detail-box-paystationpaymentmethod",
        "[id^=wfm-payment-info]",
        _part("viewPaymentPlanSummaryWidget"),
    ],
    "transactions": [".a-expander-content"],
    "purchase_order": [_part("poNumber")],
    "grocery_row": ["#f3_food_ItemList > .a-row, [id$='-item-grid-row']"],
    "grocery_cell": ["[role=gridcell]"],
    "grocery_total": ["[id$='-item-total-price']"],
    "grocery_status": [".ufpo-item-status"],
    # The charges.
    "charge": [".apx-transactions-line-item-component-container"],
    "charge_day": [".apx-transaction-date-container"],
    "charge_section": [".apx-transactions-sleeve-header-container"],
    "no_charges": ["text=don.t have any transactions"],
    "next_charges": [
        "[name^='ppw-widgetEvent:DefaultNextPageNavigationEvent']:not([disabled], [type=hidden])"
    ],
}

# The parts of an order's page, by `data-component`. Words in any other are unrecognised.
PARTS_READ = {
    *("orderId", "orderDate", "orderDateInvoice", "briefOrderInfo", "cancelled", "poNumber"),
    *("chargeSummary", "orderSubtotals", "paymentMethod", "viewPaymentPlanSummaryWidget"),
    *("shippingAddress", "rawShippingAddress", "shipments", "orderCard", "shipmentStatus"),
    *("itemTitle", "itemImage", "unitPrice", "orderedMerchant", "itemCondition", "giftMessage"),
}
PARTS_LEFT_OUT = {
    # Headings, links and buttons.
    *("breadcrumb", "orderDetailsTitle", "orderDateLabel", "orderIdLabel", "orderInvoice"),
    *("itemConnections", "shipmentConnections", "briefOrderInfoInvoice"),
    # Terms, notices and advertising.
    *("itemReturnEligibility", "deliveryFrequency", "supplierOfRecord", "personalization"),
    *("banner", "returnsBanner", "archivedMessage", "financialOfferBonus"),
    # Whoever has this link can spend the card.
    "giftCardShareableLink",
}
