"""The fields of a prompt: how each is shown, and what the owner's text means for it."""

import re
from dataclasses import dataclass
from typing import Any

from pdpp_pipeline.home.settings.declared import is_secret, properties
from pdpp_pipeline.home.settings.options import typed
from pdpp_pipeline.protocol.messages import Interaction
from pdpp_pipeline.protocol.schemas import Json, types_of

_DEFAULT_FIELDS = {"otp": ["code"], "credentials": ["username", "password"]}
_SECRET_NAME = re.compile(r"pass|token|secret|cookie|key\b|\bpin\b")
_ACCOUNT_NAME = re.compile(r"(user|name|email|address|account|login|host|url|phone)$")
# By JSON type: the Python types that fit, and what to call them.
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "boolean": ((bool,), "yes or no"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
}


class InvalidAnswer(Exception):
    """Its text names the field, and never quotes the answer."""


@dataclass(frozen=True)
class PromptField:
    name: str
    label: str
    description: str
    type: str  # boolean, integer, number or string
    choices: list[Any]
    is_secret: bool
    is_required: bool

    def value_of(self, given: Any) -> Any:
        """None if nothing was given. Pages and terminals send text, whatever the type."""
        if given is None or (isinstance(given, str) and not given.strip()):
            return None
        if isinstance(given, str):
            given = typed(given if self.is_secret else given.strip(), {"type": self.type})
        if self.choices:
            if matches := [c for c in self.choices if c == given or str(c) == given]:
                return matches[0]
            raise InvalidAnswer(f"{self.name} must be one of {', '.join(map(str, self.choices))}")
        if self.type in _TYPES and type(given) not in _TYPES[self.type][0]:
            raise InvalidAnswer(f"{self.name} must be {_TYPES[self.type][1]}")
        return given


def fields_of(interaction: Interaction) -> list[PromptField]:
    kind, required = interaction.kind, (interaction.schema or {}).get("required")
    schemas = properties(interaction.schema) or {n: {} for n in _DEFAULT_FIELDS.get(kind, [])}
    required = required if isinstance(required, list) else []
    return [_field(kind, name, schema, name in required) for name, schema in schemas.items()]


def checked_answer(interaction: Interaction, data: Json) -> Json:
    """The answer with its types, and without the fields that were left empty."""
    fields = fields_of(interaction)
    values = data | {field.name: field.value_of(data.get(field.name)) for field in fields}
    values = {name: value for name, value in values.items() if value not in (None, "")}
    missing = [field.name for field in fields if field.is_required and field.name not in values]
    if not (missing or values) and interaction.kind != "manual_action":
        missing = [field.name for field in fields]
    if missing:
        raise InvalidAnswer(f"the answer lacks {', '.join(missing)}")
    return values


def _field(kind: str, name: str, schema: Json, is_required: bool) -> PromptField:
    words = re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()
    types = types_of(schema)
    json_type = next(
        (t for t in ("string", "number", "integer", "boolean") if t in types), "string"
    )
    choices = schema["enum"] if isinstance(schema.get("enum"), list) else []
    # A credential is hidden unless it plainly only names the account.
    is_hidden = is_secret(schema) or bool(_SECRET_NAME.search(words))
    is_hidden |= kind == "credentials" and json_type == "string" and not _ACCOUNT_NAME.search(words)
    return PromptField(
        name=name,
        label=str(schema.get("title") or words.capitalize() or name),
        description=str(schema.get("description") or ""),
        type=json_type,
        choices=[choice for choice in choices if choice is not None],
        is_secret=is_hidden and json_type != "boolean" and not choices,
        is_required=is_required,
    )
