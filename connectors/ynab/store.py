"""One plan's rows in the index, and how a full or a delta reply changes them."""

from collections.abc import Callable, Iterator

import msgspec

from ..kit import Index, Json, Reading, Rows, encode
from . import records
from .endpoints import Listing

# A delta leaves out unchanged accounts, and each day's snapshot needs them all.
SCHEMA = "CREATE TABLE balances (account_id TEXT PRIMARY KEY, figures BLOB NOT NULL)"
MALFORMED = (KeyError, TypeError, AttributeError)


class PlanStore:
    def __init__(self, index: Index, rows: Rows, budget_id: str) -> None:
        self.budget_id, self.rows = budget_id, rows
        self.ground = f"plan {budget_id}"
        self.faults = 0
        self._run, self._db = index.run, index.db
        self._unrecognised = index.unrecognised

    def live(self, stream: str, family: str = "") -> list[Json]:
        stored = self.rows.family(stream, self.budget_id + family)
        return [row.data for row in stored if not row.deleted]

    def by_id(self, stream: str, field: str) -> dict[str, str]:
        return {row["id"]: row[field] for row in self.live(stream)}

    def merge(
        self, stream: str, listing: Listing, make: Callable[[Json], Json], family: str = ""
    ) -> None:
        """Absence deletes only in a complete reply of which every item could be read."""
        present, faults = set(), self.faults
        # An item that cannot be read holds its position back, so each reply has it again.
        unit = f"malformed {stream} {self.budget_id}{family}"
        malformed = self._unrecognised.reading(unit, self.ground)
        owner = {} if stream == "budgets" else {"budget_id": self.budget_id}
        for number, item in enumerate(listing.items, 1):
            try:
                if item.get("deleted") and "id" in item and not family:
                    self.rows.delete(stream, item)  # It may have lost its other fields.
                    continue
                record = make(item) | owner | {"deleted": False}
            except MALFORMED:
                self._malformed(stream, item, number, malformed)
                continue
            if item.get("deleted"):
                self.rows.delete(stream, record)
            else:
                self.rows.put(stream, record, family=self.budget_id + family)
                present.add(record["id"])
        if listing.complete and faults == self.faults:
            for row in self.live(stream, family):
                if row["id"] not in present:
                    self.rows.delete(stream, row)

    def merge_structure(self, parts: dict[str, Listing]) -> None:
        self.merge("payees", parts["payees"], records.payee)
        self.merge("payee_locations", parts["payee_locations"], records.payee_location)
        self.merge("accounts", parts["accounts"], self._account)
        self.merge("category_groups", parts["category_groups"], records.category_group)
        groups = self.by_id("category_groups", "name")
        self.merge("categories", parts["categories"], lambda item: records.category(item, groups))
        self.merge("months", parts["months"], lambda item: records.month(item, self.budget_id))
        for row in self.rows.family("months", self.budget_id):
            if row.deleted:
                self.merge_month(row.data["month"], [], complete=True)

    def merge_month(self, month: str, categories: list[Json], *, complete: bool) -> None:
        groups = self.by_id("category_groups", "name")
        self.merge(
            "month_categories",
            Listing(categories, None, complete),
            lambda item: records.month_category(item, self.budget_id, month, groups),
            family=f":{month}",
        )

    def balances(self) -> Iterator[tuple[Json, Json]]:
        """Each live account, with the balances that YNAB last gave for it."""
        query = "SELECT figures FROM balances WHERE account_id = ?"
        for account in self.live("accounts"):
            (balances,) = self._db.execute(query, (account["id"],)).fetchone()
            yield account, msgspec.json.decode(balances)

    def snapshot_balances(self, day: str) -> None:
        for account, balances in self.balances():
            owners = {"account_id": account["id"], "budget_id": self.budget_id}
            snapshot = {"id": f"{account['id']}:{day}", **owners, "observed_on": day, **balances}
            self.rows.put("account_stats", snapshot)

    def _account(self, item: Json) -> Json:
        record, balances = records.account(item), encode(records.balances(item))
        self._db.execute("INSERT OR REPLACE INTO balances VALUES (?, ?)", (record["id"], balances))
        return record

    def _malformed(self, stream: str, item: object, number: int, reading: Reading) -> None:
        self.faults += 1
        known = item.get("id") if isinstance(item, dict) else None
        place = f"id {known}" if known else f"item {number}"
        has_key = isinstance(known, str) and stream != "month_categories"
        reading.keep(stream, item, place, (stream, {"id": known} if has_key else {}))
        self._run.skip(
            stream,
            "malformed_item",
            "An item in YNAB's reply lacks a field that it must have. "
            "It is asked for again on every sync; please report it if it stays.",
            ground=self.ground,
            locator=place,
            hint="retry_on_connector_upgrade",
        )
