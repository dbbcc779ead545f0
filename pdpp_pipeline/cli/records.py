"""`pdpp records` and `pdpp changes`."""

import shutil
import sys
from collections.abc import Sequence
from typing import Any

import click

from pdpp_pipeline.cli.common import current_home, home_option, json_option, print_table, say, tell

_CELL_CHARACTERS, _NARROWEST_COLUMN = 60, 16
_limit_option = click.option(
    "--limit", type=click.IntRange(min=1), default=100, show_default=True, help="Rows in a page."
)


@click.command()
@click.argument("address", metavar="NAME.STREAM")
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="'FIELD>=VALUE'",
    help="With = != < <= > or >=. All filters must hold.",
)
@_limit_option
@click.option("--cursor", metavar="C", help="The next_cursor of the page before.")
@json_option
@home_option
def records(
    address: str, filters: tuple[str, ...], limit: int, cursor: str | None, as_json: bool
) -> None:
    """Show a page of a stream's records.

    Later pages show the stream as it was at the first, whatever has landed since.
    """
    from pdpp_pipeline.reading.encoding import to_json
    from pdpp_pipeline.reading.pages import read_records
    from pdpp_pipeline.reading.scope import Scope

    page = read_records(Scope(current_home()).stream(address), filters, limit, cursor or None)
    if as_json:
        click.echo(to_json(page).encode())
        return
    _show([_fields(row) for row in page.data], "No records.")
    if page.next_cursor:
        tell(f"There is more: add --cursor {page.next_cursor}")


@click.command()
@click.argument("address", metavar="NAME.STREAM")
@click.option("--since", metavar="TOKEN", help="An earlier next_token. Without it, everything.")
@_limit_option
@json_option
@home_option
def changes(address: str, since: str | None, limit: int, as_json: bool) -> None:
    """Show what changed since a token, deletes included."""
    from pdpp_pipeline.reading.encoding import to_json
    from pdpp_pipeline.reading.pages import read_changes
    from pdpp_pipeline.reading.scope import Scope

    page = read_changes(Scope(current_home()).stream(address), since or None, limit)
    if as_json:
        click.echo(to_json(page).encode())
        return
    rows = [{"_op": c.op, "_key": c.key, **_fields(c.record or {})} for c in page.data]
    _show(rows, "No changes.")
    tell(f"{'There is more' if page.has_more else 'Next time'}: use --since {page.next_token}")


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    """The declared ones, and what was rescued if anything was."""
    from pdpp_pipeline.store.lake.layout import VISIBLE_COLUMNS

    return {
        name: value
        for name, value in row.items()
        if name not in VISIBLE_COLUMNS or (name == "_rescued" and value is not None)
    }


def _show(rows: Sequence[dict[str, Any]], when_empty: str) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not rows:
        say(when_empty)
    elif (
        sys.stdout.isatty() and len(names) * _NARROWEST_COLUMN > shutil.get_terminal_size().columns
    ):
        width = max(map(len, names))
        for row in rows:
            lines = (f"{n:{width}}  {_cell(v)}" for n, v in row.items() if v is not None)
            say("\n".join(lines) + "\n")
    else:
        print_table(names, ([_cell(row.get(name)) for name in names] for row in rows), colour=False)


def _cell(value: Any) -> Any:
    from pdpp_pipeline.reading.encoding import to_json

    if value is None or type(value) in (int, float):
        return value
    text = " ".join((value if isinstance(value, str) else to_json(value).strip('"')).split())
    return text if len(text) <= _CELL_CHARACTERS else f"{text[: _CELL_CHARACTERS - 1]}…"
