"""The backend: where a home keeps its locks, settings, secrets and inbox, and how work commits.

This one is the default, for a home that is all on one machine. A cluster has a subclass, and
`Home.backend` chooses.
"""

import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.inbox import Inbox
from pdpp_pipeline.home.settings.secrets import SecretStore
from pdpp_pipeline.protocol.schemas import Json

DAGSTER_SETTINGS = b"""\
# Written by pdpp when it is missing. You may edit it.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 4
  pools:
    granularity: run
    default_limit: 1
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 30
"""


class Prompts(Protocol):
    """A run's open question to the owner."""

    @property
    def question(self) -> Json | None: ...

    def take(self, answer: Json) -> Json: ...


class Workers(Protocol):
    """The processes on other machines that carry out Dagster runs."""

    def liveness(self) -> dict[str, bool]:
        """Each run that a worker has taken and not finished, and whether that worker lives."""

    def dismiss(self, run_id: str) -> None:
        """Drops the claim of a worker that has died."""


class Backend:
    private_variables: Collection[str] = ()  # No manifest can have these passed on.
    workers: Workers | None = None

    def __init__(self, home: Home) -> None:
        self.home = home

    # Locks and commits

    def lock(self, connection: str, wait: float) -> AbstractContextManager[None]:
        """What the connection's lock takes beyond this machine's lock file. Leaving it commits."""
        if self.home.membership.exists():
            self.home.membership.unlink()  # It has left its cluster, which must not undo this work.
        return nullcontext()

    def is_locked_elsewhere(self, connection: str) -> bool:
        return False

    def ledger_lock(self, connection: str) -> AbstractContextManager[None]:
        """For a small change to the ledger, which SQLite's own lock covers even during a run."""
        self.home.require_writable()
        return nullcontext()

    def commit(self, connection: str) -> None:
        """Publishes the work so far. The caller holds the lock."""

    def recording(
        self, run_id: str, prompts: Prompts, stop: threading.Event
    ) -> AbstractContextManager[None]:
        """Around a connector's process. `stop` is set if the lock is lost."""
        return nullcontext()

    def commit_trace(self, run_id: str) -> None:
        """Publishes a trace that has ended, so that it can be landed whole after a crash."""

    def refresh(self) -> list[str]:
        """Fetches what others have committed. Returns the connections that they left unfinished."""
        return []

    def keep_fresh(
        self, stop: threading.Event, say: Callable[[str], None], recover: bool = False
    ) -> None:
        """Refreshes in the background until `stop`."""

    # Settings, secrets and webhook deliveries

    def exchange_settings(self, removed: set[str] | None = None) -> None:
        """Before and after an edit of pdpp.toml. `removed` names the connections that it lost."""

    def shared_manifest(self, connection: str) -> Path | None:
        """The manifest that counts in place of the file that pdpp.toml names."""
        return None

    def secrets(self, connection: str) -> SecretStore:
        return SecretStore(self.home, connection)

    def inbox(self, connection: str) -> Inbox:
        return Inbox(self.home, connection)

    # The prompt of a run on another machine

    def remote_question(self, connection: str) -> Json | None:
        return None

    def answer_remotely(self, connection: str, answer: Json) -> tuple[int, str | None] | None:
        """A status as in HTTP, and any refusal. None when there is nowhere to send it."""
        return None

    # Dagster

    @property
    def dagster_folder(self) -> Path:
        return self.home.root / "dagster"

    def prepare_dagster(self) -> None:
        """Writes the instance's settings, which needs no Dagster."""
        if not (path := self.dagster_folder / "dagster.yaml").exists():
            write_file(path, DAGSTER_SETTINGS)

    def service_environment(self) -> dict[str, str]:
        """For the processes that launch or carry out Dagster runs."""
        return {}
