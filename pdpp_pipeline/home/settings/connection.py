"""A connection: one connector, with one account's settings."""

import difflib
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.protocol.manifest import Manifest, Stream, parse_manifest

BUILT_IN = Path(__file__).parents[2] / "connectors"


@dataclass(frozen=True)
class Connection:
    home: Home
    name: str
    settings: ConnectionSettings
    manifest: Manifest
    command: list[str]
    cwd: Path

    @property
    def streams(self) -> dict[str, Stream]:
        """Those that the owner wants, and the one that says what their input held besides."""
        wanted = self.settings.streams
        return {
            name: stream
            for name, stream in self.manifest.streams.items()
            if wanted is None or name in wanted or stream.x_pdpp_unrecognised
        }


def built_in_keys() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob("*/manifest.json"))


def suggestion(word: str, known: Iterable[str]) -> str:
    known = sorted(known)
    if close := difflib.get_close_matches(word, known, 1):
        return f"Did you mean {close[0]}?"
    return f"There are: {', '.join(known)}." if known else "There are none."


def absolute(path: str, base: Path) -> Path:
    return base / Path(path).expanduser()


def bundle_folder(connector: str, base: Path) -> Path:
    """The folder of a built-in key, or of a bundle's path."""
    if connector in built_in_keys():
        return BUILT_IN / connector
    folder = absolute(connector, base)
    if not (folder / "manifest.json").is_file():
        raise UsageError(
            f"{connector!r} is neither a built-in connector nor a folder with a manifest.json."
            f" {suggestion(connector, built_in_keys())}"
        )
    return folder


def manifest_source(settings: ConnectionSettings) -> str | None:
    """The manifest's path, as pdpp.toml gives it. None for a built-in connector."""
    if settings.connector is None:
        return settings.manifest
    return None if settings.connector in built_in_keys() else f"{settings.connector}/manifest.json"


def read_manifest(path: Path) -> Manifest:
    try:
        return parse_manifest(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(
            f"Cannot read the manifest {path}: {error.strerror}. Check the path."
        ) from None


def split_command(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise UsageError(f"Cannot split the command: {error}. Check its quotes.") from None


def resolve(home: Home, name: str, settings: ConnectionSettings) -> Connection:
    """Relative paths in pdpp.toml start from the home."""
    source = manifest_source(settings)
    shared = None if source is None else home.backend.shared_manifest(name)
    if settings.connector is not None and not shared:
        path = bundle_folder(settings.connector, home.root) / "manifest.json"
    else:
        path = absolute(source or "", home.root)
    manifest = read_manifest(shared or path).for_options(settings.options)
    if settings.imported:
        manifest = manifest.with_optional_path()
    command = settings.command or [
        sys.executable if argument == "{python}" else argument for argument in manifest.command
    ]
    for stream in (*(settings.streams or ()), *(total.stream for total in settings.totals)):
        if stream not in manifest.streams:
            hint = suggestion(stream, manifest.streams)
            raise UsageError(f"{home.config}: {name} has no stream {stream!r}. {hint}")
    if settings.streams == []:
        raise UsageError(f"{home.config}: streams of {name} is empty. Name one, or remove the key.")
    try:
        ZoneInfo(settings.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        message = f"{name}: {settings.timezone!r} is no time zone. Use a name like Europe/Berlin."
        raise UsageError(message) from None
    cwd = absolute(settings.cwd, home.root) if settings.cwd else path.parent
    argv = split_command(command) if isinstance(command, str) else command
    return Connection(home, name, settings, manifest, argv, cwd)


def load_connections(home: Home, names: Iterable[str] = ()) -> dict[str, Connection | UsageError]:
    """All of them when no name is given. A broken one is returned as its error."""
    configured = read_config(home).connections
    loaded: dict[str, Connection | UsageError] = {}
    for name in list(names) or configured:
        settings = configured.get(name) or UsageError(
            f"There is no connection {name!r} in {home.config}. {suggestion(name, configured)}"
            " Add one with `pdpp add`."
        )
        try:
            loaded[name] = (
                settings if isinstance(settings, UsageError) else resolve(home, name, settings)
            )
        except UsageError as error:
            loaded[name] = error
    return loaded


def load_connection(home: Home, name: str) -> Connection:
    connection = load_connections(home, [name])[name]
    if isinstance(connection, UsageError):
        raise connection
    return connection
