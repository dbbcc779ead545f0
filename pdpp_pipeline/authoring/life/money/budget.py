"""The finances as YNAB's API tells them."""

import json
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life.money.exports import OPENING_BALANCE
from pdpp_pipeline.authoring.life.money.model import ACCOUNTS, CHECKING, Finances
from pdpp_pipeline.authoring.life.money.simulation import INCOME

Json = dict[str, Any]


def _id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _named(field: str, name: str | None) -> Json:
    return {f"{field}_id": name and _id(f"{field} {name}"), f"{field}_name": name}


def write_budget(finances: Finances, path: Path) -> None:
    """Each reply by its path, as the stand-in serves them."""
    rows = list(_transactions(finances))
    balances: Counter[str] = Counter()
    for row in rows:
        balances[row["account_id"]] += row["amount"]
    parts = [part for row in rows for part in (row, *row["subtransactions"])]
    names = [row["payee_name"] for row in rows] + [f"Transfer : {a.name}" for a in ACCOUNTS]
    payees = {_id(f"payee {name}"): name for name in names}
    categories = {p["category_id"]: p["category_name"] for p in parts if p["category_id"]}
    summary = {
        "id": _id("plan"),
        "name": "Household",
        "last_modified_on": f"{finances.end}T18:00:00Z",
        "first_month": f"{finances.start:%Y-%m}-01",
        "last_month": f"{finances.end:%Y-%m}-01",
        "date_format": {"format": "MM/DD/YYYY"},
        "currency_format": {"iso_code": "USD", "decimal_digits": 2, "currency_symbol": "$"}
        | {"symbol_first": True, "decimal_separator": ".", "group_separator": ","},
    }
    plan = summary | {
        "accounts": [
            {"id": (key := _id(f"account {account.name}")), "name": account.name}
            | {"type": account.type, "on_budget": True, "closed": False}
            | {"transfer_payee_id": _id(f"payee Transfer : {account.name}")}
            | {"balance": balances[key], "cleared_balance": balances[key], "uncleared_balance": 0}
            for account in ACCOUNTS
        ],
        "payees": [{"id": key, "name": name} for key, name in payees.items()],
        "category_groups": [{"id": _id("group"), "name": "Everything", "hidden": False}],
        "categories": [
            {"id": key, "name": name, "category_group_id": _id("group"), "hidden": False}
            | {"budgeted": 0, "activity": 0, "balance": 0}
            for key, name in categories.items()
        ],
        "payee_locations": [],
        "months": [],
    }
    known, base = {"server_knowledge": len(rows)}, f"/plans/{summary['id']}"
    replies = {
        "/user": {"user": {"id": _id(finances.owner)}},
        "/plans": {"plans": [summary]},
        base: {"plan": plan} | known,
        f"{base}/transactions": {"transactions": rows} | known,
        f"{base}/scheduled_transactions": {"scheduled_transactions": []} | known,
    }
    path.write_text(json.dumps({at: {"data": data} for at, data in replies.items()}), "utf-8")


def _transactions(finances: Finances) -> Iterator[Json]:
    usual = {"cleared": "cleared", "approved": True, "deleted": False, "subtransactions": []}
    yield (
        usual
        | {"id": "opening", "date": str(finances.start), "amount": 10 * OPENING_BALANCE}
        | _named("account", CHECKING.name)
        | _named("payee", "Starting Balance")
        | _named("category", INCOME)
    )
    ids = {entry.payment: entry.id for entry in finances.entries}
    imports: Counter[tuple[object, ...]] = Counter()
    for entry in finances.entries:
        payment = entry.payment
        row: Json = usual | {"id": entry.id, "date": str(entry.day), "amount": 10 * payment.amount}
        row |= _named("account", payment.account.name) | _named("payee", entry.payee)
        row |= _named("category", payment.category)
        if entry.is_imported:
            imports[like := (payment.account, payment.amount, entry.day)] += 1
            row["import_id"] = f"YNAB:{row['amount']}:{entry.day}:{imports[like]}"
            row["import_payee_name_original"] = payment.text
        if other := payment.other_leg:
            row["transfer_account_id"] = _id(f"account {other.account.name}")
            row["transfer_transaction_id"] = ids.get(other)
        if entry.parts:
            row |= {"category_id": None, "category_name": "Split"}
            row["subtransactions"] = [
                {"id": f"{entry.id}-{name}", "amount": 10 * amount} | _named("category", name)
                for name, amount in entry.parts
            ]
        yield row
