"""What a stream means, and which of its fields play which role. Each role becomes SQL here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.settings.connection import Connection, suggestion
from pdpp_pipeline.store.lake.layout import Column, layout_of

RoleType = Literal["text", "texts", "integer", "number", "boolean", "date", "instant", "json"]
SQL_TYPES: dict[RoleType, str] = {
    "text": "VARCHAR",
    "texts": "VARCHAR[]",
    "integer": "BIGINT",
    "number": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "instant": "TIMESTAMPTZ",
    "json": "VARCHAR",
}
# The kinds of column that can play a role of each type. Any can be text.
_FITS: dict[RoleType, set[str]] = {
    "integer": {"integer", "number", "string", "json"},
    "number": {"integer", "number", "string", "json"},
    "boolean": {"boolean", "integer", "string", "json"},
    "date": {"date", "date-time", "integer", "number", "string", "json"},
    "instant": {"date", "date-time", "integer", "number", "string", "json"},
}
_FORMS = 'a field\'s name, a list, {"value"}, {"field", "in"}, {"field", "not_in"} or'
_FORMS += ' {"field", "stream", "take"}'
_Scalar = str | int | float | bool | None


@dataclass(frozen=True)
class Meaning:
    name: str
    required: Mapping[str, RoleType]
    optional: Mapping[str, RoleType] = field(default_factory=dict)

    @property
    def roles(self) -> dict[str, RoleType]:
        return {**self.required, **self.optional}


class WrongValue(UsageError):
    """A role's value cannot be used. The caller says where it was declared."""


class _Form(msgspec.Struct, forbid_unknown_fields=True):
    value: _Scalar | list[str] = None
    field: str = ""
    among: list[_Scalar] | None = msgspec.field(default=None, name="in")
    not_in: list[_Scalar] | None = None
    stream: str = ""
    take: str = ""


@dataclass(frozen=True)
class Lookup:
    """A value of another stream's row, whose key a field holds."""

    stream: str
    key: str  # SQL over this stream.
    value: str  # SQL over the other.


