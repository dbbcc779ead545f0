"""Where each record went."""

from msgspec import Struct

from pdpp_pipeline.protocol.report import Position

OUTCOMES = ("inserted", "updated", "unchanged", "deleted", "rejected")


class Account(Struct):
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    rejected: int = 0
    growth: int = 0  # Of the live rows. An update can move a row to another year.

    @property
    def received(self) -> int:
        return self.inserted + self.updated + self.unchanged + self.deleted + self.rejected

    def __add__(self, other: "Account") -> "Account":
        return Account(*(getattr(self, f) + getattr(other, f) for f in self.__struct_fields__))

    def counts(self) -> dict[str, int]:
        return {"received": self.received} | {name: getattr(self, name) for name in OUTCOMES}


class KeySet(Struct, frozen=True):
    """Stands for a set of keys: equal sets give equal values."""

    count: int
    digest: str


class StreamLanding(Struct, omit_defaults=True):
    """What landing one run did to one stream."""

    by_year: dict[int, Account] = {}
    differing_repeats: int = 0  # In an append-only stream.
    ignored_deletes: int = 0  # Likewise.
    lost: int = 0  # Rejected, although the owner wanted them.
    first_lost: list[Position] = []
    missing: int | None = None  # Earlier keys that a full collection lacked; None if not full.
    keys_by_year: dict[int, KeySet] = {}  # The keys that the run left live, when asked for.

    @property
    def total(self) -> Account:
        return sum(self.by_year.values(), Account())

    def year(self, year: int) -> Account:
        return self.by_year.setdefault(year, Account())
