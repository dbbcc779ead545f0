"""A tool's settings as rows, one for each value, without the credentials among them."""

import re
from collections.abc import Iterator
from datetime import date, time
from typing import cast

from .json_lines import as_text
from .redaction import MASK, is_secret_name, redact
from .wire import Json

# Any variable or header may be a credential, whatever it is called.
_VARIABLES = re.compile(r"(?i)env|(http_)?headers|query_params|set")
_HARMLESS = re.compile(r"(?i)\d{0,7}|true|false")
_RANDOM = re.compile(
    r"(?<![A-Za-z0-9])(?:(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}


def setting_rows(settings: Json) -> Iterator[Json]:
    """Each has a dotted `name`, its `category`, the `value` as text, and the `value_type`."""
    for names, value in _leaves(_masked(settings, False), ()):
        stated = value.isoformat() if isinstance(value, date | time) else value  # TOML has these.
        text = None if value is None else _RANDOM.sub(MASK, as_text(stated))
        kind = "object" if value == {} else _TYPES.get(type(value), "string")
        yield {
            "name": ".".join(f'"{name}"' if "." in name else name for name in names),
            "category": names[0],
            "value": text,
            "value_type": "null" if value is None else kind,
        }


def _leaves(settings: Json, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*above, name))
        else:
            yield (*above, name), value


def _masked(settings: Json, are_variables: bool) -> Json:
    masked: Json = {}
    for name, value in settings.items():
        inside = are_variables or bool(_VARIABLES.fullmatch(name))
        if isinstance(value, dict) and not is_secret_name(name):
            value = _masked(value, inside)
        elif inside and value and not _HARMLESS.fullmatch(as_text(value)):
            value = MASK
        elif isinstance(value, list):
            value = [_masked(item, False) if isinstance(item, dict) else item for item in value]
        masked[name] = value
    return cast(Json, redact(masked))
