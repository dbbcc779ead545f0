"""`pdpp secret`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.answer import read_secret
from pdpp_pipeline.cli.common import home_option, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.file import editing
from pdpp_pipeline.home.settings.secrets import HOME_SECRETS


@click.group()
@home_option
def secret() -> None:
    """Keep a connection's secrets in the OS keyring."""


@secret.command("set")
@click.argument("name")
@click.argument("key")
@home_option
def set_secret(name: str, key: str) -> None:
    """Store a secret, read from the terminal or from stdin.

    It reaches the connector as the option or variable KEY, and ends a pause that waited for new
    credentials. Where there is no keyring it goes into a file that only you can read. The NAME
    _home is for the URLs of notices.
    """
    connection = None if name == HOME_SECRETS else common.named_connection(name)
    key, equals, value = key.partition("=")
    if not key or (equals and not value):
        raise UsageError("Give the secret's KEY, and its value on the terminal or on stdin.")
    value = value or read_secret(key, whole=True)
    if connection is None:
        place = common.current_home().backend.secrets(name).set(key, value)
    else:
        place = store_secret(connection, key, value)
    say(f"Stored {key} in {place}.")


def store_secret(connection: Connection, key: str, value: str) -> str:
    """It replaces any other setting of that key, and ends a pause. Returns where it went."""
    from pdpp_pipeline.runs.actions import resume

    place = connection.home.backend.secrets(connection.name).set(key, value)
    with editing(connection.home) as connections:
        table = connections[connection.name]
        table["secrets"] = sorted({*connection.settings.secrets, key})
        for section in ("env", "options", "from_env"):
            table.get(section, {}).pop(key, None)
    resume(connection)
    return place


@secret.command("list")
@click.argument("name")
@home_option
def list_secrets(name: str) -> None:
    """List the names of a connection's secrets. Values are never shown."""
    connection = common.named_connection(name)
    store = connection.home.backend.secrets(name)
    rows = [
        (key, "missing" if store.get(key) is None else "stored")
        for key in connection.settings.secrets
    ]
    rows += [(key, f"from ${variable}") for key, variable in connection.settings.from_env.items()]
    common.print_table(["secret", "state"], rows)


@secret.command()
@click.argument("name")
@click.argument("key")
@home_option
def delete(name: str, key: str) -> None:
    """Delete a secret."""
    home = common.current_home()
    if name != HOME_SECRETS:
        secrets = common.named_connection(name).settings.secrets
        if key not in secrets:
            raise UsageError(f"{name} has no secret {key!r}. `pdpp secret list {name}` shows them.")
        with editing(home) as connections:
            connections[name]["secrets"] = [other for other in secrets if other != key]
    home.backend.secrets(name).delete(key)
    say(f"Deleted {key}.")
