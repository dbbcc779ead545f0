"""A tap's config as a connection's options, and back. Each secret is an option of its own."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.declared import is_secret, properties
from pdpp_pipeline.home.settings.options import typed
from pdpp_pipeline.protocol.schemas import Json, simplify

Place = tuple[str | int, ...]

_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|cookie|authorization|bearer"
    r"|(api|private|access|auth|app|account|consumer|licen[cs]e|subscription)[_-]?key"
    r"|(^|[_-])(pass|pwd|pin|pat|jwt)$|^(key|auth)$",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"[_-](url|uri|endpoint|path|file|type|name|domain|method|mode|prefix|expir\w+)$", re.IGNORECASE
)
_HOLDS_A_PASSWORD = re.compile(r"://[^/@\s]*:[^/@\s]+@|\b(password|pwd)=|PRIVATE KEY-", re.I)
_AS_JSON = {"contentMediaType": "application/json"}


def looks_secret(name: str, value: object = None) -> bool:
    if isinstance(value, str) and _HOLDS_A_PASSWORD.search(value):
        return True
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def read_config_file(path: Path) -> Json:
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise UsageError(f"The config {path} is not JSON: {error}. Correct it.") from None
    if not isinstance(config, dict):
        raise UsageError(f"The config {path} is not a JSON object. Correct it.")
    return config


def with_values(
    config: Json, values: Mapping[str, str], settings: Json, secrets: Collection[str]
) -> Json:
    """Lays --set over the config. Dots in a key reach into objects."""
    config = copy.deepcopy(config)
    for key, text in values.items():
        place = (key,) if key in config or key in properties(settings) else tuple(key.split("."))
        schema = _schemas_along(place, settings)[-1]
        value = typed(text, schema)
        is_plain = key not in secrets and not looks_secret(place[-1])
        if "type" not in schema and is_plain:
            with suppress(ValueError):
                value = json.loads(text)
        _put(config, place, value)
    return config


def to_options(config: Json, settings: Json, secrets: Collection[str]) -> tuple[Json, Json]:
    """The options, and a schema for each. `settings` is the tap's own, if it gives one."""
    schemas = {
        name: ({"description": schema["description"]} if "description" in schema else {})
        | ({"writeOnly": True} if _is_marked(schema) else {})
        for name, schema in properties(settings).items()
    }
    plain, hidden = copy.deepcopy(config), {}
    for place, value in _leaves(config, ()):
        if _is_secret(place, value, settings, secrets):
            name = _dotted(place)
            hidden[name] = value if isinstance(value, str) else json.dumps(value)
            schemas[name] = schemas.get(name, {}) | {"writeOnly": True}
            schemas[name] |= {} if isinstance(value, str) else _AS_JSON
            schemas[name] |= {"x_singer_place": list(place)} if len(place) > 1 else {}
            _blank(plain, place)
    for name, value in plain.items():
        schemas.setdefault(name, {})
        if any(leaf is None for _, leaf in _leaves(value, ())):  # TOML has no null.
            plain[name], schemas[name] = json.dumps(value), schemas[name] | _AS_JSON
    return plain | hidden, schemas


def from_options(options: Json, options_schema: Json | None) -> Json:
    schemas = properties(options_schema)
    config: Json = {}
    for name in sorted(options, key=lambda name: "x_singer_place" in schemas.get(name, {})):
        value, schema = copy.deepcopy(options[name]), schemas.get(name, {})
        if "contentMediaType" in schema and isinstance(value, str):
            with suppress(ValueError):  # The owner has since put plain text there.
                value = json.loads(value)
        _put(config, tuple(schema.get("x_singer_place", [name])), value)
    return config


def _is_secret(place: Place, value: Any, settings: Json, named: Collection[str]) -> bool:
    if value is None or value == "" or isinstance(value, bool):
        return False
    name = next(step for step in reversed(place) if isinstance(step, str))
    return (
        any(_dotted(place[: depth + 1]) in named for depth in range(len(place)))
        or any(map(_is_marked, _schemas_along(place, settings)))
        or looks_secret(name, value)
    )


def _is_marked(schema: Json) -> bool:
    return is_secret(schema) or schema.get("secret") is True


def _schemas_along(place: Place, settings: Json) -> list[Json]:
    schemas = [settings]
    for step in place:
        parent = schemas[-1]
        child = parent.get("items") if isinstance(step, int) else properties(parent).get(step)
        schemas.append(simplify(child, settings))
    return schemas[1:]


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, (*place, step))
    else:
        yield place, value


def _dotted(place: Place) -> str:
    return ".".join(map(str, place))


def _blank(config: Any, place: Place) -> None:
    for step in place[:-1]:
        config = config[step]
    if isinstance(config, list):
        config[int(place[-1])] = ""  # Its neighbours keep their places.
    else:
        del config[place[-1]]


def _put(config: Any, place: Place, value: Any) -> None:
    try:
        for step in place[:-1]:
            config = config.setdefault(step, {}) if isinstance(config, dict) else config[step]
        config[place[-1]] = value
    except (TypeError, IndexError):
        raise UsageError(
            f"The tap's config has no place for {_dotted(place)}. Correct the setting {place[0]}."
        ) from None
