"""What the owner, or a schedule, wants of one run."""

from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.store.traces.store import RunKind


@dataclass(frozen=True)
class RunRequest:
    full: bool = False
    streams: tuple[str, ...] | None = None
    years: tuple[int, int] | None = None  # A backfill, first to last.
    except_years: frozenset[int] = frozenset()  # Those in between that were not chosen.
    with_untimed: bool = False  # A backfill that also collects the streams with no time.
    refetch_frozen: bool = False
    ignore_login_limit: bool = False
    retried_gaps: tuple[str, ...] = ()
    trigger: str = "owner"
    dagster_run_id: str | None = None
    record_http: bool = False
    cassette: Path | None = None
    deliveries: tuple[Json, ...] = ()

    @property
    def kind(self) -> RunKind:
        if self.deliveries:
            return "webhook"
        return "backfill" if self.years else "full" if self.full else "sync"
