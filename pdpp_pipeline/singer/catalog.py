"""A tap's catalog: what it says of each stream, and the selection that it is given back."""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec

from pdpp_pipeline.home.settings.declared import properties
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.singer.tap import TapError


class _Metadata(msgspec.Struct):
    breadcrumb: list[str] = []
    metadata: Json = {}


class _Shape(msgspec.Struct):
    schema: Json
    metadata: list[_Metadata] | None = None
    tap_stream_id: str | None = None
    stream: str | None = None
    key_properties: list[str] | str | None = None


@dataclass(frozen=True)
class Entry:
    document: Json

    @property
    def id(self) -> str:
        return str(self.document.get("tap_stream_id") or self.document["stream"])

    @property
    def name(self) -> str:
        return str(self.document.get("stream") or self.id)

    @property
    def schema(self) -> Json:
        return dict(self.document["schema"])

    @property
    def key(self) -> list[str]:
        return field_names(
            self._said("key_properties", "table-key-properties", "view-key-properties")
        )

    @property
    def is_incremental(self) -> bool | None:
        """None where the tap does not say."""
        method = self._said("forced-replication-method", "replication_method", "replication-method")
        if isinstance(method, str):
            return method != "FULL_TABLE"
        return True if self._said("replication_key", "replication-key") else None

    @property
    def unsupported_fields(self) -> list[str]:
        return [
            item["breadcrumb"][1]
            for item in self._metadata
            if len(item["breadcrumb"]) == 2 and item["metadata"].get("inclusion") == "unsupported"
        ]

    @property
    def supported_schema(self) -> Json:
        omitted = self.unsupported_fields
        fields = {f: s for f, s in properties(self.schema).items() if f not in omitted}
        return self.schema | {"properties": fields}

    def selection(self, is_wanted: bool) -> Json:
        """With every field that the tap supports, in all the places where taps look."""
        items = self._metadata
        if all(item["breadcrumb"] for item in items):
            items.append({"breadcrumb": [], "metadata": {}})
        for item in items:
            said = item["metadata"]
            said["selected"] = is_wanted and said.get("inclusion") != "unsupported"
            if "is-view" in said and not item["breadcrumb"]:  # Database taps insist on a method.
                said.setdefault("replication-method", "FULL_TABLE")
        legacy = {} if self.document.get("metadata") else {"selected": is_wanted}
        return {**self.document, "schema": self.schema | legacy, "metadata": items}

    @property
    def _metadata(self) -> list[Json]:
        return [
            {"breadcrumb": item.get("breadcrumb", []), "metadata": dict(item.get("metadata", {}))}
            for item in self.document.get("metadata") or ()
        ]

    def _said(self, *names: str) -> Any:
        own: Json = next(
            (item["metadata"] for item in self._metadata if not item["breadcrumb"]), {}
        )
        return next(filter(None, (self.document.get(n) or own.get(n) for n in names)), None)


def parse_catalog(content: bytes) -> dict[str, Entry]:
    """By the tap's id of each stream."""
    try:
        streams = json.loads(content)["streams"]
        msgspec.convert(streams, list[_Shape])
        return {entry.id: entry for entry in map(Entry, streams)}
    except (ValueError, msgspec.ValidationError) as error:
        problem = str(error)
    except (KeyError, TypeError):
        problem = "it has no list of named streams"
    raise TapError(f"The tap's --discover did not print a Singer catalog: {problem}.")


def field_names(value: Any) -> list[str]:
    return [str(name) for name in value] if isinstance(value, list) else [str(value)] * bool(value)


def plain_name(name: str) -> str:
    """As SQL likes it: public-OrderItems becomes public_order_items."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[\W_]+", "_", words).strip("_") or "stream"


def stream_names(entries: Collection[Entry], taken: Collection[str]) -> dict[str, str]:
    """Our name for each stream, by id."""
    uses = Counter(entry.name for entry in entries)
    names: dict[str, str] = {}
    for entry in entries:
        name = stem = plain_name(entry.name if uses[entry.name] == 1 else entry.id)
        number = 1
        while name in taken or name in names.values():
            number += 1
            name = f"{stem}_{number}"
        names[entry.id] = name
    return names
