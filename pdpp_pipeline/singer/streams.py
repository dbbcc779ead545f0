"""A catalog's streams, as a manifest declares them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.home.settings.declared import properties
from pdpp_pipeline.protocol.schemas import ALL_TYPES, Json, validator
from pdpp_pipeline.singer.catalog import Entry, stream_names

MADE_UP_KEY = "_singer_key"
DELETED_AT = "_sdc_deleted_at"
_GONE = {"x_pdpp_sparse": "The tap no longer offers it."}


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """`x_singer` on a stream."""

    id: str
    owner_chose_key: bool = False
    gone: bool = False


def origin_of(stream: Json) -> Origin:
    return msgspec.convert(stream.get("x_singer", {"id": stream["name"]}), Origin)


def declare_streams(
    catalog: Mapping[str, Entry], earlier: Sequence[Json], keys: Mapping[str, list[str]]
) -> list[Json]:
    """Streams and fields that have gone stay declared, so that their rows stay in place."""
    before = {origin_of(stream).id: stream for stream in earlier}
    names = {id: stream["name"] for id, stream in before.items()}
    names |= stream_names([e for e in catalog.values() if e.id not in before], set(names.values()))
    offered = [names[id] for id in catalog]
    for name in keys.keys() - offered:
        raise UsageError(f"--key: the tap has no stream {name!r}. {suggestion(name, offered)}")
    return [
        _stream(name, catalog[id], before.get(id), keys.get(name))
        if id in catalog
        else before[id] | {"x_singer": before[id].get("x_singer", {"id": id}) | {"gone": True}}
        for id, name in names.items()
    ]


def differences(earlier: Sequence[Json], later: Sequence[Json]) -> Iterator[str]:
    before = {stream["name"]: stream for stream in earlier}
    for stream in later:
        name, old = stream["name"], before.get(stream["name"])
        if old is None:
            yield f"{name}: a new stream"
            continue
        if (gone := origin_of(stream).gone) != origin_of(old).gone:
            yield f"{name}: {'no longer offered; its rows stay' if gone else 'offered again'}"
        if stream["primary_key"] != old["primary_key"]:
            yield f"{name}: the key is now {', '.join(stream['primary_key'])}"
        fields = properties(old["schema"])
        for field, schema in properties(stream["schema"]).items():
            if field not in fields:
                yield f"{name}.{field}: a new field"
            elif schema != fields[field]:
                is_gone = schema == fields[field] | _GONE
                yield f"{name}.{field}: {'no longer offered' if is_gone else 'a changed schema'}"


def fields_of(schema: Json) -> dict[str, Json]:
    return {name: _usable(field, schema) for name, field in properties(schema).items()}


def _stream(name: str, entry: Entry, before: Json | None, chosen: list[str] | None) -> Json:
    omitted, fields = entry.unsupported_fields, fields_of(entry.supported_schema)
    for field in chosen or ():
        if field not in fields:
            raise UsageError(f"--key: {name} has no field {field!r}. {suggestion(field, fields)}")
    if not chosen and before and origin_of(before).owner_chose_key:
        chosen = before["primary_key"]
    key = chosen or entry.key or [MADE_UP_KEY]
    if key == [MADE_UP_KEY]:
        about = "Made up, as the tap names no key: a digest of the record, and which repeat it is."
        fields[MADE_UP_KEY] = {"type": "string", "description": about}
    if DELETED_AT in fields:
        fields[DELETED_AT] |= {"x_pdpp_sparse": "A record that has it is deleted."}
    for field, schema in properties(before["schema"] if before else None).items():
        fields.setdefault(field, schema | _GONE)
    fields |= {field: {} for field in key if field not in fields}
    said = entry.schema.get("required")
    required = [field for field in fields if isinstance(said, list) and field in said]
    unknown = "Whatever of the source the tap does not extract"
    return {
        "name": name,
        "semantics": "mutable_state",
        "primary_key": key,
        **({} if entry.is_incremental is None else {"incremental": entry.is_incremental}),
        "schema": {
            "type": "object",
            "properties": fields,
            "required": list(dict.fromkeys([*key, *required])),
            **_definitions(entry.schema),
        },
        "coverage_statement": {
            "kind": "curated_subset",
            "included": f"The records that the tap sends as {entry.name}.",
            "omitted": f"{unknown}, and its unsupported fields {', '.join(omitted)}."
            if omitted
            else f"{unknown}.",
            "rationale": "A Singer catalog does not say how much of its source it covers.",
        },
        "x_singer": msgspec.to_builtins(Origin(entry.id, owner_chose_key=bool(chosen))),
    }


def _usable(field: Json, root: Json) -> Json:
    """Taps write draft 4, and not always rightly. What cannot be read keeps its type alone."""
    # In binary floating point, most sums of money are no multiple of 0.01.
    field = {k: v for k, v in field.items() if k not in ("multipleOf", "selected", "inclusion")}
    if _is_schema(_definitions(root) | {"properties": {"field": field}}):
        return field
    said: Any = field.get("type")
    types = [str(name) for name in (said if isinstance(said, list) else [said])]
    kept = {"format": field["format"]} if isinstance(field.get("format"), str) else {}
    return kept | {"type": sorted(set(types))} if types and ALL_TYPES.issuperset(types) else {}


def _definitions(root: Json) -> Json:
    shared: Json = {key: root[key] for key in ("$defs", "definitions") if key in root}
    return shared if shared and _is_schema(shared) else {}


def _is_schema(schema: Json) -> bool:
    try:
        validator(schema)
    except Exception:  # jsonschema_rs has no common base for its errors.
        return False
    return True
