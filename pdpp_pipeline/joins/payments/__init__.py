"""Payments: each movement of money once, however many banks, budgets and shops tell of it."""

import pyarrow as pa

from pdpp_pipeline.joins.model import Built, Inputs, Join
from pdpp_pipeline.joins.payments.meanings import MEANINGS

_TYPES = {
    **dict.fromkeys(("date", "first_date", "last_date"), pa.date32()),
    **dict.fromkeys(("in_bank", "in_budget"), pa.bool_()),
    "amount": pa.int64(),
}
_COLUMNS = {
    "payments": """id date account amount currency merchant category kind transfer_id in_bank
        in_budget description connection stream key""",
    "payment_links": "payment_id connection stream key certainty reason source",
    "payment_parts": "payment_id category amount",
    "payment_accounts": "account connection id name currency source first_date last_date",
    "payment_reviews": "id issue date account amount currency merchant reason",
}
_TABLES = {
    table: pa.schema((name, _TYPES.get(name, pa.string())) for name in columns.split())
    for table, columns in _COLUMNS.items()
}


def _build(inputs: Inputs) -> Built:
    from pdpp_pipeline.joins.payments.building import build_tables

    return build_tables(inputs, _TABLES)


JOIN = Join(
    name="payments",
    version=3,
    meanings=MEANINGS,
    tables=_TABLES,
    descriptions={
        "payments": (
            "Each movement of money on one account, in the currency's smallest unit, out negative. "
            "Spending is minus the sum of the kinds purchase, refund and fee, in one currency."
        ),
        "payment_links": "The rows of banks, budgets and shops' orders that tell of each payment.",
        "payment_parts": "Each payment's amount by category: one row, or a split's several.",
        "payment_accounts": "Which account of `payments` each bank's or budget's account is.",
        "payment_reviews": "Payments and orders that are unmatched, tied or only likely matched.",
    },
    checks={
        "rows_in_one_payment": ("payment_links", "Each bank or budget row is in one payment."),
        "accounts_add_up": ("payments", "Each account's payments add up to its source's rows."),
        "bank_and_budget_agree": ("payments", "Bank and budget have the same rows on shared days."),
    },
    build=_build,
)
