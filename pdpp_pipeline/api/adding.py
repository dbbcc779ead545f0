"""Adding and changing a connection, from Python or by `pdpp add` and `pdpp set`."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from pdpp_pipeline.api.homes import HomePath, open_home, several
from pdpp_pipeline.errors import UsageError, storage_errors
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.changing import change_connection
from pdpp_pipeline.home.settings.connection import (
    Connection,
    absolute,
    built_in_keys,
    bundle_folder,
    split_command,
)
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.runs.inputs import input_paths
from pdpp_pipeline.runs.policy import schedule_warning
from pdpp_pipeline.runs.schedule import ticks

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Added:
    connection: str
    streams: list[str]
    secrets: dict[str, str]  # Where each was stored.
    notes: list[str]


def add(
    name: str,
    connector: _Path | None = None,
    *,
    home: HomePath = None,
    options: Mapping[str, Any] | None = None,
    manifest: _Path | None = None,
    command: str | Sequence[str] | None = None,
    cwd: _Path | None = None,
    env: Mapping[str, str] | None = None,
    from_env: Mapping[str, str] | None = None,
    streams: Iterable[str] = (),
    singer: str | Sequence[str] | None = None,
    config: _Path | None = None,
    secrets: Iterable[str] = (),
    keys: Mapping[str, Sequence[str]] | None = None,
    since: date | str | None = None,
    freeze_years: bool = False,
    schedule: str | None = None,
    timezone: str | None = None,
    idle_timeout: float | None = None,
    show_browser: bool = False,
    browser_cdp_url: str | None = None,
) -> Added:
    """The keywords are the flags of `pdpp add`, with `options` for --set. It makes the home."""
    argv = _argv(command)
    kinds = [kind for kind in (connector, manifest, singer) if kind is not None]
    if len(kinds) != 1 or (manifest and not argv):
        raise UsageError(
            f"Give either a CONNECTOR ({', '.join(built_in_keys())}, or a folder), or --manifest"
            " and --command, or --singer."
        )
    if singer is None and (config or secrets or keys):
        raise UsageError("--config, --secret and --key are for Singer taps. Add --singer.")
    if singer is not None and (command or since or freeze_years):
        raise UsageError(
            "--command, --since and --freeze-years do not apply to a Singer tap. Most taps take"
            " --set start_date=DATE."
        )
    _check_addresses_and_times(browser_cdp_url, schedule)
    if connector is not None and connector not in built_in_keys():
        connector = str(bundle_folder(os.fspath(connector), Path.cwd()).resolve())
    table = {
        "connector": connector,
        "manifest": str(_from_here(manifest)) if manifest else None,
        "command": argv or None,
        "cwd": str(_from_here(cwd or ".")) if (cwd or command) and singer is None else None,
        "streams": several(streams) or None,
        "from_env": dict(from_env or {}),
        "since": since,
        "freeze_years": freeze_years,
        "schedule": schedule,
        "timezone": timezone,
        "idle_timeout": idle_timeout,
        "show_browser": show_browser,
        "browser_cdp_url": browser_cdp_url,
    }
    values = {key: _as_typed(value) for key, value in (options or {}).items()}
    opened, notes = open_home(home, create=True), list[str]()
    with storage_errors(opened.root):
        if singer is None:
            connection, places = add_connection(opened, name, table, values, env or {})
        else:
            from pdpp_pipeline.singer.adding import TapRequest, add_tap
            from pdpp_pipeline.singer.config import read_config_file

            request = TapRequest(
                command=_argv(singer),
                cwd=_from_here(cwd or "."),
                config=read_config_file(_from_here(config)) if config else {},
                values=values,
                env=dict(env or {}),
                secrets=several(secrets),
                keys={stream: several(fields) for stream, fields in (keys or {}).items()},
            )
            connection, places = add_tap(opened, name, request, table)
            notes += _tap_notes(connection, config if places else None)
    return Added(name, list(connection.manifest.streams), places, [*notes, *_warnings(connection)])


def set_options(
    name: str,
    options: Mapping[str, Any] | None = None,
    *,
    home: HomePath = None,
    unset: Iterable[str] = (),
) -> Added:
    """As `pdpp set`. Nothing changes unless all of it is valid."""
    opened = open_home(home)
    values = {key: _as_typed(value) for key, value in (options or {}).items()}
    with storage_errors(opened.root):
        connection, places = change_connection(opened, name, values, several(unset), _check)
        if places:
            from pdpp_pipeline.runs.actions import resume

            resume(connection)
    return Added(name, list(connection.manifest.streams), places, list(_warnings(connection)))


def _check(settings: ConnectionSettings) -> None:
    _check_addresses_and_times(settings.browser_cdp_url, settings.schedule)


def _check_addresses_and_times(browser_cdp_url: str | None, schedule: str | None) -> None:
    if browser_cdp_url is not None:
        from pdpp_pipeline.runs.process.browser import checked_address

        checked_address(browser_cdp_url)
    if schedule is not None:
        ticks(schedule, system_clock(), 1)


def _argv(command: str | Sequence[str] | None) -> list[str]:
    return split_command(command) if isinstance(command, str) else list(map(str, command or ()))


def _from_here(path: _Path) -> Path:
    return absolute(os.fspath(path), Path.cwd())


def _as_typed(value: Any) -> str:
    """As after --set KEY=, so that both read it by the option's schema."""
    is_text = isinstance(value, str | os.PathLike | date)
    return str(value) if is_text else json.dumps(value, default=str)


def _tap_notes(connection: Connection, file_with_secrets: _Path | None) -> Iterator[str]:
    from pdpp_pipeline.singer.streams import MADE_UP_KEY

    keyless = [s.name for s in connection.streams.values() if s.primary_key == (MADE_UP_KEY,)]
    if keyless:
        yield (
            f"the tap names no key for {', '.join(keyless)}, so an edited record lands beside its"
            f" old self. To name one: pdpp add {connection.name} --rediscover --key STREAM=FIELD"
        )
    if plain := ", ".join(connection.settings.options):
        yield (
            f"these settings are in pdpp.toml: {plain}. If one is a secret, run"
            f" `pdpp secret set {connection.name} KEY`."
        )
    if file_with_secrets:
        yield f"{file_with_secrets} is not read again. If it holds secrets, delete it."


def _warnings(connection: Connection) -> Iterator[str]:
    """What need not be right yet, but must be by the first sync."""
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
