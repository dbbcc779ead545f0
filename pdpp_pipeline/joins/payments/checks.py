"""Holds the finished tables to the streams that they were made from."""

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.model import Check
from pdpp_pipeline.joins.payments.scratch import fetch

_PLACED = """
SELECT count(*), count(*) FILTER (links IS NULL), count(*) FILTER (links > 1)
FROM stated_rows
LEFT JOIN (SELECT connection, stream, key, count(*) AS links FROM finished_links
           WHERE source <> 'order' AND payment_id IN (SELECT id FROM payments) GROUP BY ALL)
    USING (connection, stream, key)
"""

# Where the owner has joined two amounts the bank's counts, and the budget's is known to differ.
_SUMS = """
SELECT count(*), count(*) FILTER (stated IS DISTINCT FROM paid) FROM (
    SELECT sum(s.amount) AS stated, sum(if(certainty = 'owner', s.amount, p.amount)) AS paid
    FROM stated_rows AS s LEFT JOIN finished_links USING (connection, stream, key)
    LEFT JOIN payments AS p ON p.id = payment_id
    GROUP BY s.in_bank, s.connection, s.account, s.currency
)
"""
_DIFFERENCES = """
SELECT count(*) FILTER (issue = 'only_in_bank'), count(*) FILTER (issue = 'only_in_budget'),
    (SELECT count(*) FROM account_links)
FROM payment_reviews
"""


def run_checks(db: Database) -> list[Check]:
    ((rows, missing, repeated),) = fetch(db, _PLACED)
    ((accounts, differing),) = fetch(db, _SUMS)
    ((bank_only, budget_only, shared),) = fetch(db, _DIFFERENCES)
    placed = f"Each of the {rows:,} rows of banks and budgets is in one payment."
    if missing or repeated:
        placed = (
            f"Of {rows:,} rows of banks and budgets, {missing:,} are in no payment and "
            f"{repeated:,} in several. A row needs a date, an amount, and a known unit and sign: "
            "see the stream's meaning."
        )
    added = f"The payments of each of {accounts:,} accounts add up to its source's rows."
    if differing:
        added = f"The payments of {differing:,} of {accounts:,} accounts miss their source's sum."
    agreed = f"Bank and budget agree on the {shared:,} accounts that both have."
    if bank_only or budget_only:
        agreed = (
            f"{bank_only:,} payments are only in the bank and {budget_only:,} only in the budget, "
            "on days that both cover."
        )
    return [
        Check(
            "rows_in_one_payment",
            not (missing or repeated),
            placed,
            {"rows": rows, "missing": missing, "repeated": repeated},
        ),
        Check("accounts_add_up", not differing, added, {"accounts": accounts, "differ": differing}),
        Check(
            "bank_and_budget_agree",
            not (bank_only or budget_only),
            agreed,
            {"accounts": shared, "only_in_bank": bank_only, "only_in_budget": budget_only},
        ),
    ]
