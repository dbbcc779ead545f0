"""`pdpp accept`."""

from typing import get_args

import click

from pdpp_pipeline.api.syncing import show_in_dagster
from pdpp_pipeline.cli.common import home_option, named_connection, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection, suggestion
from pdpp_pipeline.home.settings.file import editing
from pdpp_pipeline.home.settings.model import CheckName


@click.command()
@click.argument("name")
@click.argument("check", type=click.Choice(get_args(CheckName)), metavar="CHECK")
@click.option("--stream", help="Only in this stream.")
@click.option("--field", help="Only for this field, or this path of an unrecognised part.")
@click.option("--id", "identifier", help="Only this gap, source total, year or run.")
@click.option("--reason", required=True, help="Why the finding is all right.")
@home_option
def accept(
    name: str,
    check: str,
    stream: str | None,
    field: str | None,
    identifier: str | None,
    reason: str,
) -> None:
    """Accept a finding in pdpp.toml. It stays visible as accepted."""
    connection = named_connection(name)
    streams = connection.manifest.streams
    if stream not in (None, "_trace", *streams):
        raise UsageError(f"{name} has no stream {stream!r}. {suggestion(stream or '', streams)}")
    add_acceptance(
        connection, check=check, stream=stream, field=field, id=identifier, reason=reason
    )
    show_in_dagster(named_connection(name))  # Loaded again, with the acceptance.


def add_acceptance(connection: Connection, **entry: str | None) -> None:
    if not (entry["reason"] or "").strip():
        raise UsageError("Give a reason, for whoever reads the audit later.")
    given = {key: value for key, value in entry.items() if value is not None}
    with editing(connection.home) as connections:
        table = connections[connection.name]
        if "accept" in table:
            table["accept"].append(given)
        else:
            table["accept"] = [given]
    say(f"Accepted in {connection.home.config}.")
