"""How right the payments of invented lives are, through `pdpp sync`, and what they cost to build.

python -m benchmarks.payments [--seeds 101 102 ...]
python -m benchmarks.payments --cost
"""

import argparse
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from benchmarks.connectors.measure import Measured
from benchmarks.harness import ScratchHome, measure_all_processes
from pdpp_pipeline.authoring.life.connections import OF_MONEY, connect
from pdpp_pipeline.authoring.life.money import write_money
from pdpp_pipeline.authoring.life.money.scoring import Tally, score
from pdpp_pipeline.home import Home
from pdpp_pipeline.joins.tables import Joined

_PEOPLE = "Robin Vale", ["Sam Okafor", "Priya Nair"]
_END = date(2025, 12, 31)
_SYNC = """
import sys
from pdpp_pipeline import cli
try:
    cli.main()
except SystemExit as end:
    sys.exit(0 if end.code == 3 else end.code)
"""


def sync_life(home: ScratchHome, seed: int, years: int, **options: Any) -> dict[str, Any]:
    """Writes a life's files, syncs them into the home, and returns their truth."""
    files = home.folder / "files"
    is_new = not files.exists()
    files.mkdir(parents=True, exist_ok=True)
    truth = write_money(files, seed, date(_END.year + 1 - years, 1, 1), _END, *_PEOPLE, **options)
    if is_new:
        for name in OF_MONEY:
            connect(Home.locate(home.root).open(), files, name)
    # A life has mistakes on purpose, so a failing check (status 3) is no failure here.
    command: list[object] = [sys.executable, "-c", _SYNC, "sync", "--home", home.root]
    measure_all_processes([*command, *OF_MONEY], home.folder)
    return truth


def _scores(home: ScratchHome, truth: dict[str, Any], *names: str) -> dict[str, Tally]:
    joined = Joined(Home.locate(str(home.root)), names or None)
    with joined.open("payments", "payment_links") as db:
        return score(db, truth)


def _report(totals: dict[str, Tally]) -> None:
    for name, tally in totals.items():
        precision, recall = tally.right / (tally.found or 1), tally.right / (tally.true or 1)
        print(f"{name:36} {tally}  precision {precision:.4f}  recall {recall:.4f}")


def accuracy(folder: Path, seeds: list[int]) -> bool:
    totals: dict[str, Tally] = {}
    for seed in seeds:
        home = ScratchHome(folder / str(seed))
        truth = sync_life(home, seed, 2)
        scores = _scores(home, truth)
        unaided = _scores(home, truth, "chase", "usaa", "amazon")
        for name in ("charges", "merchants, by pairs"):
            scores[f"{name} without the budget"] = unaided[name]
        totals = {name: totals.get(name, Tally(0, 0, 0)) + each for name, each in scores.items()}
    _report(totals)
    charges = totals["charges"]
    exact = ("months", "only in the bank", "only in the budget")
    return (
        all(totals[name].is_exact for name in exact)
        and charges.right >= 0.99 * charges.found
        and charges.right >= 0.97 * charges.true
    )


def _count(home: ScratchHome) -> Measured:
    return home.pdpp("sql", "SELECT count(*) FROM payments")


def cost(folder: Path) -> bool:
    """100,000 payments. Every change to a stream of money builds them anew."""
    import shutil

    home = ScratchHome(folder / "large")
    truth = sync_life(home, 100, 30, scale=6, until=_END - timedelta(1))
    shutil.rmtree(home.root / "joined", ignore_errors=True)
    built, read = _count(home), _count(home)
    print((home.folder / "stdout").read_text(), built, read, sep="\n")
    _report(_scores(home, truth))
    return built.peak_bytes <= 500e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(101, 106)))
    parser.add_argument("--cost", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        passed = cost(Path(scratch)) if arguments.cost else accuracy(Path(scratch), arguments.seeds)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
