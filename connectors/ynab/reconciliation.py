"""Compares a plan's transactions with YNAB's own balances."""

from collections import Counter

from ..kit import Json, Run, Total
from . import records
from .store import PlanStore

# Their balances may include interest that is no transaction.
_LOANS = {"mortgage", "autoLoan", "studentLoan", "personalLoan", "medicalDebt", "otherDebt"}
_BALANCES = ("balance", "cleared_balance", "uncleared_balance")
_INCOME = "Inflow: Ready to Assign"


class Reconciliation:
    def __init__(self, run: Run, store: PlanStore) -> None:
        self._run, self._store = run, store
        self._transactions = store.live("transactions")
        self._sums: Counter[tuple[str, str]] = Counter()
        for row in self._transactions:
            part = "uncleared_balance" if row["cleared"] == "uncleared" else "cleared_balance"
            self._sums[row["account_id"], part] += row["amount"]
            self._sums[row["account_id"], "balance"] += row["amount"]

    def balances_agree(self) -> bool:
        return all(self._agrees(account, balances) for account, balances in self._store.balances())

    def withdraw(self) -> None:
        for row in self._store.rows.family("accounts", self._store.budget_id):
            self._withdraw(row.data)

    def report(self) -> None:
        for stored in self._store.rows.family("accounts", self._store.budget_id):
            if stored.deleted:
                self._withdraw(stored.data)
        for account, balances in self._store.balances():
            if account["type"] in _LOANS and not self._agrees(account, balances):
                self._withdraw(account)
                self._run.left_out("transactions", "loan_balance_not_itemised")
            else:
                for total in _totals(account["id"], balances):
                    self._store.rows.total(total)
        for row in self._transactions:
            if not records.adds_up(row):
                self._run.skip(
                    "transactions",
                    "split_does_not_add_up",
                    "The parts of a split do not add up to it. Save it again in YNAB, then sync.",
                    ground=self._store.ground,
                    locator=f"id {row['id']}",
                )
        if differing := self._months_that_differ():
            self._run.progress(
                f"In {differing} month(s), YNAB's income or activity is not the sum of the "
                "categorised transactions. This is advisory: the balances are the proof."
            )

    def _agrees(self, account: Json, balances: Json) -> bool:
        return all(self._sums[account["id"], name] == balances[name] for name in _BALANCES)

    def _withdraw(self, account: Json) -> None:
        for name in _BALANCES:
            self._store.rows.total(
                Total("transactions", 0, id=f"{account['id']}:{name}", withdrawn=True)
            )

    def _months_that_differ(self) -> int:
        on_budget = self._store.by_id("accounts", "on_budget")
        sums: Counter[tuple[str, str]] = Counter()
        for row in self._transactions:
            for part in row["subtransactions"] or [row]:
                if part["category_id"] and on_budget.get(row["account_id"]):
                    name = "income" if part["category_name"] == _INCOME else "activity"
                    sums[row["date"][:7], name] += part["amount"]
        return sum(
            any(sums[month["month"][:7], name] != month[name] for name in ("income", "activity"))
            for month in self._store.live("months")
        )


def _totals(account_id: str, balances: Json) -> list[Total]:
    def total(name: str, opening: int | None = None, **where: str) -> Total:
        return Total(
            "transactions",
            balances[name],
            measure="sum" if opening is None else "balance",
            field="amount",
            opening=opening,
            where={"account_id": account_id, **where},
            id=f"{account_id}:{name}",
            label=f"YNAB's {name.replace('_', ' ')} of an account",
        )

    return [
        total("balance"),
        total("uncleared_balance", cleared="uncleared"),
        # `where` cannot say "cleared or reconciled", so this is everything less the uncleared.
        total("cleared_balance", opening=-balances["uncleared_balance"]),
    ]
