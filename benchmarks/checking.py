"""The cost of checking a run of 8,000 records, on a lake of 800,000 and on one of 80,000."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.connectors.measure import within
from benchmarks.harness import ScratchHome, Workload

# Only the checks are timed. Imports would otherwise hide the difference.
_LAND_THEN_CHECK = """
import sys, time
from pathlib import Path
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.home import Home
from pdpp_pipeline.protocol.judge import start_for_all
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.importing import import_trace
from pdpp_pipeline.home.settings.connection import load_connection

connection = load_connection(Home.locate(sys.argv[1]), "bench")
for trace in sys.argv[2:]:
    start = start_for_all(connection.manifest, "run")
    import_trace(connection, Path(trace), start, Ending(), print)
    began = time.process_time()
    audit(connection)
print(time.process_time() - began)
"""
_RUN_RECORDS, _REPEATS = 8000, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=800_000)
    large = parser.parse_args().records
    homes = {}
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as name:
        scratch = Path(name)
        runs = _runs_of_new_records(Workload.generate(scratch / "run", _RUN_RECORDS))
        for records in (large // 10, large):
            workload = Workload.generate(scratch / str(records), records)
            home = homes[records] = ScratchHome.create(workload.folder / "ours", workload)
            home.pdpp("replay", workload.trace(), "--into", "bench")
        # In turns, so that a slow minute of the machine falls on both.
        rounds = [{n: _time_checks(h, runs) for n, h in homes.items()} for _ in range(_REPEATS)]
    seconds = {records: min(times[records] for times in rounds) for records in homes}
    for records, least in seconds.items():
        print(f"lake of {records:9,}: {least:.3f} s CPU")
    ratio = seconds[large] / seconds[large // 10]
    sys.exit(not within("the large lake against the small", ratio, 1.5))


def _runs_of_new_records(workload: Workload) -> list[Path]:
    """Two, under keys of their own and with no deletes. The first warms the process up."""
    lines = workload.trace().read_bytes().split(b"\n")
    kept = [
        line
        for line in lines
        if line.startswith(b'{"type":"RECORD"') and b'"op":"delete"' not in line
    ]
    done = b'{"type":"DONE","status":"succeeded","records_emitted":%d}' % len(kept)
    for mark in ("x", "y"):
        renamed = re.sub(
            rb'"([cma][0-9a-f]{24})"', rb'"\1%s"' % mark.encode(), b"\n".join([*kept, done])
        )
        workload.trace(mark).write_bytes(renamed)
    return [workload.trace("x"), workload.trace("y")]


def _time_checks(home: ScratchHome, runs: list[Path]) -> float:
    copy = home.folder / "copy"
    subprocess.run(["cp", "-Rp", home.root, copy], check=True)
    output = subprocess.check_output([sys.executable, "-c", _LAND_THEN_CHECK, copy, *runs])
    shutil.rmtree(copy)
    return float(output)


if __name__ == "__main__":
    main()
