"""All that is checked before a connector starts, since a wasted start may cost a login."""

import os
import shutil
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.options import checked_options, with_absolute_paths
from pdpp_pipeline.protocol.manifest import Binding, ExternalTool, ToolDetection
from pdpp_pipeline.protocol.schemas import Json

# What any program needs to run and to reach the network. Nothing else of ours is passed on.
_ALLOWED_VARIABLES = {
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LANGUAGE"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
}
_PLAIN_BINDINGS = {"filesystem", "network", "interactive", "loopback_listen", "browser"}
_DETECTION_SECONDS = 20


@dataclass(frozen=True)
class Launch:
    command: list[str]
    cwd: Path
    env: dict[str, str]
    options: Json
    bindings: Json
    secrets: list[str]


def prepare(connection: Connection) -> Launch:
    name, settings, manifest = connection.name, connection.settings, connection.manifest
    private = connection.home.backend.private_variables
    env = allowed_environment(declared.variable_names(manifest).difference(private))
    env |= {"TZ": settings.timezone, "PDPP_WORK_DIR": str(connection.home.work(name))}
    env |= {key: str(value) for key, value in settings.env.items()}
    options = with_absolute_paths(manifest, settings.options, connection.home.root)
    option_names = declared.properties(manifest.options_schema)
    for key, value in _indirect_values(connection).items():
        (options if key in option_names else env)[key] = value
    options = checked_options(name, manifest, options)
    secret_names = {*declared.secret_names(manifest), *settings.secrets}
    secrets = [str(value) for key, value in (env | options).items() if key in secret_names]

    bindings = bindings_of(connection)
    for tool in manifest.requirements.external_tools:
        if tool.only_with_option is None or options.get(tool.only_with_option):
            _require_tool(name, tool, env)
    return Launch(_command(connection, env), connection.cwd, env, options, bindings, secrets)


def allowed_environment(also: Collection[str] = ()) -> dict[str, str]:
    return {
        key: value
        for key, value in os.environ.items()
        if key in _ALLOWED_VARIABLES or key in also or key.startswith("LC_")
    }


def values_from_environment(name: str, from_env: Mapping[str, str]) -> dict[str, str]:
    for key, variable in from_env.items():
        if variable not in os.environ:
            raise UsageError(f"{name} takes {key} from ${variable}, which is not set. Set it.")
    return {key: os.environ[variable] for key, variable in from_env.items()}


def browser_profile(connection: Connection) -> Path:
    return connection.home.work(connection.name) / "browser"


def is_required(binding: Binding | bool) -> bool:
    return binding.required if isinstance(binding, Binding) else binding


def known_secrets(connection: Connection) -> list[str]:
    """The values that can be had now, for masking. One that is not stored is no error here."""
    settings, store = connection.settings, connection.home.backend.secrets(connection.name)
    values = [store.get(name) for name in settings.secrets]
    for name in declared.secret_names(connection.manifest):
        values.append(os.environ.get(settings.from_env.get(name, name)))
    return [value for value in values if value]


def _indirect_values(connection: Connection) -> dict[str, str]:
    """The settings whose values are in the secret store, or in our own environment."""
    name, store = connection.name, connection.home.backend.secrets(connection.name)
    values = {}
    for key in connection.settings.secrets:
        if (value := store.get(key)) is None:
            raise UsageError(
                f"The secret {key} of {name} is not stored, or the keyring is locked."
                f" Unlock it, or run `pdpp secret set {name} {key}`."
            )
        values[key] = value
    return values | values_from_environment(name, connection.settings.from_env)


def bindings_of(connection: Connection) -> Json:
    given: Json = {"interactive": {}}
    for name, binding in connection.manifest.requirements.bindings.items():
        if name in _PLAIN_BINDINGS:
            given[name] = {}
        elif name == "browser_profile":
            given[name] = {"profile_path": str(browser_profile(connection))}
        elif name == "browser_automation":
            continue  # It has an address only once its browser runs: see browser.py.
        elif is_required(binding):
            offered = ", ".join(sorted({*_PLAIN_BINDINGS, "browser_automation", "browser_profile"}))
            raise UsageError(
                f"{connection.name} requires the binding {name!r}, which this runtime cannot give."
                f" It offers {offered}. Use a connector that needs only those."
            )
    return given


def _require_tool(connection: str, tool: ExternalTool, env: dict[str, str]) -> None:
    detect = tool.detect or ToolDetection()
    executable = env.get(detect.executable_env_override or "") or detect.executable or tool.name
    problem = None
    if (path := shutil.which(executable, path=env.get("PATH"))) is None:
        problem = "is not on the PATH"
    elif tool.detect is not None:
        try:
            status = subprocess.run(
                [path, *detect.args],
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_DETECTION_SECONDS,
            ).returncode
            problem = None if status == detect.exit_code else f"exited with status {status}"
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = f"did not run ({error})"
    if problem:
        hint = tool.install_hint or "Install it, and try again."
        raise UsageError(
            f"{connection} needs the tool {tool.name}, but {executable} {problem}. {hint}"
        )


def _command(connection: Connection, env: dict[str, str]) -> list[str]:
    name, config = connection.name, connection.home.config
    if not connection.command:
        raise UsageError(f"{name} has no command. Give one in {config} or in its manifest.")
    if not connection.cwd.is_dir():
        raise UsageError(
            f"The cwd of {name}, {connection.cwd}, is no folder. Correct it in {config}."
        )
    program = connection.command[0]
    candidate = str(connection.cwd / program) if os.sep in program else program
    if shutil.which(candidate, path=env.get("PATH")) is None:
        raise UsageError(
            f"The command of {name}, {program}, is missing or not executable."
            f" Install it, or correct the command in {config}."
        )
    return connection.command