class Expressions:
    """SQL for the values of one stream's roles. It collects the lookups that they need."""

    def __init__(self, connection: Connection, stream: str) -> None:
        self._connection, self._stream = connection, stream
        self._columns = layout_of(connection.manifest.streams[stream]).by_field
        self._zone = sql_text(connection.settings.timezone)
        self.lookups: list[Lookup] = []

    def of(self, value: Any, kind: RoleType) -> str:
        if isinstance(value, str):
            return self._field(value, kind)
        if isinstance(value, list) and value:
            parts = ", ".join(self.of(part, kind) for part in value)
            return f"{'list_concat' if kind == 'texts' else 'coalesce'}({parts})"
        try:
            form = msgspec.convert(value, _Form)
        except msgspec.ValidationError as error:
            raise WrongValue(f"{error}. Give {_FORMS}") from None
        keys = set(value)
        if keys == {"value"}:
            return _constant(form.value, kind)
        if keys in ({"field", "in"}, {"field", "not_in"}) and kind == "boolean":
            test = self._is_among(form.field, form.among or form.not_in or [])
            return test if "in" in keys else f"(NOT {test})"
        if keys == {"field", "stream", "take"}:
            return self._lookup(form, kind)
        raise WrongValue(f"it is no form of a {kind}. Give {_FORMS}")

    def has_no_clock_time(self, value: Any) -> str:
        """Whether a time comes from a date alone."""
        if isinstance(value, list):
            cases = (
                f"WHEN {self.of(part, 'instant')} IS NOT NULL THEN {self.has_no_clock_time(part)}"
                for part in value
            )
            return f"CASE {' '.join(cases)} END"
        if not isinstance(value, str):
            return "false"
        return f"{_is_a_date(self._field(value, 'text'))}" if self._may_be_date(value) else "false"

    def _may_be_date(self, name: str) -> bool:
        return self._column(name)[0].kind in ("date", "string", "json")

    def _column(self, name: str) -> tuple[Column, list[str]]:
        """With the keys that lead into it."""
        if name in self._columns:
            return self._columns[name], []
        outer, *path = name.split(".")
        if outer not in self._columns:
            hint = suggestion(name, self._columns).rstrip(".")
            raise WrongValue(f"{self._stream} has no field {name!r}. {hint}")
        if self._columns[outer].kind != "json":
            raise WrongValue(f"{outer!r} holds no objects, so it has no {path[0]!r}")
        return self._columns[outer], path

    def _field(self, name: str, kind: RoleType) -> str:
        column, path = self._column(name)
        cell = f"source.{quoted(column.name)}"
        if kind == "json":
            if column.kind != "json":
                return f"to_json({cell})::VARCHAR"
            return f"json_extract({cell}, {_pointer(path)})::VARCHAR" if path else cell
        if kind == "texts":
            return _texts(cell, column, path)
        if column.is_list or (kind in _FITS and column.kind not in _FITS[kind]):
            has = "list" if column.is_list else column.kind
            raise WrongValue(f"{name!r} has the type {has}, and the role needs {kind}")
        if column.kind == "json":
            cell = f"json_extract_string({cell}, {_pointer(path)})"
        if kind == "instant":
            return self._instant(cell, column)
        if kind == "date" and column.kind != "date":
            return f"timezone({self._zone}, {self._instant(cell, column)})::DATE"
        converted = f"TRY_CAST({cell} AS {SQL_TYPES[kind]})"
        return f"nullif({converted}, '')" if kind == "text" else converted

    def _instant(self, cell: str, column: Column) -> str:
        """A date is its noon, which is on the same day in UTC and in the zones nearby."""
        noon = f"timezone({self._zone}, TRY_CAST({cell} AS DATE) + INTERVAL 12 HOUR)"
        seconds = f"try(to_timestamp(TRY_CAST({cell} AS DOUBLE)))"
        if column.kind in ("string", "json"):
            moment = f"coalesce(TRY_CAST({cell} AS TIMESTAMPTZ), {seconds})"
            return f"CASE WHEN {_is_a_date(cell)} THEN {noon} ELSE {moment} END"
        return {"date-time": cell, "date": noon}.get(column.kind, seconds)

    def _is_among(self, name: str, values: list[_Scalar]) -> str:
        """A list matches when any item does."""
        cell = self._field(name, "texts")
        listed = ", ".join(_constant(value, "text") for value in values if value is not None)
        found = f"coalesce(list_has_any({cell}, [{listed}]::VARCHAR[]), false)"
        return f"({found} OR coalesce(list_count({cell}), 0) = 0)" if None in values else found

    def _lookup(self, form: _Form, kind: RoleType) -> str:
        streams = self._connection.manifest.streams
        if form.stream not in streams:
            hint = suggestion(form.stream, streams).rstrip(".")
            raise WrongValue(f"there is no stream {form.stream!r}. {hint}")
        value = Expressions(self._connection, form.stream).of(form.take, kind)
        lookup = Lookup(form.stream, self._field(form.field, "text"), value)
        if lookup not in self.lookups:
            self.lookups.append(lookup)
        return f"lookup_{self.lookups.index(lookup)}.value"


def _texts(cell: str, column: Column, path: list[str]) -> str:
    """An item that lacks the key is a null, so that two lists from one field stay in step."""
    if column.is_list:
        return f"{cell}::VARCHAR[]"
    if column.kind != "json":
        return f"[{cell}::VARCHAR]"
    shape: Any = "VARCHAR"
    for key in reversed(path):
        shape = {key: shape}
    item = "item" + "".join(f"[{sql_text(key)}]" for key in path)
    items = f"from_json({cell}, {sql_text(msgspec.json.encode([shape]).decode())})"
    return f"""CASE WHEN starts_with({cell}, '[') THEN list_transform({items}, lambda item: {item})
        WHEN {cell} IS NOT NULL THEN [json_extract_string({cell}, {_pointer(path)})] END"""


def _pointer(path: list[str]) -> str:
    escaped = (key.replace("~", "~0").replace("/", "~1") for key in path)
    return sql_text("".join(f"/{key}" for key in escaped) or "$")


def _is_a_date(text: str) -> str:
    return rf"regexp_full_match({text}, '\d{{4}}-\d\d-\d\d')"


def _constant(value: _Scalar | list[str], kind: RoleType) -> str:
    if kind == "texts" and isinstance(value, list | str):
        return f"[{', '.join(map(sql_text, [value] if isinstance(value, str) else value))}]"
    wanted = {"integer": (int,), "number": (int, float), "boolean": (bool,)}.get(kind)
    if kind in ("date", "instant", "texts") or (wanted and type(value) not in wanted):
        raise WrongValue(f"{value!r} is no constant of the type {kind}")
    is_plain = isinstance(value, str) and kind != "json"
    text = str(value) if is_plain else msgspec.json.encode(value).decode()
    return f"{sql_text(text)}::{SQL_TYPES[kind]}"
