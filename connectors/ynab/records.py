"""From YNAB's objects to records, with no I/O. A missing essential raises KeyError or TypeError."""

from ..kit import Json

ACCOUNT = """on_budget closed transfer_payee_id direct_import_linked direct_import_in_error
    last_reconciled_at note"""
DEBT = "debt_interest_rates debt_minimum_payments debt_escrow_amounts"
MONTH_CATEGORY = """category_group_id hidden note budgeted activity balance goal_type goal_target
    goal_percentage_complete goal_months_to_budget goal_creation_month goal_under_funded
    goal_overall_funded goal_overall_left"""
GOAL = "goal_needs_whole_amount goal_day goal_cadence goal_cadence_frequency goal_snoozed_at"
PAYMENT = "memo payee_id payee_name category_id category_name transfer_account_id"
FLAGGED = "account_name flag_color flag_name"
POSTED = """cleared approved transfer_transaction_id matched_transaction_id import_id
    import_payee_name import_payee_name_original debt_transaction_type"""


def budget(plan: Json) -> Json:
    currency = plan.get("currency_format") or {}
    return {
        **_texts(plan, "id name"),
        **_copied(plan, "last_modified_on first_month last_month"),
        "currency_iso_code": currency.get("iso_code"),
        "currency_symbol": currency.get("currency_symbol"),
        "currency_symbol_first": currency.get("symbol_first"),
        "currency_decimal_digits": currency.get("decimal_digits"),
        "currency_decimal_separator": currency.get("decimal_separator"),
        "currency_group_separator": currency.get("group_separator"),
        "date_format_string": (plan.get("date_format") or {}).get("format"),
    }


def payee(item: Json) -> Json:
    return _texts(item, "id name") | _copied(item, "transfer_account_id")


def payee_location(item: Json) -> Json:
    return _texts(item, "id payee_id") | _copied(item, "latitude longitude")


def account(item: Json) -> Json:
    return _texts(item, "id name type") | _copied(item, f"{ACCOUNT} {DEBT}")


def balances(item: Json) -> Json:
    return {
        name: _money(item, name) for name in ("balance", "cleared_balance", "uncleared_balance")
    }


def category_group(item: Json) -> Json:
    return _texts(item, "id name") | _copied(item, "hidden internal note")


def category(item: Json, group_names: dict[str, str]) -> Json:
    day = item.get("goal_target_date") or item.get("goal_target_month")
    return {
        **_texts(item, "id name"),
        "category_group_name": _group_name(item, group_names),
        **_copied(item, f"internal {MONTH_CATEGORY} {GOAL}"),
        # YNAB gives a day, and the column is a time.
        "goal_target_date": f"{day}T00:00:00Z" if day and "T" not in day else day,
    }


def month(item: Json, budget_id: str) -> Json:
    return {
        "id": month_id(budget_id, item["month"]),
        **_texts(item, "month"),
        **_copied(item, "income budgeted activity to_be_budgeted age_of_money note"),
    }


def month_id(budget_id: str, month: str) -> str:
    return f"{budget_id}|{month}"


def month_category_id(budget_id: str, month: str, category_id: str) -> str:
    return f"{budget_id}:{month}:{category_id}"


def month_category(item: Json, budget_id: str, month: str, group_names: dict[str, str]) -> Json:
    named = _texts(item, "id name")
    return {
        "id": month_category_id(budget_id, month, named["id"]),
        "month": month,
        "category_id": named["id"],
        "category_name": named["name"],
        "category_group_name": _group_name(item, group_names),
        **_copied(item, MONTH_CATEGORY),
    }


def transaction(item: Json, account_types: dict[str, str]) -> Json:
    parts = _parts(item, "transfer_transaction_id")
    return {
        **_texts(item, "id account_id date"),
        "account_type": account_types.get(item["account_id"]),
        "amount": _money(item, "amount"),
        **_copied(item, f"{PAYMENT} {FLAGGED} {POSTED}"),
        "is_split": bool(parts),
        "subtransactions": parts,
    }


def scheduled_transaction(item: Json) -> Json:
    return {
        **_texts(item, "id account_id date_first date_next frequency"),
        "amount": _money(item, "amount"),
        **_copied(item, f"{PAYMENT} {FLAGGED}"),
        "subtransactions": _parts(item, ""),
    }


def adds_up(record: Json) -> bool:
    parts = record["subtransactions"]
    return not parts or bool(sum(part["amount"] for part in parts) == record["amount"])


def _parts(item: Json, more_fields: str) -> list[Json]:
    return [
        {
            **_texts(part, "id"),
            "amount": _money(part, "amount"),
            **_copied(part, f"{PAYMENT} {more_fields}"),
        }
        for part in item.get("subtransactions") or ()
        if not part.get("deleted")
    ]


def _group_name(item: Json, group_names: dict[str, str]) -> str | None:
    return item.get("category_group_name") or group_names.get(item.get("category_group_id", ""))


def _copied(item: Json, names: str) -> Json:
    return {name: item.get(name) for name in names.split()}


def _texts(item: Json, names: str) -> Json:
    found = {name: item[name] for name in names.split()}
    if not all(isinstance(value, str) for value in found.values()):
        raise TypeError(names)
    return found


def _money(item: Json, name: str) -> int:
    amount = item[name]
    if type(amount) is not int:
        raise TypeError(name)
    return amount
