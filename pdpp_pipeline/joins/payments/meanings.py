"""What a manifest can declare about a stream of money. docs/joins.md describes each role."""

from pdpp_pipeline.joins.meanings import Meaning, RoleType

_TRANSACTION: dict[str, RoleType] = dict.fromkeys(
    ("currency", "unit", "sign", "account", "description", "memo", "category"), "text"
)

ORDER = Meaning(
    "order",
    required={"id": "text", "date": "date", "descriptors": "text"},
    optional={
        **dict.fromkeys(("currency", "unit", "payment_method", "digital_descriptors"), "text"),
        "amount": "number",
        "digital": "boolean",
    },
)
MEANINGS = (
    Meaning(
        "bank_transaction",
        required={"date": "date", "amount": "number"},
        optional={
            **_TRANSACTION,
            **dict.fromkeys(("purchase_date", "posted_date"), "date"),
            **dict.fromkeys(("name", "type", "card"), "text"),
        },
    ),
    Meaning(
        "budget_transaction",
        required={"date": "date", "amount": "number"},
        optional={
            **_TRANSACTION,
            **dict.fromkeys(("budget", "payee", "payee_id", "category_id", "import_id"), "text"),
            **dict.fromkeys(("transfer_account", "transfer_key"), "text"),
            "uncleared": "boolean",
            "parts": "json",
        },
    ),
    Meaning(
        "money_account",
        required={"id": "text"},
        optional={
            **dict.fromkeys(("name", "type", "last_four"), "text"),
            **dict.fromkeys(("covered_from", "covered_to"), "date"),
        },
    ),
    Meaning("payee", required={"id": "text", "name": "text"}, optional={}),
    Meaning("category", required={"id": "text", "name": "text"}, optional={}),
    ORDER,
    Meaning(
        "order_line",
        required={"order_id": "text", "amount": "number"},
        optional={
            **dict.fromkeys(("name", "parcel", "unit"), "text"),
            "quantity": "integer",
            "ship_date": "date",
            "shipped_at": "instant",
        },
    ),
    Meaning(
        "order_refund",
        required={"order_id": "text", "date": "date", "amount": "number"},
        optional={"unit": "text"},
    ),
    Meaning(
        "order_charge",
        required={"order_id": "text", "date": "date", "amount": "number"},
        optional={
            **dict.fromkeys(("payment_method", "unit", "sign"), "text"),
            "other_order_ids": "texts",
        },
    ),
)
