"""A connector's manifest: parsed, checked, and kept whole."""

import graphlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol.schemas import Json, simplify, validator

_APPEND_ONLY = {"append_only": True, "append": True, "mutable_state": False}
_LIVE = "x_pdpp_live"


class Relationship(msgspec.Struct, frozen=True):
    stream: str
    foreign_key: str
    name: str = ""
    cardinality: str = "has_one"
    partial: str | bool = msgspec.field(default=False, name="x_pdpp_partial")


class CoverageStatement(msgspec.Struct, frozen=True):
    kind: str = ""
    included: Any = None
    omitted: Any = None
    rationale: Any = None


class Stream(msgspec.Struct, frozen=True, dict=True):
    name: str
    schema: Json
    primary_key: tuple[str, ...]
    semantics: str = "mutable_state"
    description: str | None = None
    consent_time_field: str | None = None
    incremental: bool | None = None
    state_stream: str | None = None
    parent_streams: tuple[str, ...] | None = None
    coverage_strategy: str | None = None
    coverage_statement: CoverageStatement | None = None
    relationships: tuple[Relationship, ...] = ()
    query: Json = {}
    source_forgets: bool = False
    x_pdpp_unrecognised: bool = False  # It holds the parts of the input that have no rule.

    @property
    def append_only(self) -> bool:
        return _APPEND_ONLY[self.semantics]

    @property
    def parents(self) -> tuple[str, ...]:
        """The other streams whose checkpoints cover this one."""
        return (self.state_stream,) if self.state_stream else self.parent_streams or ()

    @cached_property
    def fields(self) -> dict[str, Json]:
        """Each declared field's schema. Key and required fields count as declared."""
        properties = self.schema.get("properties", {})
        declared = {name: simplify(schema, self.schema) for name, schema in properties.items()}
        implied = (*self.primary_key, *self.required)
        return declared | {name: {} for name in implied if name not in declared}

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(self.schema.get("required", ()))

    def is_sparse(self, field: str) -> bool:
        return bool(self.fields[field].get("x_pdpp_sparse"))


class ToolDetection(msgspec.Struct, frozen=True):
    executable: str | None = None
    executable_env_override: str | None = None
    args: tuple[str, ...] = ()
    exit_code: int = 0


class ExternalTool(msgspec.Struct, frozen=True):
    name: str
    install_hint: str | None = None
    detect: ToolDetection | None = None
    only_with_option: str | None = None


class Binding(msgspec.Struct, frozen=True):
    required: bool = True


class Requirements(msgspec.Struct, frozen=True):
    bindings: dict[str, Binding | bool] = {}
    environment_variables: tuple[str | Json, ...] = ()
    external_tools: tuple[ExternalTool, ...] = ()
    local_paths: Json = {}


class UnavailableStream(msgspec.Struct, frozen=True):
    name: str
    reason: str = ""


class _LiveMode(msgspec.Struct, frozen=True):
    """What the option `live` changes."""

    streams: tuple[str, ...] = ()  # They exist only in this mode.
    runtime_requirements: Requirements | None = None
    capabilities: Json | None = None


class Importing(msgspec.Struct, frozen=True):
    """Declared by a connector that answers to `recognise`. See docs/importing.md."""

    options: Json = {}
    account_query: str | None = None


class _TopLevel(msgspec.Struct, frozen=True):
    streams: tuple[Stream, ...]
    connector_id: str = ""
    connector_key: str = ""
    display_name: str = ""
    version: str = ""
    protocol_version: str = "0.1.0"
    runtime_requirements: Requirements = Requirements()
    capabilities: Json = {}
    setup: Json = {}
    options_schema: Json | None = None
    credentials_schema: Json | None = None
    command: tuple[str, ...] = ()
    unavailable_streams: tuple[UnavailableStream, ...] = ()
    x_pdpp_live: _LiveMode | None = None
    x_pdpp_import: Importing | None = None


@dataclass(frozen=True)
class Manifest:
    document: Json  # Unknown keys are kept.
    key: str
    display_name: str
    version: str
    streams: dict[str, Stream]
    requirements: Requirements
    capabilities: Json
    setup: Json
    options_schema: Json | None
    credentials_schema: Json | None
    command: tuple[str, ...]
    unavailable_streams: tuple[UnavailableStream, ...]
    importing: Importing | None = None

    def is_live(self, options: Json) -> bool:
        """Whether these options turn on a live mode that the connector has beside its exports."""
        return self.document.get(_LIVE) is not None and options.get("live") is True

    def with_optional_path(self) -> "Manifest":
        """For a connection that has imported files to read."""
        return replace(self, options_schema=_not_requiring("path", self.options_schema))

    def for_options(self, options: Json) -> "Manifest":
        """A manifest as it was written, in the mode that these options choose."""
        if (mode := self.document.get(_LIVE)) is None:
            return self
        hidden = "unavailable_streams" if self.is_live(options) else "streams"
        kept = [
            s for s in self.document.get(hidden, ()) if s["name"] not in mode.get("streams", ())
        ]
        changed = {hidden: kept}
        if self.is_live(options):
            changed |= {k: mode[k] for k in ("runtime_requirements", "capabilities") if mode.get(k)}
        return manifest_from(self.document | changed, f"of {self.key}")


