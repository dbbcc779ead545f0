"""A run in the caller's own process. The connector starts first, and Dagster loads meanwhile.

The calling thread collects, since it hears the signals and holds the locks. A second thread carries
out the Dagster run, whose step waits for what was collected.
"""

import dataclasses
import importlib
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any

from pdpp_pipeline.assets.collection import Caller, Collected, collect, concluded
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.report import Report
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.process.interrupts import deferred_interrupts
from pdpp_pipeline.runs.request import RunRequest

_Message = Callable[[Observer], None] | Collected | PdppError


def run_in_process(connection: Connection, caller: Caller) -> None:
    """Fills in the caller's result and findings."""
    request = dataclasses.replace(caller.request, dagster_run_id=str(uuid.uuid4()))
    observer = caller.observer or Observer()
    with locked(connection.home, connection.name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Dagster's notes on its own previews.
        with _DagsterRun(connection, request, observer) as run:
            collected = collect(connection, request, run)
            run.wait_until_loaded()
            with concluded(connection, collected, run):
                run.report(collected)
    for sentence in collected.still_missing:
        observer.warn(sentence)
    *caller.earlier_results, caller.result = collected.results
    caller.findings, caller.refused = collected.findings or [], collected.refused


class _DagsterRun(Observer):
    """It stands between the collection and the caller's observer, and copies to Dagster's log."""

    def __init__(self, connection: Connection, request: RunRequest, observer: Observer) -> None:
        self._connection, self._request, self._observer = connection, request, observer
        self._thread, self._messages = ThreadPoolExecutor(1), SimpleQueue[_Message]()
        self._tasks: list[Future[Any]] = []

    def __enter__(self) -> "_DagsterRun":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with deferred_interrupts():
            if kind is not None:  # Its text could quote a record, so only the terminal gets that.
                self._messages.put(PdppError(f"The command broke off ({kind.__name__})."))
            self._thread.shutdown()

    def connector_started(self) -> None:
        self._start()
        self._observer.connector_started()

    def progress(self, batch: Batch, report: Report) -> None:
        self._observer.progress(batch, report)

    def pause_display(self, paused: bool) -> None:
        self._observer.pause_display(paused)

    def inform(self, text: str) -> None:
        self._messages.put(lambda log: log.inform(text))

    def warn(self, text: str) -> None:
        self._messages.put(lambda log: log.warn(text))
        self._observer.warn(text)

    def wait_until_loaded(self) -> None:
        """The checks load pydantic too, and two threads that import one package can deadlock."""
        self._start()
        wait(self._tasks[:1])

    def report(self, collected: Collected) -> None:
        with deferred_interrupts():
            self._messages.put(collected)
            try:
                for task in self._tasks:
                    task.result()
            except PdppError:
                if not collected.result.failed:  # Otherwise that is why, and it says more.
                    raise

    def _start(self) -> None:
        if not self._tasks:
            load = self._thread.submit(importlib.import_module, f"{__package__}.command_run")
            self._tasks = [load, self._thread.submit(self._execute)]

    def _execute(self) -> None:
        from pdpp_pipeline.assets.command_run import execute

        execute(self._connection, self._request, self._await_collection)

    def _await_collection(self, log: Observer) -> Collected:
        while not isinstance(message := self._messages.get(), Collected):
            if isinstance(message, PdppError):
                raise message
            message(log)
        return message
