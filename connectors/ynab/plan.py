"""Reads one plan: which requests to make, and when its position may move."""

from collections.abc import Callable
from contextlib import suppress

from ..kit import Json, Run
from ..kit.http_errors import HttpFailure
from . import records
from .endpoints import Endpoints, Listing, oldest_knowledge
from .reconciliation import Reconciliation
from .store import MALFORMED, PlanStore

# With more than this to fetch one by one, a single full request spares the hourly allowance.
_FEW = 5


def read_plan(run: Run, ynab: Endpoints, store: PlanStore, plan: Json, position: Json) -> None:
    store.merge("budgets", Listing([plan], None, complete=False), records.budget)
    try:
        _Reader(run, ynab, store, position).read()
    except HttpFailure as failure:
        if failure.status != 404:
            raise
        for stream in run.streams:
            message = f"YNAB lists this plan but does not give all of it. {failure}"
            run.skip(stream, "not_found", message, ground=store.ground, hint="retry_by_runtime")
    else:
        run.covered(store.ground)


class _Reader:
    """`position` has a `server_knowledge` for each request, and the months still to fetch."""

    def __init__(self, run: Run, ynab: Endpoints, store: PlanStore, position: Json) -> None:
        self._run, self._ynab, self._store, self._position = run, ynab, store, position

    def read(self) -> None:
        self._run.progress("Reading a plan")
        # A category's amounts are those of the current month, and a new month is no "change".
        same_month = self._position.get("month") == self._ynab.today[:7]
        knowledge = self._structure(self._position.get("structure") if same_month else None)
        if self._run.wants("transactions"):
            edited_meanwhile = self._transactions() != knowledge
            reconciliation = Reconciliation(self._run, self._store)
            if edited_meanwhile and not reconciliation.balances_agree():
                reconciliation.withdraw()  # In case the second reading is cut short.
                self._structure(self._position.get("structure"))
                self._transactions()
                reconciliation = Reconciliation(self._run, self._store)
            reconciliation.report()
        if self._run.wants("scheduled_transactions"):
            fetch = self._ynab.scheduled_transactions
            self._payments("scheduled_transactions", fetch, records.scheduled_transaction)
        if self._run.wants("month_categories"):
            self._unread_months()

    def _structure(self, since: int | None) -> int | None:
        store, faults = self._store, self._store.faults
        parts = self._ynab.structure(since)
        store.merge_structure(parts)
        store.snapshot_balances(self._ynab.today)
        months = set(store.by_id("months", "month").values())
        category_ids = store.by_id("categories", "name").keys()
        unread = set(self._position.get("unread_months", ())) & months
        for month in parts["months"].items:
            with suppress(*MALFORMED):  # The merge has reported it.
                if month["month"] in months:
                    listed = month.get("categories")
                    whole = listed is not None and (
                        since is None or category_ids <= {item["id"] for item in listed}
                    )
                    store.merge_month(month["month"], listed or [], complete=whole)
                    # An edit moves later balances too, which a delta may not repeat.
                    (unread.discard if whole else unread.add)(month["month"])
        self._position["unread_months"] = sorted(unread)
        knowledge = oldest_knowledge(list(parts.values()))
        if store.faults == faults:
            self._position |= {"structure": knowledge, "month": self._ynab.today[:7]}
        in_one_request = any("categories" in month for month in parts["months"].items if month)
        if since is not None and in_one_request and len(unread) > _FEW:
            return self._structure(None)
        return knowledge

    def _unread_months(self) -> None:
        for month in list(self._position["unread_months"]):
            faults = self._store.faults
            categories = self._ynab.month(month).get("categories")
            self._store.merge_month(month, categories or [], complete=categories is not None)
            if self._store.faults == faults:
                self._position["unread_months"].remove(month)

    def _transactions(self) -> int | None:
        types = self._store.by_id("accounts", "type")
        return self._payments(
            "transactions",
            lambda since: self._ynab.transactions(since, list(types)),
            lambda item: records.transaction(item, types),
        )

    def _payments(
        self, stream: str, fetch: Callable[[int | None], Listing], make: Callable[[Json], Json]
    ) -> int | None:
        since = self._position.get(stream)
        listing = fetch(since)
        if since is not None:
            doubtful = [item for item in listing.items if not self._join_parts(stream, item, make)]
            if len(doubtful) > _FEW:
                listing = fetch(None)
            else:
                for item in doubtful:
                    item.update(self._ynab.transaction(stream, item["id"]))
        faults = self._store.faults
        self._store.merge(stream, listing, make)
        # Left where it was, a delta brings the item that could not be read once more.
        if self._store.faults == faults and listing.knowledge is not None:
            self._position[stream] = listing.knowledge
        return listing.knowledge

    def _join_parts(self, stream: str, item: Json, make: Callable[[Json], Json]) -> bool:
        """Add the parts of a split that a delta left out. False if the result is in doubt."""
        with suppress(*MALFORMED, ValueError):  # The merge will report it.
            if item.get("deleted"):
                return True
            given = item.get("subtransactions") or []
            stored = self._store.rows.get(stream, item)
            before = stored.data["subtransactions"] if stored and not stored.deleted else []
            parts = {part["id"]: part for part in [*before, *given]}
            item["subtransactions"] = list(parts.values())
            if stored and before and not given:
                still_split = stored.data["category_id"] == item.get("category_id")
                return still_split and records.adds_up(make(item))
            return records.adds_up(make(item))
        return True
