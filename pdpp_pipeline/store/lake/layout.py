"""The shape of a stream's table, from the manifest alone."""

from functools import cached_property
from typing import Literal

import msgspec
import pyarrow as pa

from pdpp_pipeline.home.versions import decode_versioned
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.protocol.schemas import Json, constraints_of, simplify, types_of

LAYOUT_VERSION = 1
NO_YEAR = 0  # The partition of rows with no usable time; null in the Delta log.

Kind = Literal["string", "integer", "number", "boolean", "date-time", "date", "json"]
INSTANT = pa.timestamp("us", "UTC")
ARROW_TYPES = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date-time": INSTANT,
    "date": pa.date32(),
    "json": pa.string(),
}
VISIBLE_COLUMNS = {
    "_key": pa.string(),
    "_run_id": pa.string(),
    "_offset": pa.int64(),
    "_emitted_at": INSTANT,
    "_rescued": pa.string(),
}
# JSON lists of field names, for the checks: those that the record did not have at all (a null
# column cannot tell), and those that had a value until an update took it away.
HIDDEN_COLUMNS = {"_absent": pa.string(), "_emptied": pa.string()}
VERSION_COLUMNS = {"_ended_by": pa.string(), "_ended_run_id": pa.string()}
YEAR = pa.field("_year", pa.int32())
_RESERVED = {
    *(*VISIBLE_COLUMNS, *HIDDEN_COLUMNS, *VERSION_COLUMNS, YEAR.name),
    *("file_index", "file_row_number"),  # They would hide DuckDB's own, which landing relies on.
}
_SCALARS: dict[frozenset[str], Kind] = {
    frozenset({"string"}): "string",
    frozenset({"integer"}): "integer",
    frozenset({"number"}): "number",
    frozenset({"integer", "number"}): "number",
    frozenset({"boolean"}): "boolean",
}


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    field: str
    name: str
    kind: Kind
    is_list: bool = False
    json_types: tuple[str, ...] = ()  # What a JSON column may hold.
    # A time's column loses its spelling, so rules about the spelling apply as it lands.
    spelling: Json | None = None

    @property
    def type(self) -> pa.DataType:
        scalar = ARROW_TYPES[self.kind]
        return pa.list_(pa.field("element", scalar)) if self.is_list else scalar


class Layout(msgspec.Struct, frozen=True, dict=True):
    """All that decides how a record is stored. When it changes, the tables are rebuilt."""

    stream: str
    primary_key: tuple[str, ...]
    append_only: bool
    time_field: str | None
    columns: tuple[Column, ...]
    version: int = LAYOUT_VERSION

    @cached_property
    def by_field(self) -> dict[str, Column]:
        return {column.field: column for column in self.columns}

    @cached_property
    def schema(self) -> pa.Schema:
        """Of the live table's files."""
        declared = {column.name: column.type for column in self.columns}
        return pa.schema(declared | VISIBLE_COLUMNS | HIDDEN_COLUMNS)

    @cached_property
    def versions_schema(self) -> pa.Schema:
        return pa.schema([*self.schema, *pa.schema(VERSION_COLUMNS)])

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def decode_layout(text: str) -> Layout:
    return decode_versioned(text.encode(), Layout, LAYOUT_VERSION, "A table")


def layout_of(stream: Stream) -> Layout:
    names = _column_names(list(stream.fields))
    columns = tuple(
        _column(field, names[field], schema, stream.schema)
        for field, schema in stream.fields.items()
    )
    return Layout(
        stream.name, stream.primary_key, stream.append_only, stream.consent_time_field, columns
    )


def _column_names(fields: list[str]) -> dict[str, str]:
    """DuckDB and Delta ignore case, so of fields that differ only in case the later get __2..."""
    taken = set(_RESERVED)
    wanted = {field.lower() for field in fields}
    names = {}
    for field in fields:
        name, number = field, 1
        while not name or name.lower() in taken or (number > 1 and name.lower() in wanted):
            number += 1
            name = f"{field}__{number}"
        taken.add(name.lower())
        names[field] = name
    return names


def _column(field: str, name: str, schema: Json, root: Json) -> Column:
    types = types_of(schema) - {"null"}
    if types == {"string"} and schema.get("format") in ("date-time", "date"):
        rules = constraints_of(schema)
        return Column(field, name, schema["format"], spelling=rules if len(rules) > 1 else None)
    if types in _SCALARS:
        return Column(field, name, _SCALARS[types])
    if types == {"array"} and "prefixItems" not in schema:
        item_types = types_of(simplify(schema.get("items"), root)) - {"null"}
        if item_types in _SCALARS:
            return Column(field, name, _SCALARS[item_types], is_list=True)
    # Objects too: a struct has no room for the undeclared keys that JSON Schema allows.
    return Column(field, name, "json", json_types=tuple(sorted(types)))
