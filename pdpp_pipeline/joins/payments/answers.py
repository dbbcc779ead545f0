"""Questions put to the payments tables: spending, and what is unmatched."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.joins.currencies import money

TABLES = ("payments", "payment_links", "payment_parts", "payment_reviews", "payment_accounts")
GROUPS = {
    "month": "strftime(date, '%Y-%m')",
    "year": "strftime(date, '%Y')",
    "merchant": "merchant",
    "category": "part.category",
    "account": "account",
}
_WITHIN = "coalesce(date >= $since::DATE, true) AND coalesce(date < $until::DATE, true)"
_SPENDING = f"""
SELECT {{group}} AS name, currency, -sum(part.amount) AS spent, count(DISTINCT id) AS payments
FROM payments JOIN payment_parts AS part ON payment_id = id
WHERE kind IN ('purchase', 'refund', 'fee') AND {_WITHIN}
    AND ($merchant IS NULL OR contains(lower(merchant), lower($merchant::TEXT)))
    AND ($category IS NULL OR contains(lower(part.category), lower($category::TEXT)))
GROUP BY ALL ORDER BY currency, {{order}}
"""
_LEFT_OUT = f"""
SELECT issue, currency, count(*), -sum(amount) FROM payment_reviews
WHERE reason LIKE '%not counted' AND amount < 0 AND {_WITHIN} GROUP BY ALL ORDER BY ALL
"""
_NOT_COUNTED = {
    "no_charge": "orders that no account here paid for",
    "one_leg": "transfers and card payments to accounts that are not here",
    "only_in_budget": "doubles in the budget",
    "tie": "rows of the budget that fit several of the bank's",
}


@dataclass(frozen=True)
class Period:
    since: date | None = None
    until: date | None = None  # Exclusive.

    @classmethod
    def of(cls, span: tuple[datetime | None, datetime | None]) -> "Period":
        return cls(*(bound.date() if bound else None for bound in span))


def select(db: Database, query: str, **parameters: Any) -> list[dict[str, Any]]:
    return list(db.sql(query, params=parameters or None).to_arrow_table().to_pylist())


def spending_by(
    db: Database, by: str, period: Period, merchant: str | None, category: str | None
) -> list[dict[str, Any]]:
    """For each currency apart. A split counts in each of its categories."""
    order = "name" if by in ("month", "year") else "spent DESC, name"
    query = _SPENDING.format(group=GROUPS[by], order=order)
    rows = select(db, query, **vars(period), merchant=merchant, category=category)
    return [row | {"spent": int(row["spent"])} for row in rows]


def left_out_of_spending(db: Database, period: Period) -> list[str]:
    """Sentences on what might be spending and is not counted, and on accounts that stop short."""
    if not select(db, "FROM payment_accounts LIMIT 1"):
        return ["Spending needs a bank or a budget. Add one with `pdpp import` or `pdpp add`."]
    notes = [
        f"Not counted: {money(total, currency)} in {_NOT_COUNTED[issue]} ({count:,}). "
        f"See `pdpp matches list --issue {issue}`."
        for issue, currency, count, total in db.execute(_LEFT_OUT, vars(period)).fetchall()
    ]
    short = """
        WITH asked AS (
            SELECT min(date) AS since, max(date) AS until FROM payments WHERE {within}
        ), spans AS (
            SELECT account, min(first_date) AS first_date, max(last_date) AS last_date
            FROM payment_accounts GROUP BY ALL HAVING bool_or(source = 'bank')
        )
        SELECT account, first_date, last_date FROM spans, asked
        WHERE first_date > since + 31 OR last_date < until - 31 ORDER BY ALL"""
    return notes + [
        f"{account} is known only from {first} to {last}."
        for account, first, last in db.execute(
            short.format(within=_WITHIN), vars(period)
        ).fetchall()
    ]


def reviews(db: Database, period: Period, issues: list[str]) -> list[dict[str, Any]]:
    """The newest first."""
    query = f"""FROM payment_reviews WHERE {_WITHIN} AND ($issues = [] OR issue IN $issues::TEXT[])
        ORDER BY date DESC, id, issue, reason"""
    return select(db, query, **vars(period), issues=issues)


def payment_legs(db: Database, payment_id: str) -> list[dict[str, Any]]:
    """The payment, and then its other leg if it is a transfer."""
    query = """SELECT id, date, account, amount, currency, merchant, category, kind, description
        FROM payments
        WHERE id = $id OR transfer_id IN (SELECT transfer_id FROM payments WHERE id = $id)
        ORDER BY id <> $id"""
    if not (legs := select(db, query, id=payment_id)):
        raise UsageError(f"There is no payment {payment_id}. `pdpp matches` lists some ids.")
    return legs


def links_of(db: Database, payment_id: str) -> list[dict[str, Any]]:
    query = """SELECT source, connection, stream, key, certainty, reason FROM payment_links
        WHERE payment_id = $id ORDER BY ALL"""
    return select(db, query, id=payment_id)
