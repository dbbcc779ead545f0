"""What all commands share: the home, exit statuses, and ways to print."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

import click
import msgspec

from pdpp_pipeline.errors import UsageError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import CONNECTION_NAME
from pdpp_pipeline.home.text import printable
from pdpp_pipeline.runs.pending import finish_interrupted_work

if TYPE_CHECKING:
    from pdpp_pipeline.home.settings.connection import Connection

OK, FAILED, WRONG_USAGE, CHECK_FAILS = 0, 1, 2, 3
_HOME = "pdpp.home"
_COLOURS = {
    **dict.fromkeys(("succeeded", "ok", "frozen"), "green"),
    **dict.fromkeys(("partial", "warn", "cancelled", "paused", "waiting"), "yellow"),
    **dict.fromkeys(("failed", "error", "broken"), "red"),
}


def _remember_home(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[_HOME] = value


home_option = click.option(
    "--home",
    metavar="DIR",
    expose_value=False,
    callback=_remember_home,
    help="The home folder. The default is PDPP_HOME, or else ./.pdpp-data.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def located_home() -> Home:
    """Without making it."""
    return Home.locate(click.get_current_context().meta.get(_HOME))


def current_home() -> Home:
    home = located_home().open()
    click.get_current_context().with_resource(storage_errors(home.root))
    finish_interrupted_work(home)
    return home


def home_of_runs() -> Home:
    """Without making it, unless its backend has runs to fetch."""
    return current_home() if (home := located_home()).backend.refresh() else home


def named_connection(name: str) -> "Connection":
    from pdpp_pipeline.home.settings.connection import load_connection

    return load_connection(current_home(), name)


def run_named(home: Home, text: str) -> str:
    """A connection's name stands for its latest run."""
    from pdpp_pipeline.store.traces.store import traces_of

    runs = traces_of(home, text) if CONNECTION_NAME.fullmatch(text) else []
    return runs[-1].run_id if runs else text


def usable_connections(names: Iterable[str]) -> tuple[list["Connection"], int]:
    """Those that load, and the exit status so far. The others are reported."""
    from pdpp_pipeline.home.settings.connection import load_connections

    loaded = load_connections(current_home(), names).values()
    broken = [entry for entry in loaded if isinstance(entry, UsageError)]
    for error in broken:
        tell(f"Error: {error}")
    usable = [entry for entry in loaded if not isinstance(entry, UsageError)]
    return usable, WRONG_USAGE if broken else OK


def finish(*statuses: int) -> NoReturn:
    """Over several connections 2 comes before 1, and 1 before 3."""
    sys.exit(next((s for s in (WRONG_USAGE, FAILED, CHECK_FAILS) if s in statuses), OK))


def pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    found = {}
    for number, text in enumerate(texts, 1):
        key, equals, value = text.partition("=")
        if not (key and equals):
            # Not quoted: it may be a password.
            raise UsageError(f"Value {number} of {option} is not of the form KEY=VALUE.")
        found[key] = value
    return found


def say(text: str = "") -> None:
    click.echo(printable(text))


def tell(text: str) -> None:
    """On stderr, which --json leaves free."""
    click.echo(printable(text), err=True)


def print_json(document: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins(document), indent=2))


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "never"


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], colour: bool = True
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        text = "" if value is None else printable(str(value))
        return Text(text, style=_COLOURS.get(text, "") if colour else "")

    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        is_numeric = any(type(row[index]) in (int, float) for row in listed)
        table.add_column(
            Text(printable(heading)), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in listed:
        table.add_row(*map(cell, row))
    # Into a pipe, no line is folded, so that grep finds what is there.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=True)
