"""`pdpp add`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pdpp_pipeline.cli.common import current_home, home_option, pairs, say, tell
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.settings.connection import Connection


@click.command()
@click.argument("name")
@click.argument("connector", required=False)
@click.option(
    "--set", "values", multiple=True, metavar="KEY=VALUE", help="An option or a credential."
)
@click.option("--manifest", metavar="FILE", help="The manifest of a program of your own.")
@click.option("--command", metavar="ARGV", help="How to start it. Split as a shell would.")
@click.option("--cwd", metavar="DIR", help="Where to start it. The default is here.")
@click.option("--env", multiple=True, metavar="KEY=VALUE", help="A variable for the connector.")
@click.option(
    "--from-env",
    multiple=True,
    metavar="KEY=VARIABLE",
    help="Read a setting from a variable at each run.",
)
@click.option(
    "--stream", "streams", multiple=True, metavar="STREAM", help="Collect only these streams."
)
@click.option("--since", metavar="DATE", help="Ask only for what happened from this day on.")
@click.option("--freeze-years", is_flag=True, help="Stop fetching closed years that do not change.")
@click.option("--schedule", metavar="CRON", help="Sync at these times, under `pdpp up`.")
@click.option(
    "--timezone",
    metavar="ZONE",
    help="Of the schedule and the connector. The default is this machine's.",
)
@click.option(
    "--idle-timeout",
    type=float,
    metavar="SECONDS",
    help="Stop a connector that is silent this long.",
)
@home_option
def add(
    name: str,
    connector: str | None,
    values: tuple[str, ...],
    manifest: str | None,
    command: str | None,
    cwd: str | None,
    env: tuple[str, ...],
    from_env: tuple[str, ...],
    streams: tuple[str, ...],
    **settings: Any,
) -> None:
    """Add a connection: a connector with one account's settings.

    CONNECTOR is a built-in key or a bundle folder. For any other program that speaks the
    Collection Profile, give --manifest and --command instead.
    """
    from pdpp_pipeline.clock import system_clock
    from pdpp_pipeline.runs.timetable import ticks
    from pdpp_pipeline.settings.adding import add_connection
    from pdpp_pipeline.settings.connection import (
        absolute,
        built_in_keys,
        bundle_folder,
        split_command,
    )

    here = Path.cwd()
    if (connector is None) == (manifest is None) or (manifest and not (command or "").strip()):
        keys = ", ".join(built_in_keys())
        raise UsageError(
            f"Give either a CONNECTOR ({keys}, or a folder), or --manifest and --command."
        )
    if settings["schedule"] is not None:
        ticks(settings["schedule"], system_clock(), 1)
    if connector is not None and connector not in built_in_keys():
        connector = str(bundle_folder(connector, here).resolve())
    table = {
        "connector": connector,
        "manifest": str(absolute(manifest, here)) if manifest else None,
        "command": split_command(command) if command else None,
        "cwd": str(absolute(cwd or ".", here)) if cwd or command else None,
        "streams": list(streams) or None,
        "from_env": pairs("--from-env", from_env),
        **settings,
    }
    home = current_home()
    connection, places = add_connection(
        home, name, table, pairs("--set", values), pairs("--env", env)
    )
    for secret, place in places.items():
        say(f"Stored {secret} in {place}.")
    for warning in _warnings(connection):
        tell(f"Note: {warning}")
    say(f"Added {name} to {home.config}. Next: pdpp sync {name}")


def _warnings(connection: Connection) -> Iterator[str]:
    """What need not be right yet, but must be by the first sync."""
    from pdpp_pipeline.runs.inputs import input_paths
    from pdpp_pipeline.runs.policy import schedule_warning

    for path in input_paths(connection):
        if not path.exists():
            yield f"{path} does not exist yet."
    for key in connection.settings.env:
        if re.search("PASSWORD|TOKEN|SECRET|API_KEY", key.upper()):
            yield (
                f"the manifest does not mark {key} as a secret, so it is in pdpp.toml. If it is"
                f" one, run `pdpp secret set {connection.name} {key}`."
            )
    if warning := schedule_warning(connection):
        yield warning
