"""YNAB's requests, with the ways round its traps."""

from typing import Any, NamedTuple
from urllib.parse import quote

from ..kit import Json, Shape
from ..kit.http import Api
from ..kit.http_errors import HttpFailure
from .replies import PLANS_DATA, STRUCTURE, WHOLE_PLAN_DATA, Replies

# With no `since_date` YNAB gives one year, in deltas too, and does not say so.
_EARLIEST_DATES = ("1900-01-01", "1970-01-01")
_TOO_SLOW = (503, 504)


class Listing(NamedTuple):
    items: list[Json]
    knowledge: int | None
    complete: bool  # What it lacks has been deleted.


def list_plans(api: Api, replies: Replies) -> list[Json]:
    body = api.get("/plans").body
    plans: list[Json] = _part(body, "/plans", list, "plans", "budgets")
    if not all(isinstance(plan, dict) and isinstance(plan.get("id"), str) for plan in plans):
        raise _unexpected("/plans", "id for each plan")
    replies.check_envelope("/plans", body, PLANS_DATA, is_delta=False)
    replies.check_items("/plans", "", "budgets", plans)
    return plans


class Endpoints:
    """`since` is a `server_knowledge` from an earlier reply, or None for everything."""

    def __init__(self, api: Api, plan_id: str, replies: Replies) -> None:
        self._api, self._plan_id, self._replies = api, plan_id, replies
        self._path = f"/plans/{quote(plan_id, safe='')}"
        self._earliest = _EARLIEST_DATES[0]
        self.today = api.identity.date.date().isoformat()

    def structure(self, since: int | None) -> dict[str, Listing]:
        """All but the transactions, by stream: in one request, unless that is too much for YNAB."""
        try:
            body = self._api.get(self._path, _delta(since)).body
        except HttpFailure as failure:
            if not _too_slow(failure):
                raise
            return self._structure_in_parts(since)
        plan = _part(body, self._path, dict, "plan", "budget")
        knowledge = _part(body, self._path, int, "server_knowledge")
        self._replies.check_envelope(self._path, body, WHOLE_PLAN_DATA, is_delta=since is not None)
        for name in STRUCTURE:
            self._replies.check_items(self._path, self._plan_id, name, plan.get(name) or [])
        return {
            name: Listing(plan.get(name) or [], knowledge, since is None and name in plan)
            for name in STRUCTURE
        }

    def month(self, month: str) -> Json:
        return self._one(f"months/{quote(month, safe='')}", "month")

    def scheduled_transactions(self, since: int | None) -> Listing:
        return self._list("scheduled_transactions", since)

    def transactions(self, since: int | None, account_ids: list[str]) -> Listing:
        try:
            return self._dated("transactions", since)
        except HttpFailure as failure:
            if not _too_slow(failure) or not account_ids:
                raise
        parts = [self._dated(f"accounts/{quote(a)}/transactions", since) for a in account_ids]
        return _joined([item for part in parts for item in part.items], parts)

    def transaction(self, stream: str, transaction_id: str) -> Json:
        return self._one(f"{stream}/{quote(transaction_id, safe='')}", stream.removesuffix("s"))

    def _structure_in_parts(self, since: int | None) -> dict[str, Listing]:
        parts = {name: self._list(name, since) for name in ("payees", "accounts", "months")}
        groups = self._list("categories", since, key="category_groups")
        categories = [item for group in groups.items for item in group.get("categories", ())]
        return parts | {
            "payee_locations": self._list("payee_locations", None),
            "category_groups": groups,
            "categories": _joined(categories, [groups]),
        }

    def _dated(self, resource: str, since: int | None) -> Listing:
        try:
            return self._list(resource, since, since_date=self._earliest)
        except HttpFailure as failure:
            if failure.status != 400 or self._earliest == _EARLIEST_DATES[-1]:
                raise
        self._earliest = _EARLIEST_DATES[-1]
        return self._dated(resource, since)

    def _list(self, resource: str, since: int | None, key: str = "", **query: str) -> Listing:
        path = f"{self._path}/{resource}"
        try:
            body = self._api.get(path, query | _delta(since)).body
        except HttpFailure as failure:
            if failure.status != 404:
                raise
            return Listing([], None, complete=False)  # "Nothing found" deletes nothing.
        key = key or resource.rpartition("/")[2]
        items = _part(body, path, list, key)
        data = Shape("server_knowledge", whole=key)
        self._replies.check_envelope(path, body, data, is_delta=since is not None)
        self._replies.check_items(path, self._plan_id, key, items)
        return Listing(items, body["data"].get("server_knowledge"), since is None)

    def _one(self, resource: str, key: str) -> Json:
        path = f"{self._path}/{resource}"
        item = dict(_part(self._api.get(path).body, path, dict, key))
        self._replies.check_items(path, self._plan_id, f"{key}s", [item])
        return item


def oldest_knowledge(listings: list[Listing]) -> int | None:
    return min((part.knowledge for part in listings if part.knowledge is not None), default=None)


def _joined(items: list[Json], parts: list[Listing]) -> Listing:
    return Listing(items, oldest_knowledge(parts), all(part.complete for part in parts))


def _delta(since: int | None) -> Json:
    return {} if since is None else {"last_knowledge_of_server": since}


def _too_slow(failure: HttpFailure) -> bool:
    return failure.status in _TOO_SLOW or failure.code == "http_timeout"


def _part(body: Any, path: str, kind: type, *spellings: str) -> Any:
    data = body.get("data") if isinstance(body, dict) else None
    for key in spellings:
        if isinstance(data, dict) and isinstance(data.get(key), kind):
            return data[key]
    raise _unexpected(path, f"data.{spellings[0]}")


def _unexpected(path: str, missing: str) -> HttpFailure:
    return HttpFailure(
        "unexpected_reply",
        f"YNAB's reply to GET {path} has no {missing}. "
        "Its API may have changed: upgrade pdpp-pipeline, or report this.",
        "retry_on_connector_upgrade",
    )
