"""The CPU of a one-row `pdpp sync`, and of each further stream, in imports of Dagster."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.connectors.measure import within
from benchmarks.harness import ScratchHome, measure_all_processes
from benchmarks.history import STREAM

MANY = 51


def one_row_each(home: ScratchHome, streams: int, key: str) -> float:
    """The first call adds the connection."""
    names = [f"items{number}" for number in range(streams)]
    data = {"id": key, "at": "2024-05-01T00:00:00Z"}
    lines = [{"type": "RECORD", "stream": name, "key": key, "data": data} for name in names]
    lines += [{"type": "STATE", "stream": name, "cursor": key} for name in names]
    lines += [{"type": "DONE", "status": "succeeded", "records_emitted": streams}]
    manifest, trace = home.folder / "manifest.json", home.folder / "trace.jsonl"
    if not manifest.exists():
        home.folder.mkdir()
        manifest.write_text(json.dumps({"streams": [STREAM | {"name": name} for name in names]}))
        home.pdpp("add", "bench", "--manifest", manifest, "--command", f"cat {trace}")
    trace.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return home.pdpp("sync").cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the least of each counts")
    rounds, bare = parser.parse_args().rounds, [sys.executable, "-c", "import dagster"]
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as name:
        narrow, wide = ScratchHome(Path(name, "narrow")), ScratchHome(Path(name, "wide"))
        measured = [
            (
                measure_all_processes([*bare], Path(name)).cpu_seconds,
                one_row_each(narrow, 1, f"key{number}"),
                one_row_each(wide, MANY, f"key{number}"),
            )
            for number in range(rounds + 1)
        ]
    for label, rows in ("in a new home", measured[:1]), ("later", measured[1:]):
        unit, one, many = map(min, zip(*rows, strict=True))
        print(f"{label}: import {unit:.2f} s, one stream {one:.2f} s, {MANY} streams {many:.2f} s")
    limits = [
        within("a one-row sync", one / unit, 1.8),
        within("each further stream", (many - one) / (MANY - 1) / unit, 0.07),
    ]
    sys.exit(not all(limits))


if __name__ == "__main__":
    main()
