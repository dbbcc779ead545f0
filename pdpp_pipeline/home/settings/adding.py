"""Adding a connection, with its secrets sorted out of the way."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.connection import Connection, absolute, resolve
from pdpp_pipeline.home.settings.file import check_name, editing, read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.settings.options import checked_options, typed, with_absolute_paths
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json


def add_connection(
    home: Home,
    name: str,
    table: Mapping[str, Any],
    values: Mapping[str, str],
    env: Mapping[str, str],
) -> tuple[Connection, dict[str, str]]:
    """`table` has keys of pdpp.toml, and `values` what --set gave. Also says where secrets went."""
    check_name_is_free(home, name)
    table = {**table, "timezone": table.get("timezone") or env.get("TZ") or local_timezone()}
    manifest = resolve(home, name, _settings(table)).manifest

    options, variables = sorted_values(manifest, values)
    options = with_absolute_paths(manifest, table.get("options", {}), Path.cwd()) | options
    env = {key: value for key, value in env.items() if key != "TZ"} | variables
    secret_names = declared.secret_names(manifest)
    checked_options(name, manifest, options, {*secret_names, *table.get("from_env", ())})

    secrets = {key: str(value) for key, value in (options | env).items() if key in secret_names}
    settings = _settings(
        {
            **table,
            "secrets": sorted(secrets),
            "options": {key: value for key, value in options.items() if key not in secrets},
            "env": {key: value for key, value in env.items() if key not in secrets},
        }
    )
    connection = resolve(home, name, settings)
    with editing(home) as connections:
        if name in connections:
            raise _taken(home, name)
        store = home.backend.secrets(name)
        places = {key: store.set(key, value) for key, value in secrets.items()}
        written = msgspec.to_builtins(settings) | {"timezone": settings.timezone}
        connections[name] = _without_nulls(written)
    return connection, places


def sorted_values(manifest: Manifest, values: Mapping[str, str]) -> tuple[Json, dict[str, str]]:
    """What was typed as KEY=VALUE, as the connector's options and its variables."""
    schemas = declared.properties(manifest.options_schema)
    by_upper_case = {variable.upper(): variable for variable in declared.variable_names(manifest)}
    import_folder = declared.import_folder_variable(manifest)
    options, env = {}, {}
    for key, text in values.items():
        if key not in schemas and key.upper() in by_upper_case:
            env[by_upper_case[key.upper()]] = text
        elif key not in schemas and key == "path" and import_folder:
            env[import_folder] = str(absolute(text, Path.cwd()))
        else:
            options[key] = typed(text, schemas.get(key, {}))
    return with_absolute_paths(manifest, options, Path.cwd()), env


def check_name_is_free(home: Home, name: str) -> None:
    check_name(name)
    if name in read_config(home).connections:
        raise _taken(home, name)


def local_timezone() -> str:
    """Some connectors derive keys from local time, so a connection keeps the zone it began in."""
    import tzlocal

    try:
        return ZoneInfo(os.environ.get("TZ", "").lstrip(":") or tzlocal.get_localzone_name()).key
    except Exception:  # A machine with no zone, or one that has no name.
        return "UTC"


def _taken(home: Home, name: str) -> UsageError:
    return UsageError(
        f"{name} already exists in {home.config}. Use `pdpp set`, or choose another name."
    )


def _settings(table: Mapping[str, Any]) -> ConnectionSettings:
    try:
        return msgspec.convert(_without_nulls(table), ConnectionSettings)
    except msgspec.ValidationError as error:
        raise UsageError(f"{error}. See `pdpp add --help`.") from None


def _without_nulls(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no null."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
