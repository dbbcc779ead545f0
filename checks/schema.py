"""A stream's pandera schema, made from its manifest. It judges every row that lands."""

import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from pdpp_pipeline.checks.rules import Mask, Rule, rules_of
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.store.lake.layout import layout_of

if TYPE_CHECKING:
    from pandera.pyarrow import Column, DataFrameSchema

_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_EXACT_IN_A_DOUBLE = 2**53
_USED_BY_PANDERA = ("check_output", "_count")


def pandera_schema(stream: Stream) -> "DataFrameSchema":
    """For the stream's table as a reader gets it: the declared columns, and a unique `_key`."""
    from pandera.pyarrow import DataFrameSchema

    layout = layout_of(stream)
    # The other rules look at the marks that tell an absent field from a null or a misfit.
    rules = [rule for rule in rules_of(stream, layout) if rule.needs_values or rule.forbids_nulls]
    described = {c.name: stream.fields[c.field].get("description") for c in layout.columns}
    columns = {}
    for name, description in (described | {"_key": "The record's canonical key."}).items():
        own = [rule for rule in rules if rule.column == name]
        column = _column(layout.schema.field(name).type, own, {}, lambda table: table)
        column.description = description
        # pandera reads a name such as ^a.*$ as a pattern.
        columns[f"^{re.escape(name)}$" if re.fullmatch(r"\^.*\$", name) else name] = column
    return DataFrameSchema(columns, name=stream.name, description=stream.description)


def broken_rules(
    rules: list[Rule], rows: pa.Table, types: pa.Schema
) -> Iterator[tuple[Rule, Mask]]:
    """pandera says which rules are broken. Its index of failures is unreliable, so a broken rule
    then finds its own rows."""
    from pandera.errors import SchemaErrorReason, SchemaErrors
    from pandera.pyarrow import DataFrameSchema

    names = rows.column_names
    # A name that pandera would take for a pattern, or for one of its own, is replaced.
    plain = {
        name: name if name.isidentifier() and name not in _USED_BY_PANDERA else f"column {index}"
        for index, name in enumerate(names)
    }
    rule_of: dict[tuple[str, str], Rule] = {}
    columns = {}
    for name in dict.fromkeys(rule.column for rule in rules):
        found: dict[str, Rule] = {}
        type_ = types.field(name).type if name in types.names else pa.string()
        own = [rule for rule in rules if rule.column == name]
        columns[plain[name]] = _column(type_, own, found, lambda table: table.rename_columns(names))
        rule_of |= {(plain[name], check): rule for check, rule in found.items()}
    broken = []
    try:
        DataFrameSchema(columns).validate(rows.rename_columns([*plain.values()]), lazy=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            check = error.check if isinstance(error.check, str) else error.check.name
            rule = rule_of.get((error.schema.name, check))
            if rule is None or error.reason_code is SchemaErrorReason.CHECK_ERROR:
                # It must not pass for a result. pandera's own message may quote values.
                raise RuntimeError(f"pandera's {check} failed on {error.schema.name}") from None
            broken += [] if rule in broken else [rule]
    for rule in broken:
        if pc.any(mask := rule.broken(rows)).as_py():
            yield rule, mask


def _column(
    type_: pa.DataType,
    rules: list[Rule],
    rule_of: dict[str, Rule],
    as_stored: Callable[[pa.Table], pa.Table],
) -> "Column":
    """`rule_of` is filled in: the rule behind each name that pandera may give a failure."""
    from pandera.pyarrow import Check, Column

    def custom(rule: Rule) -> Any:
        return Check(
            lambda data: pc.invert(rule.broken(as_stored(data.table))),
            name=rule.kind if rule.column == rule.field else f"{rule.field}: {rule.kind}",
            ignore_na=False,
            n_failure_cases=1,
        )

    checks = []
    for rule in rules:
        if rule.kind == "duplicate_key":
            rule_of["field_uniqueness"] = rule
        elif rule.forbids_nulls:
            rule_of["not_nullable"] = rule
        else:
            own = [
                getattr(Check, method)(value, n_failure_cases=1)
                for method, value in _built_in(rule, type_)
            ] or [custom(rule)]
            checks += own
            rule_of |= {check.name: rule for check in own}
    is_key = "field_uniqueness" in rule_of
    return Column(type_, checks, nullable="not_nullable" not in rule_of, unique=is_key)


def _built_in(rule: Rule, type_: pa.DataType) -> list[tuple[str, Any]]:
    """pandera's own checks for the rule, if they mean exactly what its JSON Schema does."""
    found: list[tuple[str, Any]] = []
    for keyword, value in (rule.keywords or {}).items():
        allowed = [one for one in value if one is not None] if keyword == "enum" else []
        if keyword in _BOUNDS and _is_exact(value, type_):
            found.append((_BOUNDS[keyword], value))
        elif allowed and all(_is_member(one, type_) for one in allowed):
            found.append(("isin", allowed))
        else:
            return []
    return found


def _is_exact(number: object, type_: pa.DataType) -> bool:
    if type(number) is float:
        return bool(type_ == pa.float64() and math.isfinite(number))
    is_numeric = type_ in (pa.int64(), pa.float64())
    return is_numeric and type(number) is int and abs(number) < _EXACT_IN_A_DOUBLE


def _is_member(value: object, type_: pa.DataType) -> bool:
    if type_ == pa.string():
        return type(value) is str and not re.search("[\ud800-\udfff]", value)
    return bool(type_ == pa.int64() and _is_exact(value, type_))
