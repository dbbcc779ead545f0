"""What there is: streams, their fields, and how far to trust them."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.joins.gaps import OpenGap, gaps_of
from pdpp_pipeline.protocol.times import format_instant
from pdpp_pipeline.reading.scope import StoredStream, streams_of
from pdpp_pipeline.store.lake.layout import Column
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.trust import trust_of


@dataclass(frozen=True, kw_only=True)
class StreamInfo:
    connection: str
    stream: str
    available: bool  # False when the connector says that it cannot collect it.
    rows: int
    description: str | None  # Of one that is not available, the reason.
    coverage_statement: dict[str, Any] | None
    tier: str
    guarantees: dict[str, str]
    private_schema: bool
    open_gaps: list[OpenGap] = field(default_factory=list)
    last_synced_at: str | None = None  # Of its connection's last sync that did not fail.


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str  # As rows, filters and SQL spell it.
    type: str
    required: bool
    searchable: bool
    description: str | None


@dataclass(frozen=True, kw_only=True)
class Schema(StreamInfo):
    table: str
    semantics: str
    primary_key: list[str]
    time_field: str | None
    fields: list[Field]
    json_schema: dict[str, Any] | None


def list_streams(connection: Connection) -> list[StreamInfo]:
    shared = _connection_facts(connection)
    held = [StreamInfo(**_facts(s, s.open()[0].rows, shared)) for s in streams_of(connection)]
    absent = [
        replace(
            StreamInfo(**_facts(StoredStream(connection, stream.name), 0, shared)),
            available=False,
            description=stream.reason or None,
        )
        for stream in connection.manifest.unavailable_streams
    ]
    return held + absent


def schema_of(stream: StoredStream) -> Schema:
    (live, layout), declared = stream.open(), stream.declared
    required = {*layout.primary_key, *(declared.required if declared else ())}

    def describe(column: Column) -> Field:
        said = declared.fields.get(column.field, {}).get("description") if declared else None
        return Field(
            name=column.name,
            type=column.kind + ("[]" if column.is_list else ""),
            required=column.field in required,
            searchable=column.field in stream.lexical_fields,
            description=said,
        )

    return Schema(
        **_facts(stream, live.rows, _connection_facts(stream.connection)),
        table=f"{stream.connection.name}.{table_name(stream.name)}",
        semantics="append_only" if layout.append_only else "mutable_state",
        primary_key=list(layout.primary_key),
        time_field=layout.time_field,
        fields=[describe(column) for column in layout.columns],
        json_schema=declared.schema if declared else None,
    )


def _connection_facts(connection: Connection) -> dict[str, Any]:
    trust = trust_of(connection)
    with open_ledger(connection.home, connection.name) as ledger:
        synced = status_of(ledger).last_synced_at
    return {
        "tier": trust.tier,
        "guarantees": trust.guarantees,
        "private_schema": trust.private_schema,
        "open_gaps": gaps_of(StoredStream(connection, s) for s in connection.manifest.streams),
        "last_synced_at": format_instant(synced) if synced else None,
    }


def _facts(stream: StoredStream, rows: int, shared: dict[str, Any]) -> dict[str, Any]:
    declared = stream.declared
    return shared | {
        "connection": stream.connection.name,
        "stream": stream.name,
        "available": True,
        "rows": rows,
        "description": declared.description if declared else "The manifest no longer declares it.",
        "coverage_statement": msgspec.to_builtins(declared and declared.coverage_statement),
        "open_gaps": [gap for gap in shared["open_gaps"] if gap.stream in (None, stream.name)],
    }
