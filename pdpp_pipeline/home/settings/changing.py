"""Changing a connection's options and settings, with the owner's comments and layout kept."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.adding import sorted_values
from pdpp_pipeline.home.settings.connection import Connection, load_connection, resolve, suggestion
from pdpp_pipeline.home.settings.file import editing, read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.settings.options import checked_options, typed
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json

_TEXT, _NUMBER, _FLAG = {"type": "string"}, {"type": "number"}, {"type": "boolean"}
# The keys of a connection's own table that one word can set. An option of the same name wins.
_SETTINGS: dict[str, Json] = {
    **dict.fromkeys(("schedule", "timezone", "since", "browser_cdp_url"), _TEXT),
    **dict.fromkeys(("idle_timeout", "run_timeout", "prompt_timeout"), _NUMBER),
    **dict.fromkeys(("logins_per_hour", "logins_per_day", "max_line_bytes"), _NUMBER),
    **dict.fromkeys(("max_depth", "max_bad_lines"), _NUMBER),
    **dict.fromkeys(("freeze_years", "watch", "show_browser"), _FLAG),
    "streams": {"type": "array", "items": _TEXT},
}
_SECTIONS = ("options", "env", "from_env")


def change_connection(
    home: Home,
    name: str,
    values: Mapping[str, str],
    unset: Collection[str],
    check: Callable[[ConnectionSettings], None],
) -> tuple[Connection, dict[str, str]]:
    """`values` are as they were typed. Also says where secrets went."""
    with editing(home) as connections:
        manifest = _manifest(home, name)
        table, store = connections[name], home.backend.secrets(name)
        stored = set(table.get("secrets", ()))
        for key in unset:
            _remove(table, name, key, manifest)
        secrets = _assign(table, manifest, values, stored | declared.secret_names(manifest))
        if kept := stored.difference(unset).union(secrets):
            table["secrets"] = sorted(kept)
        elif stored:
            del table["secrets"]
        connection = _checked(home, name, table.unwrap(), check)
        places = {key: store.set(key, value) for key, value in secrets.items()}
    for key in stored - kept:
        store.delete(key)
    return connection, places


def _manifest(home: Home, name: str) -> Manifest:
    """Also of a connection whose time zone or streams are wrong, so that they can be corrected."""
    settings = read_config(home).connections.get(name)
    if not isinstance(settings, ConnectionSettings):
        return load_connection(home, name).manifest
    sound = msgspec.structs.replace(settings, timezone="UTC", streams=None)
    return resolve(home, name, sound).manifest


def _remove(table: Any, name: str, key: str, manifest: Manifest) -> None:
    places = [table[section] for section in _SECTIONS if key in table.get(section, ())]
    for place in places or ([table] if key in _SETTINGS and key in table else []):
        del place[key]
    known = {*declared.properties(manifest.options_schema), *_SETTINGS, *table.get("secrets", ())}
    if not places and key not in known:
        raise UsageError(f"{name} has no option {key!r}. {suggestion(key, known)}")


def _assign(
    table: Any, manifest: Manifest, values: Mapping[str, str], secret_names: set[str]
) -> dict[str, str]:
    """Returns the secrets, which stay out of the table."""
    schemas = declared.properties(manifest.options_schema)
    own = {key for key in values if key in _SETTINGS and key not in schemas}
    for key in own:
        table[key] = typed(values[key], _SETTINGS[key])
    variables = {*table.get("env", ()), *secret_names} - schemas.keys()
    rest = {key: text for key, text in values.items() if key not in own | variables}
    options, env = sorted_values(manifest, rest)
    env |= {key: text for key, text in values.items() if key in variables}
    secrets = {}
    for section, changes in ("options", options), ("env", env):
        for key, value in changes.items():
            if value is None:
                raise UsageError(f"pdpp.toml cannot hold null. To clear {key}, use --unset {key}.")
            for other in _SECTIONS:
                if other != section or key in secret_names:
                    table.get(other, {}).pop(key, None)
            if key in secret_names:
                secrets[key] = values.get(key, str(value))
            else:
                table.setdefault(section, {})[key] = value
    return secrets


def _checked(
    home: Home, name: str, table: Json, check: Callable[[ConnectionSettings], None]
) -> Connection:
    try:
        settings = msgspec.convert(table, ConnectionSettings)
    except msgspec.ValidationError as error:
        raise UsageError(f"A setting of {name} is not valid: {error}. Correct it.") from None
    check(settings)
    connection = resolve(home, name, settings)
    indirect = {*declared.secret_names(connection.manifest), *settings.secrets, *settings.from_env}
    checked_options(name, connection.manifest, settings.options, indirect)
    return connection
