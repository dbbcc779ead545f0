"""`pdpp add`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pdpp_pipeline.cli.common import current_home, home_option, named_connection, pairs, say, tell
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection


@click.command()
@click.argument("name")
@click.argument("connector", required=False)
@click.option(
    "--set", "values", multiple=True, metavar="KEY=VALUE", help="An option or a credential."
)
@click.option("--manifest", metavar="FILE", help="The manifest of a program of your own.")
@click.option("--command", metavar="ARGV", help="How to start it. Split as a shell would.")
@click.option("--singer", metavar="COMMAND", help="How to start a Singer tap.")
@click.option("--config", metavar="FILE", help="The tap's config, as JSON. --set is laid over it.")
@click.option(
    "--secret", "secrets", multiple=True, metavar="KEY", help="Treat a tap's setting as a secret."
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="STREAM=FIELD,...",
    help="The fields that identify a tap's records.",
)
@click.option("--rediscover", is_flag=True, help="Ask the tap of NAME for its streams again.")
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
@click.option("--show-browser", is_flag=True, help="Give a browser source a visible window.")
@click.option(
    "--browser-cdp-url", metavar="URL", help="Use your own browser, at its debugging address."
)
@home_option
def add(
    name: str,
    connector: str | None,
    values: tuple[str, ...],
    manifest: str | None,
    command: str | None,
    singer: str | None,
    config: str | None,
    secrets: tuple[str, ...],
    keys: tuple[str, ...],
    rediscover: bool,
    cwd: str | None,
    env: tuple[str, ...],
    from_env: tuple[str, ...],
    streams: tuple[str, ...],
    **settings: Any,
) -> None:
    """Add a connection: a connector with one account's settings.

    CONNECTOR is a built-in key or a bundle folder. For any other program that speaks the
    Collection Profile, give --manifest and --command instead. For a Singer tap, give --singer.
    """
    from pdpp_pipeline.home.clock import system_clock
    from pdpp_pipeline.home.settings.adding import add_connection
    from pdpp_pipeline.home.settings.connection import (
        absolute,
        built_in_keys,
        bundle_folder,
        split_command,
    )
    from pdpp_pipeline.runs.schedule import ticks

    here = Path.cwd()
    chosen_keys = {stream: text.split(",") for stream, text in pairs("--key", keys).items()}
    if rediscover:
        _rediscover(name, chosen_keys)
        return
    kinds = [kind for kind in (connector, manifest, singer) if kind is not None]
    if len(kinds) != 1 or (manifest and not (command or "").strip()):
        raise UsageError(
            f"Give either a CONNECTOR ({', '.join(built_in_keys())}, or a folder), or --manifest"
            " and --command, or --singer."
        )
    if singer is None and (config or secrets or keys):
        raise UsageError("--config, --secret and --key are for Singer taps. Add --singer.")
    if singer is not None and (command or settings["since"] or settings["freeze_years"]):
        raise UsageError(
            "--command, --since and --freeze-years do not apply to a Singer tap. Most taps take"
            " --set start_date=DATE."
        )
    if settings["browser_cdp_url"] is not None:
        from pdpp_pipeline.runs.process.browser import checked_address

        checked_address(settings["browser_cdp_url"])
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
    given, variables = pairs("--set", values), pairs("--env", env)
    if singer is None:
        connection, places = add_connection(home, name, table, given, variables)
    else:
        from pdpp_pipeline.singer.adding import TapRequest, add_tap
        from pdpp_pipeline.singer.config import read_config_file

        request = TapRequest(
            command=split_command(singer),
            cwd=absolute(cwd or ".", here),
            config=read_config_file(absolute(config, here)) if config else {},
            values=given,
            env=variables,
            secrets=secrets,
            keys=chosen_keys,
        )
        connection, places = add_tap(home, name, request, table | {"cwd": None})
        _describe_tap(connection, config if places else None)
    for secret, place in places.items():
        say(f"Stored {secret} in {place}.")
    for warning in _warnings(connection):
        tell(f"Note: {warning}")
    say(f"Added {name} to {home.config}. Next: pdpp sync {name}")


def _rediscover(name: str, keys: dict[str, list[str]]) -> None:
    from pdpp_pipeline.singer.adding import rediscover

    given = {key for key, value in click.get_current_context().params.items() if value}
    if given - {"name", "rediscover", "keys"}:
        raise UsageError("--rediscover goes with --key alone. Change other settings in pdpp.toml.")
    changes = rediscover(named_connection(name), keys)
    for change in changes:
        say(change)
    say(f"Updated {name}. Next: pdpp sync {name}" if changes else "Its streams have not changed.")


def _describe_tap(connection: Connection, file_with_secrets: str | None) -> None:
    from pdpp_pipeline.singer.streams import MADE_UP_KEY

    say(f"Discovered: {', '.join(connection.manifest.streams)}.")
    keyless = [s.name for s in connection.streams.values() if s.primary_key == (MADE_UP_KEY,)]
    if keyless:
        tell(
            f"Note: the tap names no key for {', '.join(keyless)}, so an edited record lands beside"
            f" its old self. To name one: pdpp add {connection.name} --rediscover --key"
            " STREAM=FIELD"
        )
    if plain := ", ".join(connection.settings.options):
        tell(
            f"Note: these settings are in pdpp.toml: {plain}. If one is a secret, run"
            f" `pdpp secret set {connection.name} KEY`."
        )
    if file_with_secrets:
        tell(f"Note: {file_with_secrets} is not read again. If it holds secrets, delete it.")


def _warnings(connection: Connection) -> Iterator[str]:
    """What need not be right yet, but must be by the first sync."""
    from pdpp_pipeline.runs.inputs import input_paths
    from pdpp_pipeline.runs.policy import schedule_warning

    for path in input_paths(connection):
        # A tap reads its paths in its own way: they may be patterns, or remote.
        if not path.exists() and "x_singer" not in connection.manifest.document:
            yield f"{path} does not exist yet."
    for key in connection.settings.env:
        if re.search("PASSWORD|TOKEN|SECRET|API_KEY", key.upper()):
            yield (
                f"the manifest does not mark {key} as a secret, so it is in pdpp.toml. If it is"
                f" one, run `pdpp secret set {connection.name} {key}`."
            )
    if warning := schedule_warning(connection):
        yield warning
