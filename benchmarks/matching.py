"""How right the payments and people of invented lives are, through the real connectors.

python -m benchmarks.matching [--seeds 101 102 ...]
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from datetime import date
from pathlib import Path

from pdpp_pipeline.authoring.life import write_life
from pdpp_pipeline.authoring.life.connections import OF_MONEY, connect
from pdpp_pipeline.authoring.life.scoring import Tally, score_payments, score_people
from pdpp_pipeline.home import Home
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.runs.sync import sync

_TWO_YEARS = date(2024, 1, 1), date(2025, 12, 31)
# The least precision and recall.
_TARGETS = {
    **dict.fromkeys(("months", "only in the bank", "only in the budget"), (1, 1)),
    "charges": (0.99, 0.97),
    "people, by pairs": (1, 0.9),
}


def scores_of(folder: Path, seed: int) -> dict[str, Tally]:
    files, home = folder / "files", Home.locate(folder / "home").open()
    truth = write_life(files, seed, *_TWO_YEARS)
    for key in (*OF_MONEY, "gmail", "slack", "github"):
        sync(connect(home, files, key))
    with Joined(home).open("payments", "payment_links", "identities") as database:
        scores = score_payments(database, truth)
        scores["people, by pairs"] = score_people(database, truth)
    with Joined(home, set(OF_MONEY) - {"ynab"}).open("payments", "payment_links") as database:
        unaided = score_payments(database, truth)
    return scores | {f"{n}, no budget": unaided[n] for n in ("charges", "merchants, by pairs")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(101, 106)))
    totals: dict[str, Tally] = defaultdict(Tally)
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as scratch:
            for name, tally in scores_of(Path(scratch), seed).items():
                totals[name] += tally
    missed = False
    for name, tally in totals.items():
        precision, recall = _TARGETS.get(name, (0, 0))
        is_short = tally.precision < precision or tally.recall < recall
        missed |= is_short
        figures = f"precision {tally.precision:.4f}  recall {tally.recall:.4f}"
        print(f"{'MISS' if is_short else '':5}{name:32}{figures}  {tally}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
