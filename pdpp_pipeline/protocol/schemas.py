"""Reading JSON Schema: which types a property allows, and a validator that stays offline."""

from typing import Any

import jsonschema_rs

Json = dict[str, Any]

ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment"}
_MAX_REFERENCE_HOPS = 32


def validator(
    schema: Json, root: Json | None = None, mask: str | None = None
) -> jsonschema_rs.Validator:
    """`schema` may refer to the definitions in `root`. Errors say `mask` instead of a value."""
    shared: Json = {key: root[key] for key in ("$defs", "definitions") if root and key in root}
    return jsonschema_rs.validator_for(
        {**shared, **schema}, validate_formats=True, offline=True, mask=mask
    )


def simplify(schema: object, root: Json) -> Json:
    """Follow local references, and fold the common "this or null" union into a `type` list."""
    if not isinstance(schema, dict):
        return {}
    result: Json = schema
    for _ in range(_MAX_REFERENCE_HOPS):
        target = _referenced(result.get("$ref"), root)
        if target is None:
            break
        result = {**target, **{k: v for k, v in result.items() if k != "$ref"}}
    for keyword in ("anyOf", "oneOf"):
        options = result.get(keyword)
        if isinstance(options, list) and len(options) == 2 and {"type": "null"} in options:
            other = options[1 - options.index({"type": "null"})]
            inner = (_referenced(other.get("$ref"), root) or other) if type(other) is dict else {}
            if "type" in inner and "type" not in result:
                rest = {k: v for k, v in result.items() if k != keyword}
                result = {**inner, **rest, "type": sorted(types_of(inner) | {"null"})}
                if "enum" in inner:
                    result["enum"] = [*inner["enum"], None]
    return result


def types_of(schema: Json) -> frozenset[str]:
    declared = schema.get("type")
    if isinstance(declared, str):
        return frozenset({declared})
    if isinstance(declared, list):
        return frozenset(declared)
    if isinstance(schema.get("enum"), list):
        return frozenset(TYPE_NAMES[type(value)] for value in schema["enum"])
    return ALL_TYPES


def constraints_of(schema: Json) -> Json:
    """The keywords that say more than the type does."""
    return {
        key: value
        for key, value in schema.items()
        if key != "type" and key not in _ANNOTATIONS and not key.startswith(("x_", "x-"))
    }


def _referenced(reference: object, root: Json) -> Json | None:
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    target: object = root
    for step in reference[2:].split("/"):
        target = target.get(step) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None
