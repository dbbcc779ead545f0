"""FIELD>=VALUE as an SQL condition. A value is read as the type of its field."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.protocol.times import moment_of, parse_date
from pdpp_pipeline.store.lake.layout import Column, Kind, Layout

_OPERATOR = re.compile(r"\s*(>=|<=|!=|==|=|>|<)\s*")
_SYSTEM: dict[str, Kind] = {
    "_key": "string",
    "_run_id": "string",
    "_offset": "integer",
    "_emitted_at": "date-time",
    "_rescued": "json",
}
_EXAMPLES = {
    "integer": "a number",
    "number": "a number",
    "boolean": "true or false",
    "date": "a date like 2024-01-31",
    "date-time": "a time like 2024-01-31 or 2024-01-31T09:00:00Z",
}


def condition_of(layout: Layout, filters: Iterable[str]) -> str:
    """All of them must hold."""
    columns = {name: Column(name, name, kind) for name, kind in _SYSTEM.items()}
    columns |= {column.field: column for column in layout.columns if column.field not in columns}
    columns |= {column.name: column for column in layout.columns}
    return " AND ".join(f"({_condition(*_parse(text, columns))})" for text in filters) or "true"


def _parse(text: str, columns: dict[str, Column]) -> tuple[Column, str, str]:
    if re.search("[\x00\ud800-\udfff]", text):
        raise UsageError(f"The filter {text!r} is not valid text. Check the terminal's encoding.")
    # The longest name first, since a field's own name may hold an operator.
    for name in sorted(columns, key=len, reverse=True):
        if text.startswith(name) and (operator := _OPERATOR.match(text, len(name))):
            return columns[name], operator[1].replace("==", "="), text[operator.end() :]
    if operator := _OPERATOR.search(text):
        name = text[: operator.start()]
        raise UsageError(f"There is no field {name!r} to filter on. {suggestion(name, columns)}")
    raise UsageError(f"The filter {text!r} needs one of = != < <= > >=, as in 'amount>=10'.")


def _condition(column: Column, operator: str, value: str) -> str:
    name = quoted(column.name)
    if operator == "!=":
        return f"NOT coalesce({_condition(column, '=', value)}, false)"
    if value == "null" and operator == "=":
        return f"{name} IS NULL"
    if column.kind == "json":
        return _json_condition(name, operator, value)
    literal = _literal(column, "null" if value == '"null"' else value)
    if column.is_list:
        return f"len(list_filter({name}, lambda item: item {operator} {literal})) > 0"
    return f"{name} {operator} {literal}"


def _literal(column: Column, value: str) -> str:
    match column.kind:
        case "string":
            return sql_text(value)
        case "integer" if re.fullmatch(r"[-+]?[0-9]{1,30}", value):
            return str(int(value))
        case "integer" | "number" if (number := _number(value)) is not None:
            return f"'{number!r}'::DOUBLE"
        case "boolean" if value.lower() in ("true", "false"):
            return value
        case "date" if day := parse_date(value):
            return f"DATE '{day}'"
        case "date" | "date-time" if moment := moment_of(value):
            return f"TIMESTAMPTZ '{moment}'"
    raise UsageError(f"{column.name} takes {_EXAMPLES[column.kind]}, and {value!r} is not one.")


def _number(value: str) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except ValueError:
        return None


def _json_condition(name: str, operator: str, value: str) -> str:
    """Its cells may be of any type, so each is compared as what it is."""
    parsed: Any
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        parsed = value
    text = sql_text("null" if value == '"null"' else value)
    as_text = f"json_type({name}) = 'VARCHAR' AND ({name} ->> '$') {operator} {text}"
    if type(parsed) in (int, float) and (number := _number(value)) is not None:
        as_number = f"try_cast({name} AS DOUBLE) {operator} '{number!r}'::DOUBLE"
        return f"({as_text}) OR {as_number}"
    if operator != "=":
        return as_text
    wanted = sql_text(json.dumps(parsed))
    if isinstance(parsed, dict | list):
        return f"json_contains({name}, {wanted}) AND json_contains({wanted}, {name})"
    in_array = f"json_type({name}) = 'ARRAY' AND json_contains({name}, {wanted})"
    return f"({as_text}) OR ({in_array}) OR {name} = {wanted}"
