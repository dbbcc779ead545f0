"""`pdpp show`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import suggestion


@click.command()
@click.argument("table", metavar="NAME.STREAM")
@click.argument("key", nargs=-1, required=True)
@json_option
@home_option
def show(table: str, key: tuple[str, ...], as_json: bool) -> None:
    """Show the raw line behind a row, and behind each of its versions.

    KEY is the row's _key, or the parts of a compound key one after another.
    """
    from pdpp_pipeline.debugging.provenance import lines_behind
    from pdpp_pipeline.protocol.keys import canonical

    name, _, stream = table.partition(".")
    connection = common.named_connection(name)
    if stream not in connection.manifest.streams:
        hint = suggestion(stream, connection.manifest.streams)
        raise UsageError(f"{name} has no stream {stream!r}. {hint}")
    found = lines_behind(connection, stream, canonical(key))
    if not found:
        raise UsageError(
            f"{table} has never had that key. Its column _key shows how keys are written."
        )
    if as_json:
        common.print_json(found)
        return
    for entry in found:
        say(f"{entry.state}: {entry.run_id}, byte {entry.offset}\n{entry.line}\n")
