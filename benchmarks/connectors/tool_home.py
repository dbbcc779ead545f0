"""What the benchmarks of `claude_code` and `codex` share."""

import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .measure import MB, Measured, measure_command, measure_connector, within

_WORDS = ("def", "return", "self.rows", "café", "the", "of", '"seed"', "index", "=", "\n", "    ")
_BARE_DECODE = """
import pathlib, sys, msgspec
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open("rb") as file:
        for line in file:
            msgspec.json.decode(line)
"""

WriteHome = Callable[[Path, int], int]  # Fills a folder to a size, and returns its records.


class Figures(NamedTuple):
    first: Measured
    unchanged: Measured
    bare: Measured


def texts(rng: random.Random, median_words: int) -> list[str]:
    """Most are short and a few are very long, as a tool's output is."""
    lengths = (1 + int(rng.lognormvariate(0, 1.2) * median_words) for _ in range(1000))
    return [" ".join(rng.choices(_WORDS, k=length)) for length in lengths]


def measure_home(key: str, write_home: WriteHome, size: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        scratch, home = Path(folder), Path(folder, "input")
        records = write_home(home, size)
        decode = [sys.executable, "-c", _BARE_DECODE, str(home)]
        bare = measure_command(decode, scratch)
        first = measure_connector(key, {"path": str(home)}, scratch)
        # Decoded before and after, so that a change in the machine's load hits both sides.
        bare.cpu_seconds = (bare.cpu_seconds + measure_command(decode, scratch).cpu_seconds) / 2
        unchanged = measure_connector(key, {"path": str(home)}, scratch, first.state)
        index = (scratch / "work/index.sqlite").stat().st_size
    if (first.records, unchanged.records) != (records, 0):
        sys.exit(f"Expected {records} and 0 records, got {first.records} and {unchanged.records}.")
    print(f"{size // MB:5} MB, bare decode {bare}")
    print(f"{size // MB:5} MB, first run   {first}, index {index / MB:.0f} MB")
    print(f"{size // MB:5} MB, unchanged   {unchanged}")
    return Figures(first, unchanged, bare)


def benchmark(key: str, write_home: WriteHome, bare_limit: float | None = None) -> None:
    size = int(sys.argv[1] if len(sys.argv) > 1 else 2000) * MB
    small = measure_home(key, write_home, size // 5).first
    large, unchanged, bare = measure_home(key, write_home, size)
    results = [
        within("peak memory over 400 MB", large.peak_bytes / (400 * MB), 1),
        within("CPU for 5 times the input", large.cpu_seconds / small.cpu_seconds, 6.5),
        within("CPU unchanged over first", unchanged.cpu_seconds / large.cpu_seconds, 0.05),
    ]
    if bare_limit:
        ratio = large.cpu_seconds / bare.cpu_seconds
        results.append(within("CPU over a bare msgspec decode", ratio, bare_limit))
    sys.exit(0 if all(results) else 1)
