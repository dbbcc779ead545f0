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

import psutil

from benchmarks.connectors.measure import measure_command, within
from benchmarks.harness import ScratchHome, Workload
from pdpp_pipeline.debugging.attach import NotRunning, open_session

LIMIT = 1.05
_SECONDS_BETWEEN_POLLS = 0.25
_SYNC = """
import os, sys
with open(sys.argv[1], "w") as file:
    file.write(str(os.getpid()))
from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.home.settings.connection import load_connection
raise SystemExit(sync(load_connection(Home.locate(), "bench")).cause or None)
"""


def _consume(home: ScratchHome) -> tuple[int, int]:
    """Five events and a snapshot at a time. Returns the numbers of events and of requests."""
    seen = polls = 0
    with suppress(NotRunning, psutil.Error), open_session(home.root, "bench") as session:
        sync = psutil.Process(int((home.folder / "pid").read_text()))
        while True:
            seen, polls = seen + len(session.poll(max_events=5).events), polls + 1
            if session.snapshot().phase == "finished":
                break
            # By the run's CPU time: a busy machine would stretch the run, and multiply the polls.
            due = sum(sync.cpu_times()[:2]) + _SECONDS_BETWEEN_POLLS
            while sum(sync.cpu_times()[:2]) < due and sync.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.02)
    return seen, 2 * polls


def _ratio(scratch: Path, workload: Workload) -> float:
    """Both run at the same time, so that a busy machine slows them alike."""
    command = shlex.join(["sh", "-c", 'read -r start; cat "$0"', str(workload.trace())])
    homes, seen = [ScratchHome.create(scratch / n, workload, command) for n in ("off", "on")], 0
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(
                measure_command,
                [sys.executable, "-c", _SYNC, str(home.folder / "pid")],
                home.folder,
                env={"PDPP_HOME": str(home.root), "PDPP_DEBUG": switch},
            )
            for home, switch in zip(homes, "01", strict=True)
        ]
        while not (seen or runs[1].done()):
            seen, requests = _consume(homes[1])
            time.sleep(0.05)
    off, attached = (run.result().cpu_seconds for run in runs)
    if not seen:
        sys.exit("The consumer saw no event, so nothing was measured. Use more records.")
    for home in homes:
        home.require(workload.expected("trace"))
        shutil.rmtree(home.folder)
    print(f"{off:.2f} s CPU off, {attached:.2f} s attached, {requests} requests", flush=True)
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
