"""`pdpp cursor`."""

import json

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say

_SHOWN_CHARS = 300


@click.group()
@home_option
def cursor() -> None:
    """Show, reset or rewind the cursors that syncs resume from."""


@cursor.command()
@click.argument("name")
@json_option
@home_option
def show(name: str, as_json: bool) -> None:
    """Show each stream's cursor, and the run that set it."""
    from pdpp_pipeline.store.ledger.cursors import stored_cursors
    from pdpp_pipeline.store.ledger.database import open_ledger

    with open_ledger(common.named_connection(name).home, name) as ledger:
        cursors = stored_cursors(ledger).values()
    if as_json:
        documents = [{"stream": c.stream, "run_id": c.run_id, "cursor": c.value} for c in cursors]
        click.echo(json.dumps(documents, indent=2))
        return
    for stored in cursors:
        cut = "... (--json gives all)" if len(stored.json) > _SHOWN_CHARS else ""
        say(f"{stored.stream} (from {stored.run_id}): {stored.json[:_SHOWN_CHARS]}{cut}")
    if not cursors:
        say(f"{name} has no cursor, so its next sync collects everything.")


@cursor.command()
@click.argument("name")
@click.argument("stream")
@home_option
def reset(name: str, stream: str) -> None:
    """Drop one stream's cursor. No row changes."""
    from pdpp_pipeline.runs.actions import reset_cursor

    reset_cursor(common.named_connection(name), stream)
    say(f"The next sync of {name} collects {stream} from the start.")


@cursor.command()
@click.argument("name")
@click.argument("run_id")
@home_option
def rewind(name: str, run_id: str) -> None:
    """Set the cursors to what they were after an earlier run. No row changes."""
    from pdpp_pipeline.runs.actions import rewind

    rewind(common.named_connection(name), run_id)
    say(f"The next sync of {name} goes on from where {run_id} ended.")
