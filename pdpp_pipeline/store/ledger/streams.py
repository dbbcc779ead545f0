"""What all runs together have done to each stream."""

from collections.abc import Iterator, Mapping
from datetime import datetime

import msgspec

from pdpp_pipeline.store.account import Account, StreamLanding
from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.schema import streams

_FIRST_POSITIONS = 5


class Place(msgspec.Struct, frozen=True, order=True):
    run_id: str
    offset: int


class FullCollection(msgspec.Struct):
    run_id: str
    inserted: int
    updated: int
    missing: int
    incremental_runs_before: int

    @property
    def found_what_was_missed(self) -> bool:
        return bool(self.incremental_runs_before and (self.inserted or self.updated))


class StreamFacts(msgspec.Struct, omit_defaults=True):
    stream: str
    by_year: dict[int, Account] = {}
    sent: int = 0  # As the protocol counted them, apart from the lake's own count in `by_year`.
    lost: int = 0  # Rejections that no later full collection has made good.
    first_lost: list[Place] = []
    differing_repeats: int = 0
    ignored_deletes: int = 0
    left_out: dict[str, int] = {}
    incremental_runs: int = 0  # Since the last full collection.
    last_full: FullCollection | None = None
    synced_at: datetime | None = None  # A backfill or an import does not move it.

    @property
    def total(self) -> Account:
        return sum(self.by_year.values(), Account())

    def add(self, run_id: str, landing: StreamLanding, sent: int, is_whole: bool) -> None:
        """`is_whole` says that the run collected the stream from nothing, with no range."""
        self.sent += sent
        for year, account in landing.by_year.items():
            self.by_year[year] = self.by_year.get(year, Account()) + account
        if is_whole and sent:
            self.lost, self.first_lost = 0, []
        self.lost += landing.lost
        places = [Place(run_id, at.offset) for at in landing.first_lost]
        self.first_lost = [*self.first_lost, *places][:_FIRST_POSITIONS]
        self.differing_repeats += landing.differing_repeats
        self.ignored_deletes += landing.ignored_deletes
        if landing.missing is not None:
            total = landing.total
            self.last_full = FullCollection(
                run_id, total.inserted, total.updated, landing.missing, self.incremental_runs
            )
            self.incremental_runs = 0

    def remarks(self, run_id: str, landing: StreamLanding) -> Iterator[str]:
        """About the run that was just added."""
        if landing.differing_repeats:
            yield (
                f"{self.stream} is append-only, yet {landing.differing_repeats} repeats differ."
                " The first record stands, and they are among the earlier versions."
            )
        if landing.ignored_deletes:
            yield f"{self.stream} is append-only: {landing.ignored_deletes} deletes were ignored."
        full = self.last_full
        if full and full.run_id == run_id and full.found_what_was_missed:
            yield missed_by_incremental_runs(self.stream, full)


def missed_by_incremental_runs(stream: str, full: FullCollection) -> str:
    return (
        f"The full collection of {stream} found {full.inserted} new and {full.updated} changed"
        f" records. Unless they date from after the last sync, the incremental runs missed them;"
        f" they have _run_id {full.run_id}."
    )


def stream_facts(ledger: Ledger) -> dict[str, StreamFacts]:
    return {f.stream: f for f in ledger.documents(ledger.select(streams), StreamFacts)}


def store_stream_facts(ledger: Ledger, facts: Mapping[str, StreamFacts]) -> None:
    ledger.clear(streams)
    ledger.put(streams, [{"stream": stream, "document": f} for stream, f in facts.items()])
