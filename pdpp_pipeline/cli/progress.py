"""A progress bar on stderr, when that is a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from pdpp_pipeline.home.text import printable
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Report
from pdpp_pipeline.protocol.times import moment_of
from pdpp_pipeline.runs.listeners import Observer


class _Bar(Observer):
    def __init__(self, bar: Progress, name: str, manifest: Manifest, years: range | None) -> None:
        self._bar, self._manifest, self._years = bar, manifest, years
        self._task = bar.add_task(name, total=len(years) if years else None, records=0, said="")
        self._years_seen: set[int] = set()

    def progress(self, batch: Batch, report: Report) -> None:
        self._bar.update(self._task, records=report.received.total())
        for _, message in batch.messages:
            if isinstance(message, wire.Progress):
                said = " ".join(printable(str(message.message or "")).split())[:60]
                self._bar.update(self._task, said=escape(said))
                if not self._years and type(message.count) is int and type(message.total) is int:
                    self._bar.update(self._task, completed=message.count, total=message.total)
        if self._years:  # A backfill advances by the years that have begun to arrive.
            for stream, records in batch.sampled.items():
                field = self._manifest.streams[stream].consent_time_field or ""
                ends = (data for data in (records.data[0], records.data[-1]) if data)
                self._years_seen |= {m.year for data in ends if (m := moment_of(data.get(field)))}
            self._bar.update(self._task, completed=len(self._years_seen.intersection(self._years)))

    def pause_display(self, paused: bool) -> None:
        self._bar.stop() if paused else self._bar.start()


@contextmanager
def progress_bar(
    name: str, manifest: Manifest, years: tuple[int, int] | None
) -> Iterator[Observer]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield Observer()
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[records]:,} records"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[said]}"),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield _Bar(bar, name, manifest, range(years[0], years[1] + 1) if years else None)