def _not_requiring(name: str, schema: Any) -> Any:
    """Also where a condition, such as `anyOf` or `else`, requires it."""
    if isinstance(schema, list):
        return [_not_requiring(name, part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    conditions = schema.keys() & {"anyOf", "allOf", "then", "else"}
    changed = {key: _not_requiring(name, schema[key]) for key in conditions}
    return schema | changed | {"required": [n for n in schema.get("required", ()) if n != name]}


def parse_manifest(content: bytes, origin: str) -> Manifest:
    try:
        document = json.loads(content)  # Also reads a BOM, and UTF-16.
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The manifest {origin} is not JSON: {error}. Correct it.") from None
    return manifest_from(document, origin)


def manifest_from(document: Any, origin: str) -> Manifest:
    try:
        top = msgspec.convert(document, _TopLevel)
        problem = next(_problems(top), None)
    except msgspec.ValidationError as error:
        problem = str(error)
    if problem:
        raise UsageError(f"The manifest {origin} is not valid: {problem}. Correct it.")
    key = top.connector_key or top.connector_id.rstrip("/").rpartition("/")[2] or "connector"
    return Manifest(
        document=document,
        key=key,
        display_name=top.display_name or key,
        version=top.version,
        streams={stream.name: stream for stream in top.streams},
        requirements=top.runtime_requirements,
        capabilities=top.capabilities,
        setup=top.setup,
        options_schema=top.options_schema,
        credentials_schema=top.credentials_schema,
        command=top.command,
        unavailable_streams=top.unavailable_streams,
        importing=top.x_pdpp_import,
    )


def _problems(top: _TopLevel) -> Iterator[str]:
    if not top.protocol_version.startswith("0."):
        yield f"it speaks protocol {top.protocol_version}, and this release speaks 0.1"
    if not top.streams:
        yield "it declares no streams"
    names = [stream.name for stream in top.streams]
    for stream in top.streams:
        if names.count(stream.name) > 1:
            yield f"the stream {stream.name!r} is declared twice"
        for problem in (*_shape_problems(stream), *_parent_problems(stream, names)):
            yield f"the stream {stream.name!r} {problem}"
    try:
        graphlib.TopologicalSorter({s.name: s.parents for s in top.streams}).prepare()
    except graphlib.CycleError as error:
        yield f"checkpoints form a cycle: {' -> '.join(error.args[1])}"
    for name in ("options_schema", "credentials_schema"):
        if cause := _schema_problem(getattr(top, name) or {}):
            yield f"{name} is not JSON Schema: {cause}"


def _shape_problems(stream: Stream) -> Iterator[str]:
    if stream.name in ("", "*"):
        yield "needs a name that is neither empty nor a wildcard"
    if stream.semantics not in _APPEND_ONLY:
        yield f"has semantics {stream.semantics!r}, not append_only or mutable_state"
    if not stream.primary_key:
        yield "has an empty primary_key"
    if problem := _schema_problem(stream.schema):
        yield f"has a schema that is not JSON Schema: {problem}"
        return
    if properties := stream.schema.get("properties"):
        for field in stream.primary_key:
            if field not in properties:
                yield f"has {field!r} in its primary_key, but not in its schema"


def _parent_problems(stream: Stream, names: list[str]) -> Iterator[str]:
    if stream.state_stream is not None and stream.parent_streams is not None:
        yield "sets both state_stream and parent_streams"
    if stream.parent_streams == ():
        yield "has an empty parent_streams"
    if len(set(stream.parents)) < len(stream.parents):
        yield "repeats a name in parent_streams"
    key, strategy = (
        ("state_stream", "checkpoint_window")
        if stream.state_stream
        else ("parent_streams", "parent_detail_accounting")
    )
    for parent in stream.parents:
        if parent == stream.name:
            yield f"names itself in {key}"
        elif parent not in names:
            yield f"names the unknown stream {parent!r} in {key}"
    if stream.parents and stream.coverage_strategy != strategy:
        yield f"sets {key}, so its coverage_strategy must be {strategy!r}"


def _schema_problem(schema: Json) -> str | None:
    try:
        validator(schema)
    except Exception as error:  # jsonschema_rs has no common base for its errors.
        return str(error).splitlines()[0]
    return None
