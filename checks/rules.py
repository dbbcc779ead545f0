"""What a manifest asks of a stream's rows, rule by rule, and which rows break each rule."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.protocol.decoding import decode_json
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.protocol.schemas import Json, constraints_of, simplify, types_of, validator
from pdpp_pipeline.store.lake.layout import Column, Layout

Mask: TypeAlias = pa.ChunkedArray  # True for the rows that break a rule.
# Columns that the caller derives from _rescued: JSON lists of field names, like _absent.
# They borrow names that no declared column can have.
WRONG_TYPE, BAD_FORMAT, RESCUED = "_ended_by", "_ended_run_id", "_rescued"
_KINDS = {"enum": "bad_enum", "const": "bad_enum", "format": "bad_format", "pattern": "bad_format"}
_RANGE_KEYWORDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
}
_SHAPE_KEYWORDS = {"properties", "required", "additionalProperties", "items", "prefixItems"}


@dataclass(frozen=True)
class Rule:
    check: str
    kind: str
    field: str | None
    column: str
    broken: Callable[[pa.Table], Mask]
    needs_values: bool = False  # Otherwise the column's nulls are all that it looks at.
    keywords: Json | None = None  # The JSON Schema of a rule about plain values.
    forbids_nulls: bool = False  # No sound row has a null in the column, not even by absence.


def rules_of(stream: Stream, layout: Layout) -> list[Rule]:
    def repeated_keys(rows: pa.Table) -> Mask:
        keys = rows["_key"]
        if len(keys.unique()) == len(keys):
            return pc.is_null(keys)
        return pc.not_equal(pc.index_in(keys, keys), pa.arange(0, len(keys)))

    rules = [Rule("records_accounted", "duplicate_key", None, "_key", repeated_keys, True)]
    for column in layout.columns:
        if column.field in stream.fields:
            rules += _field_rules(stream, column)
    return rules


def lists(names: pa.ChunkedArray, field: str) -> Mask:
    """The rows whose JSON list of field names has this one."""
    having = [text for text in names.unique().drop_null().to_pylist() if field in json.loads(text)]
    return pc.is_in(names, pa.array(having, pa.string()))


def _field_rules(stream: Stream, column: Column) -> Iterator[Rule]:
    field, name, schema = column.field, column.name, stream.fields[column.field]

    def listed_in(marks: str, check: str, kind: str) -> Rule:
        return Rule(check, kind, field, marks, lambda rows: lists(rows[marks], field))

    def sent_as_null(rows: pa.Table) -> Mask:
        explained = pc.or_(lists(rows["_absent"], field), lists(rows[RESCUED], field))
        return pc.and_(pc.is_null(rows[name]), pc.invert(explained))

    yield listed_in(WRONG_TYPE, "values_match_schema", "wrong_type")
    yield listed_in(BAD_FORMAT, "values_match_schema", "bad_format")
    is_required = field in stream.required
    if is_required:
        yield listed_in("_absent", "required_present", "missing")
    if not validator(schema, stream.schema).is_valid(None):
        check = "required_present" if is_required else "values_match_schema"
        yield Rule(check, "null", field, name, sent_as_null, forbids_nulls=is_required)
    if column.kind not in ("date-time", "date"):
        for kind, constraints in _constraints_by_kind(schema).items():
            broken = _breaks(column, constraints, stream.schema)
            keywords = None if column.kind == "json" else constraints
            yield Rule("values_match_schema", kind, field, name, broken, True, keywords)


def _constraints_by_kind(schema: Json) -> dict[str, Json]:
    constraints = constraints_of(schema)
    if not constraints.keys() <= {*_KINDS, *_RANGE_KEYWORDS}:
        # Keywords such as `properties` and `additionalProperties` only make sense together.
        return {"bad_contents" if constraints.keys() & _SHAPE_KEYWORDS else "other": constraints}
    by_kind: dict[str, Json] = {}
    for keyword, value in constraints.items():
        by_kind.setdefault(_KINDS.get(keyword, "out_of_range"), {})[keyword] = value
    return by_kind


def _breaks(column: Column, constraints: Json, root: Json) -> Callable[[pa.Table], Mask]:
    is_valid = validator(constraints, root).is_valid
    items = simplify(constraints.get("items"), root)
    only_item_types = constraints.keys() == {"items"} and not constraints_of(items)

    def by_distinct_value(rows: pa.Table) -> Mask:
        values = rows[column.name]
        distinct = values.unique().drop_null()
        found = distinct.to_pylist()
        valid = list(map(is_valid, map(_from_json, found) if column.kind == "json" else found))
        return pc.is_in(values, distinct.filter(pc.invert(pa.array(valid, pa.bool_()))))

    def by_list(rows: pa.Table) -> Mask:
        values = rows[column.name]
        # The column's type has already held each item to its own, but for null.
        if only_item_types and (
            "null" in types_of(items) or not pc.list_flatten(values).null_count
        ):
            return pa.chunked_array([pa.repeat(False, len(values))])
        broken = [value is not None and not is_valid(value) for value in values.to_pylist()]
        return pa.chunked_array([broken], pa.bool_())

    return by_list if column.is_list else by_distinct_value


def _from_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return decode_json(text)  # An outsize number.
