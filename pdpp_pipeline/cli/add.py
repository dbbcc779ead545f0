"""`pdpp add` and `pdpp set`."""

import json
import os
from typing import Any

import click

from pdpp_pipeline.cli.common import (
    home_option,
    located_home,
    named_connection,
    pairs,
    print_table,
    say,
    tell,
)
from pdpp_pipeline.errors import UsageError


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
    values: tuple[str, ...],
    keys: tuple[str, ...],
    rediscover: bool,
    env: tuple[str, ...],
    from_env: tuple[str, ...],
    **settings: Any,
) -> None:
    """Add a connection: a connector with one account's settings.

    CONNECTOR is a built-in key or a bundle folder. For any other program that speaks the
    Collection Profile, give --manifest and --command instead. For a Singer tap, give --singer.
    """
    from pdpp_pipeline import api

    chosen_keys = {stream: text.split(",") for stream, text in pairs("--key", keys).items()}
    if rediscover:
        _rediscover(name, chosen_keys)
        return
    added = api.add(
        name,
        home=located_home().root,
        options=pairs("--set", values),
        env=pairs("--env", env),
        from_env=pairs("--from-env", from_env),
        keys=chosen_keys,
        **settings,
    )
    if settings["singer"] is not None:
        say(f"Discovered: {', '.join(added.streams)}.")
    for secret, place in added.secrets.items():
        say(f"Stored {secret} in {place}.")
    for note in added.notes:
        tell(f"Note: {note}")
    say(f"Added {name} to {located_home().config}. {_next_step(name)}")


@click.command("set")
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--unset", multiple=True, metavar="KEY", help="Go back to the default of this one.")
@home_option
def set_(name: str, values: tuple[str, ...], unset: tuple[str, ...]) -> None:
    """Change a connection's options, or show them.

    KEY is an option or a credential of its connector, or a setting such as schedule or since.
    """
    from pdpp_pipeline import api

    if not (values or unset):
        _show_options(name)
        return
    given = pairs("`pdpp set`", values)
    changed = api.set_options(name, given, home=located_home().root, unset=unset)
    for secret, place in changed.secrets.items():
        say(f"Stored {secret} in {place}.")
    for note in changed.notes:
        tell(f"Note: {note}")
    say(f"Changed {', '.join([*given, *unset])} of {name}. {_next_step(name)}")


def _next_step(name: str) -> str:
    from pdpp_pipeline.home.settings.access import TokenLogin, login_of
    from pdpp_pipeline.runs.process.launch import browser_profile

    connection = named_connection(name)
    settings, login = connection.settings, login_of(connection.manifest)
    if isinstance(login, TokenLogin):
        given = {*settings.secrets, *settings.env, *settings.from_env, *os.environ}
        needs_login = login.secret not in given
    else:
        has_browser = "browser_automation" in connection.manifest.requirements.bindings
        needs_login = bool(login) and has_browser and not browser_profile(connection).exists()
    return f"Next: {f'pdpp login {name}, then ' if needs_login else ''}pdpp sync {name}"


def _show_options(name: str) -> None:
    from pdpp_pipeline.home.settings.declared import properties, secret_names

    connection = named_connection(name)
    settings, schemas = connection.settings, properties(connection.manifest.options_schema)
    values = {key: schema.get("default") for key, schema in schemas.items()} | settings.options
    hidden = {*settings.secrets, *secret_names(connection.manifest).intersection(settings.options)}
    rows = []
    for key, value in values.items():
        text = value if isinstance(value, str | None) else json.dumps(value, default=str)
        about = schemas.get(key, {}).get("description")
        rows.append([key, "(secret)" if key in hidden else text, about])
    print_table(["option", "value", "meaning"], rows, colour=False)


def _rediscover(name: str, keys: dict[str, list[str]]) -> None:
    from pdpp_pipeline.singer.adding import rediscover

    given = {key for key, value in click.get_current_context().params.items() if value}
    if given - {"name", "rediscover", "keys"}:
        raise UsageError("--rediscover goes with --key alone. Change other settings in pdpp.toml.")
    changes = rediscover(named_connection(name), keys)
    for change in changes:
        say(change)
    say(f"Updated {name}. Next: pdpp sync {name}" if changes else "Its streams have not changed.")
