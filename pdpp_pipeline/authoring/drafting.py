"""A stream's declaration, guessed from sample records."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from pdpp_pipeline.authoring.samples import Sample
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.protocol.schemas import TYPE_NAMES, Json
from pdpp_pipeline.protocol.times import moment_of, parse_date, parse_instant

MADE_UP_KEY = "row_id"
_ID_NAME = re.compile(r"(^|_)(id|uuid|guid|key|ref|reference)$")
_CODE_NAME = re.compile(r"(^|_)(id|isbn\d*|zip|code|phone|number)$")  # Digits, yet no quantity.
_LATER_TIME = re.compile(r"updat|modif|edit|end|finish")
# Leading zeros and very long numbers stay text: converting them would lose something.
_CELLS = {
    "integer": re.compile(r"-?(0|[1-9]\d{0,14})", re.ASCII),
    "number": re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?", re.ASCII),
    "boolean": re.compile(r"true|false", re.IGNORECASE),
}


@dataclass(frozen=True)
class Field:
    name: str
    column: str  # As the source names it.
    types: list[str]
    values: list[Any]  # Those that are not empty.

    @property
    def is_text(self) -> bool:
        return self.types == ["string"]

    @property
    def is_time(self) -> bool:
        return self.is_text and bool(self.values) and all(map(moment_of, self.values))

    @property
    def is_words(self) -> bool:
        has_letters = self.is_text and any(re.search(r"[^\W\d_]{2}", v) for v in self.values)
        return has_letters and not self.is_time and not _ID_NAME.search(self.name)


@dataclass(frozen=True)
class Draft:
    stream: str
    fields: list[Field]
    key: list[Field]  # Empty when the key must be made up.
    records: int

    @property
    def key_names(self) -> list[str]:
        return [field.name for field in self.key] or [MADE_UP_KEY]

    @property
    def time_field(self) -> str | None:
        times = [field for field in self.fields if field.is_time]
        times.sort(key=lambda field: (bool(_LATER_TIME.search(field.name)), -len(field.values)))
        return times[0].name if times else None

    def declaration(self) -> Json:
        properties = {field.name: self._schema(field) for field in self.fields}
        if not self.key:
            made_up = "A hash of the record, and a count of identical ones."
            properties = {MADE_UP_KEY: {"type": "string", "description": made_up}} | properties
        searched = [field.name for field in self.fields if field.is_words]
        return {
            "name": self.stream,
            "description": "One row for each record of the export.",
            "semantics": "mutable_state",
            "primary_key": self.key_names,
            **({"consent_time_field": self.time_field} if self.time_field else {}),
            "incremental": True,
            "schema": {"type": "object", "properties": properties, "required": self.key_names},
            **({"query": {"search": {"lexical_fields": searched}}} if searched else {}),
            "coverage_statement": {
                "kind": "curated_subset",
                "included": "Every record of every export that was read.",
                "omitted": "Whatever the source leaves out of its export.",
                "rationale": "Nobody has compared the export with the source yet.",
            },
        }

    def _schema(self, field: Field) -> Json:
        # A sample cannot show that a field is never empty.
        types = field.types if field in self.key else [*field.types, "null"]
        schema: Json = {"type": types[0] if len(types) == 1 else types}
        for form, parse in (("date-time", parse_instant), ("date", parse_date)):
            if field.is_time and all(map(parse, field.values)):
                schema["format"] = form
        schema["description"] = f"The source's {field.column}."
        if len(field.values) < self.records:
            schema["x_pdpp_sparse"] = "Some records of the sample lack it."
        return schema


def draft_stream(sample: Sample, stream: str, key_columns: list[str]) -> Draft:
    fields: list[Field] = []
    for column in dict.fromkeys(column for item in sample.items for column in item):
        name = plain_name(column, "field")
        while name == MADE_UP_KEY or any(field.name == name for field in fields):
            name += "_2"
        values = [item[column] for item in sample.items if item.get(column) is not None]
        if sample.suffix == ".csv":
            values = [value for value in values if value]
        types = _cell_types(name, values) if sample.suffix == ".csv" else _json_types(values)
        fields.append(Field(name, column, types, values))
    count = len(sample.items)
    if key_columns:
        return Draft(stream, fields, _given_key(fields, key_columns, count), count)
    named = [field for field in fields if _ID_NAME.search(field.name)]
    named.sort(key=lambda field: field.name != "id")
    return Draft(stream, fields, [f for f in named if _identifies([f], count)][:1], count)


def plain_name(text: str, fallback: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", letters).lower()
    name = re.sub(r"[^a-z0-9]+", "_", spaced).strip("_")[:60]
    return name if name[:1].isalpha() else f"{fallback}_{name}".rstrip("_")


def _cell_types(name: str, cells: list[str]) -> list[str]:
    fitting = (kind for kind, form in _CELLS.items() if all(map(form.fullmatch, cells)))
    return [next(fitting, "string") if cells and not _CODE_NAME.search(name) else "string"]


def _json_types(values: list[Any]) -> list[str]:
    types = {TYPE_NAMES[type(value)] for value in values}
    return sorted(types - {"integer"} if "number" in types else types) or ["string"]


def _given_key(fields: list[Field], columns: list[str], count: int) -> list[Field]:
    known = {name: field for field in fields for name in (field.name, field.column)}
    for column in columns:
        if column not in known:
            raise UsageError(f"The sample has no field {column!r}. {suggestion(column, known)}")
    key = [known[column] for column in dict.fromkeys(columns)]
    if not _identifies(key, count):
        raise UsageError(
            f"{', '.join(columns)} is empty or repeated in the sample, so it is no key."
            " Add another --key, or leave it out to have one made up."
        )
    return key


def _identifies(key: list[Field], count: int) -> bool:
    is_plain = all(set(f.types) <= {"string", "integer"} and "" not in f.values for f in key)
    if not is_plain or any(len(field.values) < count for field in key):
        return False
    return len({*zip(*(map(str, field.values) for field in key), strict=True)}) == count
