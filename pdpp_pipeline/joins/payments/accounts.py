"""Finds which budget account is which bank account, from their rows."""

from typing import NamedTuple

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.scratch import fetch, store

WINDOW_DAYS = 10

# Joining on a stretch of days as well keeps a common amount from meeting all its like.
_NEAR = f"""
CREATE OR REPLACE TEMP TABLE near_rows AS
WITH bank AS (
    SELECT row, account, amount, first_day, last_day, unnest(range(
        (first_day - {WINDOW_DAYS}) >> 4, ((last_day + {WINDOW_DAYS}) >> 4) + 1)) AS stretch
    FROM money_rows WHERE in_bank
)
SELECT entry.row AS entry, entry.account AS entry_account, bank.row AS bank,
    bank.account AS bank_account, entry.amount,
    entry.first_day - bank.first_day AS after_first, entry.first_day - bank.last_day AS after_last
FROM (SELECT *, first_day >> 4 AS stretch FROM money_rows WHERE NOT in_bank) AS entry
JOIN bank USING (amount, stretch)
WHERE after_first >= -{WINDOW_DAYS} AND after_last <= {WINDOW_DAYS}
"""

_EVIDENCE = """
WITH shared AS (
    SELECT entry_account, bank_account, least(count(DISTINCT entry), count(DISTINCT bank)) AS rows,
        min(amount) <> max(amount) AS amounts_vary
    FROM near_rows WHERE after_first >= -5 AND after_last <= 5 GROUP BY ALL
), days AS (
    SELECT account, day, count(*) AS rows FROM money_rows
    WHERE cue IS DISTINCT FROM 'adjustment' GROUP BY ALL
), pairs AS (
    SELECT e.account AS entry_account, b.account AS bank_account, e.budget, rows, amounts_vary,
        coalesce(e.digits = b.digits, false) AS same_digits,
        greatest(e.first_day, b.first_day) AS first_day, least(e.last_day, b.last_day) AS last_day
    FROM shared JOIN money_accounts AS e ON e.account = entry_account
    JOIN money_accounts AS b ON b.account = bank_account
    WHERE NOT e.is_cash AND coalesce(e.currency = b.currency, true)
)
SELECT *, (SELECT coalesce(sum(rows), 0) FROM days
        WHERE account = entry_account AND day BETWEEN first_day AND last_day),
    (SELECT coalesce(sum(rows), 0) FROM days
        WHERE account = bank_account AND day BETWEEN first_day AND last_day)
FROM pairs
"""

# A budget that states no currency has that of the banks whose rows it holds.
_CURRENCIES = """
UPDATE money_accounts SET currency = found.currency
FROM (SELECT e.budget, min(b.currency) AS currency FROM account_links
      JOIN money_accounts AS e ON e.account = entry_account
      JOIN money_accounts AS b ON b.account = bank_account
      GROUP BY ALL HAVING count(DISTINCT b.currency) = 1) AS found
WHERE money_accounts.currency IS NULL AND money_accounts.budget = found.budget
"""


class _Evidence(NamedTuple):
    entry_account: int
    bank_account: int
    budget: int
    shared: int
    amounts_vary: bool
    same_digits: bool
    first_day: int
    last_day: int
    entries: int  # Each side's rows in the days that both cover.
    bank_rows: int

    @property
    def is_enough(self) -> bool:
        if self.same_digits:
            return 5 * self.shared >= min(self.entries, self.bank_rows)
        if self.shared < 3 or not self.amounts_vary:
            # A savings account may have only one standing order, and interest that is not entered.
            bank_rows = self.bank_rows / 2 if self.shared >= 6 else self.bank_rows
            return self.shared >= 0.8 * max(self.entries, bank_rows)
        # Many shared rows are no chance, even if the bank's files leave most of the days out.
        return 2 * self.shared > (
            self.entries if self.shared < 10 else min(self.entries, self.bank_rows)
        )

    @property
    def strength(self) -> tuple[float, bool]:
        return self.shared**2 / max(self.entries, self.bank_rows, 1), self.same_digits

    def excludes(self, other: "_Evidence") -> bool:
        """An account may have a successor, such as a replaced card, but no double."""
        same_side = self.entry_account == other.entry_account or (
            (self.bank_account, self.budget) == (other.bank_account, other.budget)
        )
        overlap = min(self.last_day, other.last_day) - max(self.first_day, other.first_day)
        shorter = min(self.last_day - self.first_day, other.last_day - other.first_day)
        return other is not self and same_side and 2 * overlap >= shorter


def link_accounts(db: Database) -> None:
    """Makes `near_rows`, the rows of equal amounts on nearby days, and `account_links`."""
    db.execute(_NEAR)
    found = [e for row in fetch(db, _EVIDENCE) if (e := _Evidence(*row)).is_enough]
    linked: list[_Evidence] = []
    for evidence in sorted(found, key=lambda e: (e.strength, e), reverse=True):
        rivals = [other for other in found if evidence.excludes(other)]
        if not any(other in linked or other.strength == evidence.strength for other in rivals):
            linked.append(evidence)
    store(
        db,
        "account_links",
        "entry_account INTEGER, bank_account INTEGER, budget BIGINT, first_day INT, last_day INT",
        ((e.entry_account, e.bank_account, e.budget, e.first_day, e.last_day) for e in linked),
    )
    db.execute(_CURRENCIES)
