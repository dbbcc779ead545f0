"""Giving back the space that a home no longer needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import duckdb
import pyarrow as pa

from pdpp_pipeline.errors import BusyError, PdppError, UsageError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.operations.housekeeping.compaction import compact_tables, vacuum_tables
from pdpp_pipeline.operations.housekeeping.expiry import expire_runs
from pdpp_pipeline.operations.housekeeping.leftovers import remove_leftovers, shared_leftovers
from pdpp_pipeline.operations.housekeeping.thinning import thin_traces
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.expiry import finish_expiry
from pdpp_pipeline.runs.rebuild import refuse_newer_tables
from pdpp_pipeline.runs.recovery import recover
from pdpp_pipeline.store.inventory import (
    compact_ledger,
    forget_marker,
    kept_pages,
    remove,
    stored_connections,
)

READERS_GRACE = timedelta(hours=1)
_QUIET_RUNS_STAY = timedelta(hours=1)
_LONGEST_DAYS = 36_500


@dataclass(frozen=True)
class Retention:
    now: datetime
    keep_days: float

    @classmethod
    def of(cls, home: Home, now: datetime, keep_days: float | None = None) -> "Retention":
        return cls(now, read_config(home).settings.keep_days if keep_days is None else keep_days)

    @property
    def old(self) -> datetime:
        return self.now - timedelta(days=min(_LONGEST_DAYS, self.keep_days))

    @property
    def quiet(self) -> datetime:
        """Runs that changed nothing go much sooner: each may hold a large cursor twice."""
        return max(self.old, self.now - _QUIET_RUNS_STAY)


@dataclass
class Pruned:
    connection: str
    runs_expired: int = 0
    traces_dropped: int = 0
    files_compacted: int = 0
    files_vacuumed: int = 0
    leftovers: int = 0
    pages_dropped: int = 0
    bytes_freed: int = 0
    busy: bool = False
    error: str | None = None

    @property
    def summary(self) -> str:
        if self.busy:
            return "left for the next time, since a run is in progress."
        done = [
            (self.runs_expired, "expired", "run"),
            (self.traces_dropped, "dropped the .jsonl of", "archived trace"),
            (self.files_compacted, "compacted away", "small file"),
            (self.files_vacuumed, "vacuumed", "unused file"),
            (self.leftovers, "removed", "leftover"),
            (self.pages_dropped, "removed", "kept page"),
        ]
        parts = [f"{verb} {counted(count, noun)}" for count, verb, noun in done if count]
        return f"{', '.join(parts) or 'nothing was pruned'}."


@dataclass
class PruneReport:
    connections: list[Pruned] = field(default_factory=list)
    shared_leftovers: int = 0
    dagster_runs_expired: int = 0
    bytes_freed: int = 0


def prune(
    home: Home,
    retention: Retention,
    names: Sequence[str] = (),
    inform: Callable[[str], None] = lambda _: None,
    wait: float = 2,
) -> PruneReport:
    """One connection's trouble does not stop the others. `wait` is for each one's lock."""
    stored = stored_connections(home)
    for name in set(names).difference(stored):
        if name not in (known := {*stored, *read_config(home).connections}):
            raise UsageError(f"There is no connection {name!r}. {suggestion(name, known)}")
    report = PruneReport([Pruned(name) for name in dict.fromkeys(names or stored)])
    for pruned in report.connections:
        try:
            with storage_errors(home.root), locked(home, pruned.connection, wait):
                _prune(home, pruned, retention, inform)
        except BusyError:
            pruned.busy = True
        except PdppError as error:
            pruned.error = str(error)
        except (duckdb.Error, pa.ArrowException, ValueError):  # Their messages can quote values.
            pruned.error = "One of its files is damaged. `pdpp doctor --deep` says which."
    stale = shared_leftovers(home, retention.now - timedelta(days=1))
    report.shared_leftovers = len(stale)
    report.bytes_freed = remove(stale) + sum(p.bytes_freed for p in report.connections)
    if any(pruned.runs_expired for pruned in report.connections):
        compact_ledger(home)
    return report


def _prune(home: Home, pruned: Pruned, retention: Retention, inform: Callable[[str], None]) -> None:
    name = pruned.connection
    if forget_marker(home, name).exists():
        raise PdppError("A `pdpp forget` was interrupted. Run it again to finish it.")
    refuse_newer_tables(home, name)
    pruned.runs_expired, pruned.bytes_freed = finish_expiry(home, name)
    recover(home, name, inform)
    pruned.leftovers, freed = remove_leftovers(home, name)
    pruned.bytes_freed += freed
    pages = [p for p in kept_pages(home, name) if p.stat().st_mtime <= retention.old.timestamp()]
    pruned.pages_dropped = len(pages)
    pruned.bytes_freed += remove(pages)
    # What only frees space comes before what needs some, so that a full disk can be fixed.
    pruned.files_vacuumed, freed = vacuum_tables(home, name, retention.now - READERS_GRACE)
    pruned.bytes_freed += freed
    expired, freed = expire_runs(home, name, retention.quiet, retention.now)
    pruned.runs_expired += expired
    pruned.bytes_freed += freed
    archive_runs(home, name)
    pruned.traces_dropped, freed = thin_traces(home, name, retention.old)
    pruned.bytes_freed += freed
    pruned.files_compacted = compact_tables(home, name)
