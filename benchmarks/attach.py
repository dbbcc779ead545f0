"""A sync with a slow consumer attached, against one with debugging off.

It calls the engine, since Dagster's fixed cost would make the difference look smaller.
"""

import argparse
import shlex
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.connectors.measure import measure_command, within
from benchmarks.harness import ScratchHome, Workload
from pdpp_pipeline.debugging.attach import NotRunning, open_session

LIMIT = 1.05
_SECONDS_BETWEEN_POLLS = 0.25
_SYNC = """
from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.settings.connection import load_connection
raise SystemExit(sync(load_connection(Home.locate(), "bench")).cause or None)
"""


def _consume(home: ScratchHome) -> int:
    """A few events and a snapshot, four times a second. Returns how many events it saw."""
    seen = 0
    with suppress(NotRunning), open_session(home.root, "bench") as session:
        while True:
            seen += len(session.poll(max_events=5).events)
            session.snapshot()
            time.sleep(_SECONDS_BETWEEN_POLLS)
    return seen


def _ratio(scratch: Path, workload: Workload) -> float:
    """Both run at the same time, so that a busy machine slows them alike."""
    command = shlex.join(["sh", "-c", 'read -r start; cat "$0"', str(workload.trace())])
    homes, seen = [ScratchHome.create(scratch / n, workload, command) for n in ("off", "on")], 0
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(
                measure_command,
                [sys.executable, "-c", _SYNC],
                home.folder,
                env={"PDPP_HOME": str(home.root), "PDPP_DEBUG": switch},
            )
            for home, switch in zip(homes, "01", strict=True)
        ]
        while not runs[1].done():
            seen += _consume(homes[1])
            time.sleep(0.05)
    off, attached = (run.result().cpu_seconds for run in runs)
    if not seen:
        sys.exit("The consumer saw no event, so nothing was measured. Use more records.")
    for home in homes:
        home.require(workload.expected("trace"))
        shutil.rmtree(home.folder)
    print(f"{off:.2f} s CPU off, {attached:.2f} s attached, {seen} events read", flush=True)
    return attached / off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as scratch:
        workload = Workload.generate(Path(scratch, "workload"), arguments.records)
        ratio = median(_ratio(Path(scratch), workload) for _ in range(arguments.repeats))
    sys.exit(not within("CPU with a slow consumer, against none", ratio, LIMIT))


if __name__ == "__main__":
    main()
