"""Time a connector as a process of its own, and hold figures from one run against each other."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pdpp_pipeline.authoring.conformance.bundle import Json, find_bundle
from pdpp_pipeline.authoring.conformance.trial import scratch_environment, start_message

MB = 1_000_000


@dataclass
class Measured:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int
    records: int = 0
    state: Json = field(default_factory=dict)

    def __str__(self) -> str:
        return (
            f"{self.wall_seconds:6.2f} s wall {self.cpu_seconds:6.2f} s CPU "
            f"{self.peak_bytes / MB:5.0f} MB peak {self.records:9,} records"
        )


def measure_command(
    command: list[str], scratch: Path, stdin: bytes = b"", env: dict[str, str] | None = None
) -> Measured:
    """Its stdout goes to `scratch/stdout`, as a sync's goes to the trace.

    On Linux a child's peak starts at its parent's size, so generate the input as a stream.
    """
    environment = scratch_environment(scratch) | (env or {})
    began = time.monotonic()
    with (scratch / "stdout").open("wb") as stdout:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, env=environment)
        assert process.stdin
        process.stdin.write(stdin)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        with (scratch / "stdout").open("rb") as output:
            output.seek(max(0, (scratch / "stdout").stat().st_size - 1000))
            sys.exit(f"{command} exited with {process.returncode}:\n{output.read()!r}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(time.monotonic() - began, usage.ru_utime + usage.ru_stime, peak)


def measure_connector(
    key: str,
    options: Json,
    scratch: Path,
    state: Json | None = None,
    env: dict[str, str] | None = None,
) -> Measured:
    """Runs with the same `scratch` share a working folder. Pass on `state` to resume."""
    bundle = find_bundle(key)
    start = json.dumps(start_message(bundle, options, state)).encode() + b"\n"
    measured = measure_command(bundle.command, scratch, start, env)
    with (scratch / "stdout").open("rb") as output:
        for line in output:
            if line.startswith(b'{"type":"RECORD"'):
                measured.records += 1
            elif (message := json.loads(line))["type"] == "STATE":
                measured.state[message["stream"]] = message["cursor"]
    (scratch / "stdout").unlink()
    return measured


def first_and_second_run(
    key: str, name: str, write: Callable[[Path], int], label: str
) -> tuple[Measured, Measured]:
    """`write` makes the input, whose name is `name`, and says how many records it must give."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        records = write(scratch / name)
        options = {"path": str(scratch / name)}
        first = measure_connector(key, options, scratch)
        second = measure_connector(key, options, scratch, first.state)
        index = (scratch / "work/index.sqlite").stat().st_size
    if (first.records, second.records) != (records, 0):
        sys.exit(f"Expected {records} and 0 records, got {first.records} and {second.records}.")
    print(f"{label}, first run {first}, index {index / MB:.0f} MB\n{label}, unchanged {second}")
    return first, second


def within(name: str, ratio: float, limit: float) -> bool:
    print(f"{'ok' if ratio <= limit else 'OVER':5}{name}: {ratio:.3f} (limit {limit})")
    return ratio <= limit
