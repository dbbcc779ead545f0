"""Listeners follow a live run: the terminal, Dagster's log, spans, the tee, attached tools."""

import sys
from collections.abc import Callable, Sequence

from pdpp_pipeline.home.text import printable
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.report import Ending, Report
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.store.results import RunResult


class Listener:
    """The events of a run, in their order. Nothing that a listener does changes what lands."""

    def began(self) -> None:
        """The trace exists."""

    def connector_started(self) -> None: ...

    def recorded(self, block: bytes) -> None:
        """Bytes of stdout, masked and not yet parsed."""

    def progress(self, batch: Batch, report: Report) -> None:
        """The batch is private data."""

    def replied(self, reply: Json) -> None:
        """The reply may hold a secret."""

    def connector_ended(self, ending: Ending) -> None: ...

    def finished(self, result: RunResult | None) -> None:
        """None means that the run broke off before its commit."""


class Observer(Listener):
    """The listener that speaks to the owner. The default is quiet but for warnings."""

    def inform(self, text: str) -> None:
        """`text` holds no record values."""

    def warn(self, text: str) -> None:
        """`text` holds no record values."""
        print(printable(text), file=sys.stderr, flush=True)

    def pause_display(self, paused: bool) -> None:
        """The terminal is needed for a prompt."""


def notify(listeners: Sequence[Listener], event: Callable[[Listener], None]) -> None:
    for listener in listeners:
        try:
            event(listener)
        except Exception as error:  # Its text could quote a record.
            who, what = type(listener).__name__.strip("_"), type(error).__name__
            print(f"The listener {who} failed ({what}). The run goes on.", file=sys.stderr)
