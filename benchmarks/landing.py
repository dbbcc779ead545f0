"""`pdpp replay --into` beside the floor. It records, validates, resolves, commits and audits."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.connectors.measure import MB, measure_command, within
from benchmarks.harness import ScratchHome, Workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=800_000)
    records = parser.parse_args().records
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as name:
        scratch = Path(name)
        workload = Workload.generate(scratch / "workload", records)
        script, target = Path(__file__).with_name("floor.py"), scratch / "floor.parquet"
        floor = measure_command(
            [sys.executable, str(script), str(workload.trace()), str(target)], scratch
        )
        home = ScratchHome.create(scratch / "ours", workload)
        landed = home.pdpp("replay", workload.trace(), "--into", "bench")
        home.require(workload.expected("trace"))
        stored = sum(path.stat().st_size for path in (home.root / "lake").rglob("*.parquet"))
        delta = home.pdpp("replay", workload.trace("delta"), "--into", "bench")
        home.require(workload.expected("delta"))
        floor.records, landed.records, delta.records = records, records, records // 100
        print(f"floor {floor}\nland  {landed}\ndelta {delta}")
        print(f"Parquet bytes over trace bytes: {stored / workload.trace().stat().st_size:.3f}")
    limits = [
        within("CPU against the floor", landed.cpu_seconds / floor.cpu_seconds, 4),
        within("peak memory against 1 GB", landed.peak_bytes / (1000 * MB), 1),
    ]
    sys.exit(not all(limits))


if __name__ == "__main__":
    main()
