"""A connector's options: read from the command line, and checked against its schema."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import absolute, suggestion
from pdpp_pipeline.home.settings.declared import path_options, properties
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json, types_of, validator

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def typed(text: str, schema: Json) -> Any:
    """What `--set KEY=text` means. What does not fit stays text, for the check to name."""
    types = types_of(schema)
    if "array" in types and "type" in schema and not text.startswith("["):
        items = schema.get("items") if isinstance(schema.get("items"), dict) else {}
        if "string" not in types:
            return [typed(item.strip(), items or {}) for item in text.split(",") if item.strip()]
    if "string" in types and not ("type" in schema and "array" in types and text.startswith("[")):
        return text
    if "boolean" in types and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return json.loads(text)
    except ValueError:
        return text


def with_absolute_paths(manifest: Manifest, options: Json, base: Path) -> Json:
    def fix(value: Any) -> Any:
        if isinstance(value, list):
            return [fix(item) for item in value]
        return str(absolute(value, base)) if isinstance(value, str) and value else value

    paths = path_options(manifest)
    return {key: fix(value) if key in paths else value for key, value in options.items()}


def checked_options(
    name: str, manifest: Manifest, options: Json, still_to_come: Collection[str] = ()
) -> Json:
    """The options with their defaults. No error quotes a value: it may be a secret."""
    schema = manifest.options_schema
    options = dict(msgspec.to_builtins(options))  # TOML has dates; JSON has not.
    if schema is None:
        return options
    declared = properties(schema)
    if not schema.get("additionalProperties") and "patternProperties" not in schema:
        for key in options.keys() - declared.keys():
            raise UsageError(f"{name} has no option {key!r}. {suggestion(key, declared)}")
    options = {k: s["default"] for k, s in declared.items() if "default" in s} | options
    optional = {*still_to_come, *(["path"] if manifest.is_live(options) else ())}
    required = [key for key in schema.get("required", ()) if key not in optional]
    for key in required:
        if key not in options:
            about = (
                f" ({declared[key]['description']})"
                if "description" in declared.get(key, {})
                else ""
            )
            raise UsageError(
                f"{name} needs the option {key}{about}. Give it with --set {key}=VALUE."
            )
    for error in validator({**schema, "required": required}, mask="the value").iter_errors(options):
        place = ".".join(map(str, error.instance_path))
        subject = f"The option {place}" if place else "The set of options"
        raise UsageError(f"{subject} of {name} is not valid: {error.message}. Correct it.")
    return options
