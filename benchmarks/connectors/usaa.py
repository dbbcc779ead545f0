"""`python -m benchmarks.connectors.usaa [ROWS]`: a generated export, 100,000 rows by default."""

from pathlib import Path

from .bank_runs import benchmark, rows_newest_first


def write_export(folder: Path, count: int) -> None:
    with (folder / "bk_download.csv").open("w") as out:
        out.write("Date,Description,Original Description,Category,Amount,Status\n")
        for day, cents, shop in rows_newest_first(count):
            out.write(f'{day},"{shop[:16].title()}","{shop}",Shopping,{cents / 100:.2f},Posted\n')


if __name__ == "__main__":
    benchmark("usaa", {"One CSV": write_export})
