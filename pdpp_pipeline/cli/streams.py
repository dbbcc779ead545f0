"""`pdpp streams` and `pdpp schema`."""

from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, print_json, print_table, say
from pdpp_pipeline.errors import PdppError

if TYPE_CHECKING:
    from pdpp_pipeline.home.settings.connection import Connection
    from pdpp_pipeline.reading.catalog import StreamInfo


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@json_option
@home_option
def streams(names: tuple[str, ...], as_json: bool) -> None:
    """List the streams, with their trust tier and coverage."""
    from pdpp_pipeline.reading.catalog import list_streams

    connections, status = common.usable_connections(names)
    statuses, listed = [status], list["StreamInfo"]()
    for connection in connections:
        try:
            infos = list_streams(connection)
        except PdppError as error:
            common.tell(f"Error: {error}")
            statuses.append(error.exit_code)
            continue
        if not as_json:
            say("\n" * bool(listed) + _heading(connection))
            rows = [
                (
                    f"{i.connection}.{i.stream}",
                    i.rows if i.available else None,
                    _coverage(connection, i),
                )
                for i in infos
            ]
            print_table(["stream", "rows", "coverage"], rows, colour=False)
        listed += infos
    if as_json:
        print_json(listed)
    elif not connections and status == common.OK:
        say("There are no connections yet. Add one with `pdpp add`, or try `pdpp demo`.")
    common.finish(*statuses)


@click.command()
@click.argument("address", metavar="NAME.STREAM")
@json_option
@home_option
def schema(address: str, as_json: bool) -> None:
    """Show a stream's fields, key, trust tier and coverage."""
    from pdpp_pipeline.home.text import counted
    from pdpp_pipeline.reading.catalog import schema_of
    from pdpp_pipeline.reading.scope import Scope

    stream = Scope(common.current_home()).stream(address)
    found = schema_of(stream)
    if as_json:
        print_json(found)
        return
    say(_heading(stream.connection))
    size = counted(found.rows, "row")
    say(f"{found.table}: {size}, {found.semantics}. {found.description or ''}".strip())
    if stream.declared:
        say(f"Coverage: {_coverage(stream.connection, found)}")
    rows = []
    for field in found.fields:
        roles = {
            "key": field.name in found.primary_key,
            "time": field.name == found.time_field,
            "required": field.required,
            "searchable": field.searchable,
        }
        notes = ", ".join(role for role, applies in roles.items() if applies)
        rows.append((field.name, field.type, notes, field.description))
    print_table(["field", "type", "notes", "description"], rows, colour=False)


def _heading(connection: "Connection") -> str:
    from pdpp_pipeline.store.trust import trust_of

    return f"{connection.name} ({connection.manifest.display_name}): {trust_of(connection).summary}"


def _coverage(connection: "Connection", info: "StreamInfo") -> str:
    from pdpp_pipeline.checks.completeness import coverage_text

    if not info.available:
        return f"not available. {info.description or ''}".strip()
    declared = connection.manifest.streams.get(info.stream)
    return coverage_text(declared).removeprefix("Coverage: ") if declared else str(info.description)
