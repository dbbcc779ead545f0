"""What the benchmarks of the two banks share."""

import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path

from .measure import MB, Measured, measure_connector, within

Row = tuple[date, int, str]


def rows_newest_first(count: int) -> Iterator[Row]:
    """Ten years of them. The same count gives the same rows."""
    rng = random.Random(1)
    for number in range(count):
        day = date(2025, 12, 31) - timedelta(number * 3650 // count)
        shop = f"EXAMPLE SHOP {rng.randrange(500):03}      ANYTOWN      OR"
        yield day, rng.choice((-450, -275, rng.randrange(-20_000, 20_000))), shop


def _runs(key: str, write: Callable[[Path, int], None], count: int) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        account = scratch / "checking-4321"
        account.mkdir()
        write(account, count)
        options = {"path": str(account)}
        first = measure_connector(key, options, scratch)
        second = measure_connector(key, options, scratch, first.state)
    if not count < first.records <= count + 2 or second.records:  # With an account and a balance.
        sys.exit(f"Expected {count} rows and then none, got {first.records} and {second.records}.")
    print(f"{count:9,} rows, first run {first}\n{count:9,} rows, unchanged {second}")
    return first


def benchmark(key: str, inputs: dict[str, Callable[[Path, int], None]]) -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    results = []
    for name, write in inputs.items():
        print(name)
        small, large = _runs(key, write, count // 10), _runs(key, write, count)
        results += [
            within("peak memory over 300 MB", large.peak_bytes / (300 * MB), 1),
            within("CPU for 10 times the rows", large.cpu_seconds / small.cpu_seconds, 12),
        ]
    sys.exit(0 if all(results) else 1)
