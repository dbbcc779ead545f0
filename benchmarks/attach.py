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


def _cpu_seconds(folder: Path, workload: Workload, is_attached: bool) -> float:
    command = shlex.join(["sh", "-c", 'read -r start; cat "$0"', str(workload.trace())])
    home, seen = ScratchHome.create(folder, workload, command), 0
    env = {"PDPP_HOME": str(home.root), "PDPP_DEBUG": str(int(is_attached))}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(measure_command, [sys.executable, "-c", _SYNC], folder, env=env)
        while is_attached and not run.done():
            seen += _consume(home)
            time.sleep(0.05)
    measured = run.result()
    if is_attached and not seen:
        sys.exit("The consumer saw no event, so nothing was measured. Use more records.")
    home.require(workload.expected("trace"))
    shutil.rmtree(folder)
    label = f"attached, {seen} events read" if is_attached else "off"
    print(f"{label:28}{measured.cpu_seconds:.2f} s CPU")
    return measured.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=300_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as scratch:
        workload = Workload.generate(Path(scratch, "workload"), arguments.records)
        # They take turns, so that a busy machine slows both alike.
        pairs = [
            [_cpu_seconds(Path(scratch, "home"), workload, attached) for attached in (False, True)]
            for _ in range(arguments.repeats)
        ]
    off, attached = map(min, zip(*pairs, strict=True))
    sys.exit(not within("CPU with a slow consumer, against none", attached / off, LIMIT))


if __name__ == "__main__":
    main()
