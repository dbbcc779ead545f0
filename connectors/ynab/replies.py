"""The keys of YNAB's replies that are read or left out by name, and the report of any other."""

import hashlib
from typing import Any

from ..kit import Index, Json, Shape, encode
from ..kit.shapes import Unknown
from ..kit.unrecognised import Owner
from . import records

_SCHEMA = """
CREATE TABLE IF NOT EXISTS ynab_reported (unit TEXT, digest BLOB, PRIMARY KEY (unit, digest))
"""
_PARTS = "subtransactions"


def _item(read: str, money: str = "", whole: str = "", **left_out: str) -> Shape:
    twins = [f"{name}_{form}" for name in money.split() for form in ("formatted", "currency")]
    return Shape(f"{read} {money} deleted", whole=whole, left_out={"display": twins, **left_out})


_CATEGORY_MONEY = """budgeted activity balance goal_target goal_under_funded goal_overall_funded
    goal_overall_left"""
_OF_A_CATEGORY = f"internal {records.GOAL} goal_target_date goal_target_month"
_CATEGORY = f"id name category_group_name {records.MONTH_CATEGORY}"
_PAYMENT = f"id account_id {records.PAYMENT} {records.FLAGGED}"
_PLAN = "id name last_modified_on first_month last_month"
# An item's list that is `whole` here is checked item by item.
_ITEMS = {
    "budgets": Shape(
        _PLAN,
        inside={
            "date_format": Shape("format"),
            "currency_format": Shape(
                "iso_code currency_symbol symbol_first decimal_digits decimal_separator "
                "group_separator",
                left_out={"display": "example_format display_symbol"},
            ),
        },
        left_out={"read with the plan": "accounts"},
    ),
    "payees": _item("id name transfer_account_id"),
    "payee_locations": _item("id payee_id latitude longitude"),
    "accounts": _item(
        f"id name type {records.ACCOUNT}",
        money="balance cleared_balance uncleared_balance",
        whole=records.DEBT,
        deprecated="debt_original_balance",
    ),
    "category_groups": _item("id name hidden internal note", whole="categories"),
    "categories": _item(
        f"{_CATEGORY} {_OF_A_CATEGORY}", _CATEGORY_MONEY, deprecated="original_category_group_id"
    ),
    "months": _item(
        "month age_of_money note", "income budgeted activity to_be_budgeted", whole="categories"
    ),
    "month_categories": _item(
        _CATEGORY, _CATEGORY_MONEY, repeated=_OF_A_CATEGORY, deprecated="original_category_group_id"
    ),
    "transactions": _item(f"{_PAYMENT} date {records.POSTED}", "amount", whole=_PARTS),
    "scheduled_transactions": _item(
        f"{_PAYMENT} date_first date_next frequency", "amount", whole=_PARTS
    ),
    _PARTS: _item(
        f"id {records.PAYMENT} transfer_transaction_id",
        "amount",
        repeated="transaction_id scheduled_transaction_id",
    ),
}
STRUCTURE = ("payees", "payee_locations", "accounts", "category_groups", "categories", "months")
_WHOLE_PLAN = Shape(
    whole=STRUCTURE,
    left_out={
        "read from the list of plans": f"{_PLAN} date_format currency_format",
        "read from their own lists": (
            "transactions subtransactions scheduled_transactions scheduled_subtransactions"
        ),
    },
)
WHOLE_PLAN_DATA = Shape("server_knowledge", inside={"plan": _WHOLE_PLAN, "budget": _WHOLE_PLAN})
PLANS_DATA = Shape(whole="plans budgets", left_out={"repeated": "default_plan default_budget"})


class Replies:
    """Each item is a unit of its own, as a delta repeats only those that changed."""

    def __init__(self, index: Index) -> None:
        self._db, self._unrecognised = index.db, index.unrecognised
        self._db.execute(_SCHEMA)

    def check_envelope(self, path: str, body: Json, data: Shape, *, is_delta: bool) -> None:
        """What lies around the items. A delta adds to what the last full reply showed."""
        reading = self._unrecognised.reading(path, path, resumed=is_delta)
        if not is_delta:
            self._db.execute("DELETE FROM ynab_reported WHERE unit = ?", (path,))
        for name, value in Shape(inside={"data": data}).unknown(body):
            digest = hashlib.sha256(encode([name, value])).digest()
            insert = "INSERT OR IGNORE INTO ynab_reported VALUES (?, ?)"
            if self._db.execute(insert, (path, digest)).rowcount:
                reading.note(name, value)

    def check_items(self, path: str, plan_id: str, stream: str, items: list[Any]) -> None:
        for item in items:
            if stream == "months" and isinstance(item, dict):
                month = item.get("month")
                self._check(
                    path, stream, item, (stream, {"id": records.month_id(plan_id, str(month))})
                )
                for inner in _with_ids(item.get("categories")):
                    key = records.month_category_id(plan_id, str(month), inner["id"])
                    self._check(path, "month_categories", inner, ("month_categories", {"id": key}))
            elif isinstance(item, dict) and isinstance(item.get("id"), str):
                owner = (stream, {"id": item["id"]})
                self._check(path, stream, item, owner)
                # A delta may leave out the parts of a split that did not change.
                for part in _with_ids(item.get(_PARTS)):
                    self._check(path, _PARTS, part, owner, part["id"])
                for inner in _with_ids(item.get("categories")):
                    self._check(path, "categories", inner, ("categories", {"id": inner["id"]}))

    def _check(self, path: str, kind: str, item: Json, owner: Owner, part_id: str = "") -> None:
        reading = self._unrecognised.reading(f"{kind} {owner[1]['id']} {part_id}", path)
        if not item.get("deleted"):
            found: list[Unknown] = []
            _ITEMS[kind].search(item, kind, found)
            for name, value in found:
                reading.note(name, value, f"id {part_id or owner[1]['id']}", owner)


def _with_ids(items: object) -> list[Json]:
    """An item without an id cannot be merged, which reports it."""
    listed = items if isinstance(items, list) else ()
    return [item for item in listed if isinstance(item, dict) and isinstance(item.get("id"), str)]
