"""Reading and editing pdpp.toml. One broken connection never hides the others."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from filelock import BaseFileLock, FileLock

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home, encoding_of
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.names import CONNECTION_NAME, RESERVED_NAMES
from pdpp_pipeline.home.settings.model import CONFIG_VERSION, ConnectionSettings, HomeSettings
from pdpp_pipeline.home.versions import refuse_newer

_SECTION = re.compile(r"""\s*\[\[?\s*connections\s*\.\s*["']?([\w-]+)""")
_NEW_FILE = f"""\
# The connections of this home. You may edit this file. Secrets do not belong in it.
version = {CONFIG_VERSION}
"""
# Or each connection's sensor would parse all connections at every look.
_load_once = lru_cache(maxsize=1)(tomllib.loads)


@dataclass(frozen=True)
class Config:
    settings: HomeSettings
    connections: dict[str, ConnectionSettings | UsageError]


def check_name(name: str) -> None:
    if not CONNECTION_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a connection. Use a lower-case letter, and then up to 62"
            " lower-case letters, digits or underscores."
        )
    if name in RESERVED_NAMES:
        raise UsageError(f"DuckDB keeps the name {name!r} for itself. Choose another.")


def read_config(home: Home) -> Config:
    document = _parse(home, read_text(home))
    tables = document.pop("connections", {})
    try:
        version = document.get("version", CONFIG_VERSION)
        if isinstance(version, int):
            refuse_newer(version, CONFIG_VERSION, home.config)
        settings = msgspec.convert(document, HomeSettings)
        tables = msgspec.convert(tables, dict[str, Any])
    except msgspec.ValidationError as error:
        raise UsageError(f"{home.config}: {error}. Correct it.") from None
    return Config(settings, {name: _connection(home, name, t) for name, t in tables.items()})


@contextmanager
def editing(home: Home) -> Iterator[Any]:
    """The `connections` table, saved afterwards with the owner's comments and layout kept."""
    import tomlkit

    home.require_writable()
    with config_lock(home):
        home.backend.exchange_settings()
        try:
            document = tomlkit.parse(read_text(home) or _NEW_FILE)
        except tomlkit.exceptions.TOMLKitError as error:
            raise UsageError(f"{home.config} is not TOML: {error}. Correct it first.") from None
        if "connections" not in document:
            document["connections"] = tomlkit.table(is_super_table=True)
        before = set(document["connections"])
        yield document["connections"]
        write_file(home.config.resolve(), tomlkit.dumps(document).encode())
        home.backend.exchange_settings(before.difference(document["connections"]))


def config_lock(home: Home) -> BaseFileLock:
    return FileLock(home.live / "config.lock", is_singleton=True)


def read_text(home: Home) -> str:
    content = home.config.read_bytes() if home.config.exists() else b""
    try:
        return content.decode(encoding_of(content)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{home.config}, line {line}: not UTF-8. Save it as UTF-8.") from None


def _parse(home: Home, text: str) -> dict[str, Any]:
    try:
        return dict(_load_once(text))
    except tomllib.TOMLDecodeError as error:
        refusal = UsageError(f"{home.config} is not TOML: {error}. Correct it.")
    # Read each connection's lines alone. The others are blanked, so that line numbers hold.
    lines, owners, owner = text.split("\n"), [], ""
    for line in lines:
        owner = match[1] if (match := _SECTION.match(line)) else owner
        owners.append(owner)
    document: dict[str, Any] = {}
    connections: dict[str, Any] = {}
    for name in dict.fromkeys(owners):
        own = "\n".join(line if o == name else "" for line, o in zip(lines, owners, strict=True))
        try:
            parsed = tomllib.loads(own)
        except tomllib.TOMLDecodeError as error:
            if not name:
                raise refusal from None
            connections[name] = UsageError(f"{home.config}, {name}: {error}. Correct it.")
        else:
            connections |= parsed.pop("connections", {})
            document |= parsed
    if not any(isinstance(table, UsageError) for table in connections.values()):
        raise refusal
    return {**document, "connections": connections}


def _connection(home: Home, name: str, table: Any) -> ConnectionSettings | UsageError:
    if isinstance(table, UsageError):
        return table
    try:
        check_name(name)
        return msgspec.convert(table, ConnectionSettings)
    except msgspec.ValidationError as error:
        return UsageError(f"{home.config}, [connections.{name}]: {error}. Correct it.")
    except UsageError as error:
        return UsageError(f"{home.config}: {error}")
