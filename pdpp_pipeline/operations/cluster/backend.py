"""The backend of a home that is one of a cluster's working copies."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from pdpp_pipeline.errors import PdppError, explain
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.backend import DAGSTER_SETTINGS, Backend, Prompts
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.operations.cluster import access, shared_prompts
from pdpp_pipeline.operations.cluster.dagster_runs import ClusterWorkers
from pdpp_pipeline.operations.cluster.dagster_settings import for_cluster
from pdpp_pipeline.operations.cluster.holding import hold_of, holding, is_leased
from pdpp_pipeline.operations.cluster.membership import cluster_of, cluster_settings
from pdpp_pipeline.operations.cluster.refreshing import refresh
from pdpp_pipeline.operations.cluster.shared_inbox import SharedInbox
from pdpp_pipeline.operations.cluster.shared_secrets import SharedSecrets
from pdpp_pipeline.operations.cluster.shared_settings import exchange_settings
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.store.traces.store import Trace

_SECONDS_BETWEEN_REFRESHES = 5


class ClusterBackend(Backend):
    private_variables = access.VARIABLES

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.workers = ClusterWorkers(home)

    def lock(self, connection: str, wait: float) -> AbstractContextManager[None]:
        return holding(self.home, connection, wait)

    def is_locked_elsewhere(self, connection: str) -> bool:
        return is_leased(self.home, connection)

    def ledger_lock(self, connection: str) -> AbstractContextManager[None]:
        """Only the holder of a lease can change a cluster's ledger."""
        return locked(self.home, connection)

    def commit(self, connection: str) -> None:
        hold_of(self.home, connection).commit()

    @contextmanager
    def recording(self, run_id: str, prompts: Prompts, stop: threading.Event) -> Iterator[None]:
        trace = Trace(self.home, run_id)
        hold = hold_of(self.home, trace.connection)
        relay = shared_prompts.relaying(cluster_of(self.home), hold.lease, prompts)
        with relay, hold.recording(trace, stop):
            yield

    def commit_trace(self, run_id: str) -> None:
        trace = Trace(self.home, run_id)
        hold_of(self.home, trace.connection).pusher.push_run(trace)

    def refresh(self) -> list[str]:
        return refresh(self.home.open())

    def keep_fresh(
        self, stop: threading.Event, say: Callable[[str], None], recover: bool = False
    ) -> None:
        """So that what is forgotten leaves an idle machine too. An outage is reported once."""

        def repeat() -> None:
            told = None
            while not stop.wait(_SECONDS_BETWEEN_REFRESHES):
                try:
                    (finish_interrupted_work if recover else refresh)(self.home)
                    told = None
                except (PdppError, OSError) as error:
                    if (problem := explain(error)) != told:
                        say(told := problem)

        threading.Thread(target=repeat, daemon=True).start()

    def exchange_settings(self, removed: set[str] | None = None) -> None:
        exchange_settings(cluster_of(self.home), removed)

    def shared_manifest(self, connection: str) -> Path | None:
        path = self.home.shared_manifests / f"{connection}.json"
        return path if path.exists() else None

    def secrets(self, connection: str) -> SharedSecrets:
        return SharedSecrets(cluster_of(self.home), connection)

    def inbox(self, connection: str) -> SharedInbox:
        return SharedInbox(self.home, connection, cluster_of(self.home))

    def remote_question(self, connection: str) -> Json | None:
        return shared_prompts.posted_question(cluster_of(self.home), connection)

    def answer_remotely(self, connection: str, answer: Json) -> tuple[int, str | None]:
        return shared_prompts.send_answer(cluster_of(self.home), connection, answer)

    @property
    def dagster_folder(self) -> Path:
        return self.home.cluster / "dagster"

    def prepare_dagster(self) -> None:
        path = self.dagster_folder / "dagster.yaml"
        content = for_cluster(self.home, DAGSTER_SETTINGS)
        if not path.exists() or path.read_bytes() != content:
            self.home.cluster.mkdir(mode=0o700, exist_ok=True)
            write_file(path, content)

    def service_environment(self) -> dict[str, str]:
        """What Celery needs, once its broker is known to answer."""
        from pdpp_pipeline.operations.cluster.broker import require_broker

        require_broker(settings := cluster_settings(self.home))
        return access.celery_environment(settings)
