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

BATCH_ROWS = 50_000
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


def column_hints(stream: dict) -> dict[str, dict]:
    hints = {}
    for name, schema in stream["schema"]["properties"].items():
        kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
        hints[name] = {"data_type": DLT_TYPES.get(schema.get("format", kind), "json")}
    hints["position"] = {"data_type": "bigint", "dedup_sort": "desc"}
    hints["deleted"] = {"data_type": "bool", "hard_delete": True}
    return hints


def batches(trace: Path, streams: list[str]):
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


def to_arrow(rows: list[dict], hints: dict[str, dict]) -> pa.Table:
    columns = {}
    for name, hint in hints.items():
        values, kind = [row.get(name) for row in rows], hint["data_type"]
        if kind == "json":
            texts = [None if value is None else orjson.dumps(value) for value in values]
            columns[name] = pa.array(texts, pa.string())
        elif kind in ("timestamp", "date"):
            columns[name] = pa.array(values, pa.string()).cast(TYPES[kind])
        else:
            columns[name] = pa.array(values, TYPES[kind])
    return pa.table(columns)


def load(mode: str, workload: Path, folder: Path) -> None:
    streams = {
        s["name"]: s for s in json.loads((workload / "manifest.json").read_text())["streams"]
    }
    columns = {name: column_hints(stream) for name, stream in streams.items()}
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
        for name, rows in batches(workload / "trace.jsonl", list(streams)):
            items = rows if mode == "rows" else to_arrow(rows, columns[name])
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
