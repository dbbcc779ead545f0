"""Making a tap's bundle in the home, and making it again when the tap has changed."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.adding import add_connection, check_name_is_free
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.declared import is_secret, properties
from pdpp_pipeline.protocol.manifest import manifest_from
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.launch import allowed_environment, prepare, values_from_environment
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.singer.catalog import Entry, parse_catalog, plain_name
from pdpp_pipeline.singer.config import from_options, looks_secret, to_options, with_values
from pdpp_pipeline.singer.streams import declare_streams, differences
from pdpp_pipeline.singer.tap import Tap, TapError, TapRunner, json_file, private_folder

_OUR_FLAGS = {"--config", "--catalog", "--properties", "--state", "--discover"}
_STDERR_LINES_SHOWN = 8


@dataclass(frozen=True)
class TapRequest:
    """What the owner said of the tap."""

    command: list[str]
    cwd: Path
    config: Json = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: Collection[str] = ()
    keys: Mapping[str, list[str]] = field(default_factory=dict)


def add_tap(
    home: Home, name: str, request: TapRequest, table: Mapping[str, Any]
) -> tuple[Connection, dict[str, str]]:
    """As `add_connection`. Nothing is stored unless discovery succeeds."""
    check_name_is_free(home, name)
    indirect = values_from_environment(name, table.get("from_env", {}))
    env = allowed_environment() | dict(request.env)
    runner = TapRunner(Tap(1, _located(request), str(request.cwd)), env)
    about = runner.about()
    if not about:
        tap = msgspec.structs.replace(runner.tap, catalog_flags=runner.catalog_flags())
        runner = TapRunner(tap, env)
    settings = about["settings"] if isinstance(about.get("settings"), dict) else {}
    config = with_values(request.config, request.values, settings, request.secrets)
    options, schemas = to_options(config, settings, request.secrets)
    variables = {
        key: {"type": "string", "format": "password"}
        for key, value in request.env.items()
        if key in request.secrets or looks_secret(key, value)
    }
    for key, value in indirect.items():
        is_hidden = key in request.secrets or looks_secret(key, value)
        schemas[key] = schemas.get(key, {}) | ({"writeOnly": True} if is_hidden else {})
        if "." in key and key not in properties(settings):
            schemas[key]["x_singer_place"] = key.split(".")
    for key in request.secrets:
        if not any(
            f"{known}.".startswith(f"{key}.") for known in (*options, *indirect, *variables)
        ):
            raise UsageError(f"--secret {key} names no setting that has a value. Correct it.")
    hidden = [v for k, v in (options | indirect).items() if is_secret(schemas[k])]
    options_schema = {"type": "object", "properties": schemas, "additionalProperties": True}
    catalog = _discover(
        runner,
        from_options(options | indirect, options_schema),
        [*hidden, *(request.env[key] for key in variables)],
    )
    title = str(about.get("name") or _title(request.command))
    manifest = {
        "protocol_version": "0.1.0",
        "connector_key": plain_name(title),
        "connector_id": f"urn:singer:{plain_name(title)}",
        "display_name": title,
        "version": str(about.get("version") or "0"),
        "command": ["{python}", "-m", "pdpp_pipeline.singer"],
        "x_singer": msgspec.to_builtins(runner.tap),
        "runtime_requirements": {
            "bindings": {"network": {"required": True}, "filesystem": {"required": True}}
        },
        "options_schema": options_schema,
        **(
            {"credentials_schema": {"type": "object", "properties": variables}} if variables else {}
        ),
        "streams": declare_streams(catalog, [], request.keys),
    }
    folder = Path("taps", name)
    with locked(home, name):
        check_name_is_free(home, name)
        try:
            _write(home.root / folder, manifest)
            table = {**table, "connector": str(folder), "options": options}
            return add_connection(home, name, table, {}, request.env)
        except BaseException:
            shutil.rmtree(home.root / folder, ignore_errors=True)
            raise


def rediscover(connection: Connection, keys: Mapping[str, list[str]]) -> list[str]:
    """Brings the manifest's streams up to date, and says what changed."""
    manifest = connection.manifest.document
    try:
        tap = msgspec.convert(manifest.get("x_singer"), Tap)
    except msgspec.ValidationError:
        raise UsageError(
            f"{connection.name} is no Singer tap that this release can read, so there is nothing"
            " to discover. Add one with `pdpp add NAME --singer COMMAND`."
        ) from None
    with locked(connection.home, connection.name):
        launch = prepare(connection)
        runner = TapRunner(tap, launch.env)
        config = from_options(launch.options, connection.manifest.options_schema)
        catalog = _discover(runner, config, launch.secrets)
        streams = declare_streams(catalog, manifest["streams"], keys)
        version = str(runner.about().get("version") or connection.manifest.version)
        _write(connection.cwd, manifest | {"streams": streams, "version": version})
    return list(differences(manifest["streams"], streams))


def _located(request: TapRequest) -> list[str]:
    """With the program's whole path, since a scheduled run may have another PATH."""
    if not request.command:
        raise UsageError("--singer needs the command that starts the tap, such as tap-csv.")
    program, *arguments = request.command
    for flag in _OUR_FLAGS & {argument.partition("=")[0] for argument in arguments}:
        raise UsageError(
            f"Leave {flag} out of the tap's command: pdpp passes it. Give the tap's config with"
            " `pdpp add --config FILE` or --set."
        )
    candidate = str(request.cwd / Path(program).expanduser()) if os.sep in program else program
    if (found := shutil.which(candidate, path=request.env.get("PATH"))) is None:
        raise UsageError(f"The tap {program} is missing or not executable. Install it first.")
    return [str(Path(found).absolute()), *arguments]


def _title(command: list[str]) -> str:
    names = [Path(part).stem for part in command]
    return next((name for name in reversed(names) if name.startswith("tap")), names[0])


def _discover(runner: TapRunner, config: Json, hidden: Iterable[str]) -> dict[str, Entry]:
    secrets = Secrets(hidden)
    try:
        with private_folder() as folder:
            content = runner.discover(json_file(folder, "config", config))
        for secret in secrets.distinctive:  # A description or a default may quote one.
            content = content.replace(secret, b"*" * len(secret))
        catalog = parse_catalog(content)
    except TapError as error:
        said = secrets.mask_text(error.stderr.decode(errors="replace")).splitlines()
        last = "".join(f"\n  {line[:400]}" for line in said[-_STDERR_LINES_SHOWN:])
        advice = "Check its command and its config."
        raise UsageError(f"{error} {advice}{' It said:' if last else ''}{last}") from None
    if not catalog:
        raise UsageError("The tap discovered no streams. Check its config, such as its paths.")
    return catalog


def _write(folder: Path, manifest: Json) -> None:
    manifest_from(manifest, "made from the tap's catalog")
    write_file(folder / "manifest.json", json.dumps(manifest, indent=2).encode() + b"\n")
