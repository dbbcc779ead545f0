"""Ten times the records, in at most 1.25 times the memory and 12 times the time."""

import argparse
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.connectors.measure import MB, Measured, within
from benchmarks.harness import ScratchHome, Workload

STEPS = ("replay", "sync", "audit", "rebuild", "index")
DISK_BYTES_A_RECORD = 3500  # The workload, its recording, the spool, the tables and the index.


def measure(workload: Workload, folder: Path, steps: list[str]) -> Iterator[tuple[str, Measured]]:
    expected = workload.expected("trace")
    connector = shlex.join(["cat", str(workload.trace())])
    landings = {"replay": ["replay", workload.trace(), "--into", "bench"], "sync": ["sync"]}
    for step in [step for step in landings if step in steps] or ["replay"]:
        shutil.rmtree(folder, ignore_errors=True)
        home = ScratchHome.create(folder, workload, connector)
        yield step, home.pdpp(*landings[step])
        home.require(expected)
    if "audit" in steps:
        for path in home.parquet_files:
            path.touch()  # Otherwise the audit remembers what it found in each.
        yield "audit", home.pdpp("audit")
    if "rebuild" in steps:
        yield "rebuild", home.pdpp("rebuild", "bench")
        home.require(expected)
    if "index" in steps:
        yield "index", home.pdpp("search", "café")  # It fails unless the index has every row.
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=800_000, help="of the smaller workload")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--workloads", type=Path, help="keep generated workloads here")
    options = parser.parse_args()
    sizes: list[dict[str, Measured]] = []
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as name:
        scratch, needed = Path(name), 10 * options.records * DISK_BYTES_A_RECORD
        if shutil.disk_usage(scratch).free < needed:
            sys.exit(f"This needs {needed // MB:,} MB free in {scratch.parent}. Set TMPDIR.")
        for records in (options.records, 10 * options.records):
            kept = (options.workloads or scratch).resolve() / str(records)
            sizes.append({})
            workload = Workload.generate(kept, records)
            for step, measured in measure(workload, scratch / "home", options.steps):
                sizes[-1][step], measured.records = measured, records
                print(f"{step:8}{measured}", flush=True)
    small, large = sizes
    limits = []
    for step, few in small.items():
        many = large[step]
        limits.append(within(f"{step}, memory", many.peak_bytes / few.peak_bytes, 1.25))
        limits.append(within(f"{step}, CPU", many.cpu_seconds / few.cpu_seconds, 12))
        limits.append(within(f"{step}, wall time", many.wall_seconds / few.wall_seconds, 12))
    sys.exit(not all(limits))


if __name__ == "__main__":
    main()
