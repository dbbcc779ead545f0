"""YNAB on loopback: the sample replies, and a plan that can be edited between syncs."""

import uuid
from collections import Counter, defaultdict

from tests.connectors.api_server import TOKEN, ApiServer, Response, sample_response, samples

_ONE_YEAR_AGO = "2025-01-12"


def error(status):
    (exchange,) = [e for e in samples("ynab", "errors") if e["status"] == status]
    return sample_response(exchange)


def make_id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _month(stored):
    """A month has no id."""
    return {"month" if key == "id" else key: value for key, value in stored.items()}


class _Ynab(ApiServer):
    base_path = "/v1"

    def respond(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return error(401)
        return self.authorised(request) or error(404)


class SampleYnab(_Ynab):
    def play(self, name):
        self.exchanges = samples("ynab", name)
        self.date = {"run1-full": "Sat, 10", "run2-delta": "Mon, 12"}[name]
        self.date += " Jan 2026 10:00:00 GMT"

    def authorised(self, request):
        for exchange in self.exchanges:
            asked = exchange["request"]
            if (asked["path"], asked["query"]) == (request.path, request.query):
                return sample_response(exchange)
        return None


class LiveYnab(_Ynab):
    """Its deltas are as thin as the description allows: changed entities and parts alone."""

    plan_id = make_id("plan")

    def __init__(self, months=("2025-12-01", "2026-01-01"), categories=2):
        super().__init__()
        self.user_id = make_id("user")
        self.listed = True
        self.knowledge = 1
        self.entities = defaultdict(dict)  # Of each kind, by id: (knowledge, entity).
        self.balances = defaultdict(Counter)
        self.group = make_id("group")
        self.put("category_groups", id=self.group, name="Everyday", hidden=False, internal=False)
        self.categories = [make_id(f"category {n}") for n in range(categories)]
        for number, category in enumerate(self.categories):
            self.put("categories", **self._category(category, f"Category {number}"))
        for month in months:
            self.put("months", id=month, income=0, budgeted=0, activity=0, to_be_budgeted=0)
            for number, category in enumerate(self.categories):
                self.put(month, **self._category(category, f"Category {number}"))
        self.checking = self.open_account("Checking")

    def put(self, kind, **fields):
        """Add an entity, or change some of its fields."""
        self.knowledge += 1
        before = self.get(kind, fields["id"]) or {"deleted": False}
        self.entities[kind][fields["id"]] = (self.knowledge, before | fields)

    def get(self, kind, entity_id):
        return self.entities[kind].get(entity_id, (0, None))[1]

    def open_account(self, name, kind="checking"):
        account, payee = make_id(name), make_id(f"to {name}")
        self.put("payees", id=payee, name=f"Transfer : {name}", transfer_account_id=account)
        flags = {"on_budget": True, "closed": False, "transfer_payee_id": payee}
        self.put("accounts", id=account, name=name, type=kind, **flags)
        return account

    def spend(self, transaction_id, amount, date="2026-01-05", account=None, **fields):
        usual = {"cleared": "cleared", "approved": True, "account_id": account or self.checking}
        self.edit(transaction_id, amount=amount, date=date, **usual | fields)

    def edit(self, transaction_id, **fields):
        before = self.get("transactions", transaction_id)
        self.put("transactions", id=transaction_id, **fields)
        for version, sign in ((before, -1), (self.get("transactions", transaction_id), 1)):
            if version and not version["deleted"]:
                part = "uncleared" if version["cleared"] == "uncleared" else "cleared"
                self.balances[version["account_id"]][part] += sign * version["amount"]
                self.put("accounts", id=version["account_id"])

    def split(self, transaction_id, **amounts):
        """Set parts by id. None deletes one."""
        for part, amount in amounts.items():
            change = {"deleted": True} if amount is None else {"amount": amount}
            self.put(f"parts {transaction_id}", id=part, transaction_id=transaction_id, **change)
        self.put("transactions", id=transaction_id)

    def authorised(self, request):
        since = int(request.query.get("last_knowledge_of_server", 0))
        summary = {"id": self.plan_id, "name": "Home", "last_modified_on": "2026-01-12T09:00:00Z"}
        summary |= {"first_month": "2025-12-01", "last_month": "2026-01-01"}
        match request.path.split("/")[1:]:
            case ["user"]:
                return Response({"data": {"user": {"id": self.user_id}}})
            case ["plans"]:
                return Response({"data": {"plans": [summary] if self.listed else []}})
            case ["plans", self.plan_id]:
                data = {"plan": summary | self._whole_plan(since)}
            case ["plans", self.plan_id, *resource]:
                data = self._resource(resource, since, request.query)
            case _:
                return None
        return Response({"data": data | {"server_knowledge": self.knowledge}})

    def _resource(self, resource, since, query):
        match resource:
            case ["transactions"] | ["accounts", _, "transactions"]:
                found = [
                    self._detailed(item, since)
                    for item in self._changed("transactions", since)
                    if item["date"] >= query.get("since_date", _ONE_YEAR_AGO)
                    and resource[1:2] in ([], [item["account_id"]])
                ]
                return {"transactions": found}
            case ["transactions", wanted]:
                return {"transaction": self._detailed(self.get("transactions", wanted), 0)}
            case ["months", month]:
                detail = {"categories": self._changed(month, 0)}
                return {"month": _month(self.get("months", month)) | detail}
            case ["categories"]:
                group = self.get("category_groups", self.group)
                children = self._changed("categories", since)
                return {"category_groups": [group | {"categories": children}]}
            case [kind]:
                return {kind: self._changed(kind, since)}

    def _whole_plan(self, since):
        kinds = "accounts payees payee_locations category_groups categories transactions"
        plan = {kind: self._changed(kind, since) for kind in kinds.split()}
        plan["months"] = [
            month | {"categories": self._changed(month["month"], since)}
            for month in self._changed("months", since)
        ]
        return plan

    def _changed(self, kind, since):
        found = [
            entity
            for knowledge, entity in self.entities[kind].values()
            if knowledge > since and (since or not entity["deleted"])
        ]
        if kind == "months":
            return list(map(_month, found))
        if kind == "accounts":
            return [account | self._figures(account["id"]) for account in found]
        return found

    def _figures(self, account):
        parts = self.balances[account]
        return {
            "balance": parts["cleared"] + parts["uncleared"],
            "cleared_balance": parts["cleared"],
            "uncleared_balance": parts["uncleared"],
        }

    def _detailed(self, transaction, since):
        kind = f"parts {transaction['id']}"
        return transaction | {
            "account_name": self.get("accounts", transaction["account_id"])["name"],
            "subtransactions": self._changed(kind, since) if kind in self.entities else [],
        }

    def _category(self, category, name):
        figures = {"budgeted": 0, "activity": 0, "balance": 0}
        flags = {"hidden": False, "internal": False}
        return {"id": category, "name": name, "category_group_id": self.group, **figures, **flags}
