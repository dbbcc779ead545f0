"""dlt on the workload, set up for speed. Run as: dlt_peer.py rows|arrow|append WORKLOAD FOLDER

It leaves FOLDER/lake.duckdb. `append` is fed Arrow too, and resolves no keys.
"""

import gc
import json
import os
import sys
from pathlib import Path

os.environ |= {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "RUNTIME__LOG_LEVEL": "ERROR",
    "DATA_WRITER__BUFFER_MAX_ITEMS": "50000",
    "DATA_WRITER__FILE_MAX_ITEMS": "100000",  # Several files, so that its workers share them.
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
    "NORMALIZE__WORKERS": "2",
}

import dlt
import duckdb
import orjson
import pyarrow as pa
import pyarrow.json as pa_json

BATCH_ROWS = 50_000
RECORD = b'{"type":"RECORD","stream":"'
# The one object whose shape the manifest does not give.
METADATA = pa.struct({"model": pa.string(), "usage": pa.struct({"ms": pa.int64()})})
TYPES = {
    "text": pa.string(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "bool": pa.bool_(),
    "timestamp": pa.timestamp("us", "UTC"),
    "date": pa.date32(),
}
DLT_TYPES = {
    "string": "text",
    "integer": "bigint",
    "number": "double",
    "boolean": "bool",
    "date-time": "timestamp",
    "date": "date",
}


def dlt_type(schema: dict) -> str:
    kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
    return DLT_TYPES.get(schema.get("format", kind), "json")


def column_hints(stream: dict, mode: str) -> dict[str, dict]:
    """Arrow's nested columns bring their own types."""
    kinds = {name: dlt_type(schema) for name, schema in stream["schema"]["properties"].items()}
    hints = {
        n: {"data_type": kind} for n, kind in kinds.items() if mode == "rows" or kind != "json"
    }
    hints["position"] = {"data_type": "bigint", "dedup_sort": "desc"}
    hints["deleted"] = {"data_type": "bool", "hard_delete": True}
    return hints


def batches(trace: Path, streams: dict[str, dict]):
    held = {name: [] for name in streams}
    with trace.open("rb") as lines:
        for position, message in enumerate(map(orjson.loads, lines)):
            if message["type"] == "RECORD":
                row, rows = message["data"], held[message["stream"]]
                row["position"], row["deleted"] = position, message.get("op") == "delete"
                rows.append(row)
                if len(rows) == BATCH_ROWS:
                    yield message["stream"], rows
                    held[message["stream"]] = []
    yield from ((name, rows) for name, rows in held.items() if rows)


def arrow_type(schema: dict) -> pa.DataType:
    if "items" in schema:
        return pa.list_(arrow_type(schema["items"]))
    if "properties" in schema:
        return pa.struct({key: arrow_type(own) for key, own in schema["properties"].items()})
    kind = dlt_type(schema)
    return METADATA if kind == "json" else pa.string() if kind == "date" else TYPES[kind]


def arrow_batches(trace: Path, streams: dict[str, dict]):
    """Lines are sorted by their first bytes, and pyarrow.json parses them by an explicit schema."""
    held, position = {name.encode(): [] for name in streams}, 0

    def parsed(name: str, lines: list[bytes]) -> tuple[str, pa.Table]:
        nonlocal position
        schema = pa.schema({"op": pa.string(), "data": arrow_type(streams[name]["schema"])})
        options = pa_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        messages = pa_json.read_json(pa.BufferReader(b"".join(lines)), parse_options=options)
        rows = pa.Table.from_struct_array(messages["data"])
        if "date" in rows.column_names:
            rows = rows.drop_columns("date").append_column("date", rows["date"].cast(TYPES["date"]))
        rows = rows.append_column("position", pa.arange(position, position := position + len(rows)))
        lines.clear()
        return name, rows.append_column("deleted", messages["op"].is_valid())

    with trace.open("rb", 2**20) as file:
        for line in file:
            if line.startswith(RECORD):
                name = line[len(RECORD) : line.index(b'"', len(RECORD))]
                held[name].append(line)
                if len(held[name]) == BATCH_ROWS:
                    yield parsed(name.decode(), held[name])
    yield from (parsed(name.decode(), lines) for name, lines in held.items() if lines)


def load(mode: str, workload: Path, folder: Path) -> None:
    streams = {
        s["name"]: s for s in json.loads((workload / "manifest.json").read_text())["streams"]
    }
    columns = {name: column_hints(stream, mode) for name, stream in streams.items()}
    tables = {
        name: dlt.mark.make_hints(
            table_name=name,
            columns=columns[name],
            primary_key=None if mode == "append" else stream["primary_key"],
            write_disposition="append" if mode == "append" else "merge",
        )
        for name, stream in streams.items()
    }

    @dlt.resource(max_table_nesting=0)
    def records():
        read = batches if mode == "rows" else arrow_batches
        for name, items in read(workload / "trace.jsonl", streams):
            yield dlt.mark.with_hints(items, tables[name], create_table_variant=True)

    database = duckdb.connect(
        folder / "lake.duckdb", config={"autoinstall_known_extensions": False}
    )
    pipeline = dlt.pipeline(
        "peer",
        pipelines_dir=str(folder / "pipelines"),
        destination=dlt.destinations.duckdb(database),
        dataset_name="bench",
    )
    pipeline.run(records(), loader_file_format="parquet")
    database.close()


if __name__ == "__main__":
    gc.set_threshold(200_000)  # As pdpp does while it lands.
    load(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
