"""`python -m benchmarks.connectors.amazon [ROWS]`: a generated history, 100,000 rows by default."""

import csv
import random
import sys
import time
from pathlib import Path

from pdpp_pipeline.authoring.conformance.bundle import find_bundle

from .measure import MB, Measured, first_and_second_run, within

SAMPLE = "fixtures/layout-b/Your Orders/Your Amazon Orders/Order History.csv"


def write_history(path: Path, rows: int) -> None:
    """Orders of two rows that lie far apart, as in an export sorted by ASIN."""
    with (find_bundle("amazon").folder / SAMPLE).open(encoding="utf-8-sig", newline="") as file:
        model = next(csv.DictReader(file))
    rng = random.Random(1)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, model)
        writer.writeheader()
        for number in range(rows):
            order = number % (rows // 2)
            placed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_200_000_000 + order * 9000))
            price = f"{rng.randrange(200)}.{rng.randrange(100):02}"
            row = {"Order ID": f"111-{order:07}-0000000", "ASIN": f"B{number:09}"}
            row |= dict.fromkeys(("Order Date", "Ship Date"), placed)
            row |= dict.fromkeys(("Unit Price", "Total Amount", "Shipment Item Subtotal"), price)
            writer.writerow(model | row)


def runs(rows: int) -> tuple[Measured, Measured]:
    def write(path: Path) -> int:
        write_history(path, rows)
        return rows + rows // 2

    return first_and_second_run("amazon", "Order History.csv", write, f"{rows:8,} rows")


def main() -> None:
    rows = int(sys.argv[1] if len(sys.argv) > 1 else 100_000)
    small, _ = runs(rows // 10)
    large, unchanged = runs(rows)
    results = [
        within("peak memory over 300 MB", large.peak_bytes / (300 * MB), 1),
        within("CPU for 10 times the rows", large.cpu_seconds / small.cpu_seconds, 12),
        within("CPU unchanged over first", unchanged.cpu_seconds / large.cpu_seconds, 0.05),
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
