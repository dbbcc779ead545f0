"""The owner of an import at a terminal: progress bars, questions, and the plan to approve."""

import re
import sys
from typing import Self

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from pdpp_pipeline.api.importing import Imported, Owner
from pdpp_pipeline.api.syncing import Synced
from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import say, tell
from pdpp_pipeline.cli.import_report import Report, wrapped
from pdpp_pipeline.cli.sync import run_one
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.operations.importing.planning import Plan, Question
from pdpp_pipeline.runs.request import RunRequest


class Terminal(Owner):
    def __init__(self, report: Report, *, yes: bool, dry_run: bool, quiet: bool) -> None:
        self._report, self._quiet = report, quiet
        self._needs_approval = not (yes or dry_run)
        self._asks = self._needs_approval and sys.stdin.isatty()
        self._statuses: dict[str, int] = {}
        console = Console(stderr=True)
        self._bar = Progress(
            *(TextColumn("{task.description}"), BarColumn(bar_width=24)),
            *(TaskProgressColumn(), TimeElapsedColumn()),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("Listing files", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()

    def _end_bar(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def progress(self, doing: str, done: int, total: int) -> None:
        self._bar.update(self._task, description=doing, completed=done, total=total)

    def answer(self, question: Question) -> str | None:
        if not self._asks:
            return None
        self._end_bar()
        tell(wrapped(f"{self._report.short(question.path)}: {question.text}"))
        numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
        for number, choice in numbered.items():
            tell(f"  {number}  {choice}")
        prompt = "A number above, or a name" if numbered else "The account"
        while True:
            typed = click.prompt(
                f"{prompt} (Enter if you don't know)", "", show_default=False, err=True
            )
            answer: str = numbered.get(typed.strip(), typed.strip().lower())
            if not answer or re.fullmatch(question.pattern, answer):
                tell("")
                return answer or None
            tell("That is not of the form asked for.")

    def approves(self, plan: Plan) -> bool:
        self._end_bar()
        if not self._quiet:
            self._report.show_plan(plan)
        if plan.to_sync and self._needs_approval:
            if not self._asks:
                raise UsageError("There is no terminal to ask on. Add --yes to go on.")
            click.confirm("Go on?", default=True, abort=True, err=True)
            tell("")
        return True

    def sync(self, connection: Connection) -> Synced:
        name = connection.name
        synced, self._statuses[name], self.has_stopped = run_one(name, connection, RunRequest())
        if not self._quiet:
            say(self._report.landed(name, synced))
        return synced

    def statuses(self, imported: Imported) -> list[int]:
        unstarted = [self._statuses.get(name, common.FAILED) for name in imported.synced]
        return [*unstarted, common.FAILED if self.has_stopped else common.OK]
