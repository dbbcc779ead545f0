"""How right the people of invented lives are, and what the joined tables cost.

python -m benchmarks.joins [--seeds 201 202 ...]
python -m benchmarks.joins --cost [--messages 800000] [--years-of-payments 30] [--keep DIR]
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from datetime import date
from itertools import accumulate
from pathlib import Path

from benchmarks.connectors.measure import MB, Measured, within
from benchmarks.harness import ScratchHome
from benchmarks.workload import END, START, iso

_TABLES = (
    "SELECT (SELECT count(*) FROM timeline) AS events, (SELECT count(*) FROM people) AS people"
)
_CORRESPONDENTS = 20_000
_LAST_DAY, _DAYS_OF_A_HUNDREDTH = date(2025, 12, 31), 3.65


def accuracy(folder: Path, seeds: list[int]) -> bool:
    from pdpp_pipeline.authoring.life import write_people
    from pdpp_pipeline.authoring.life.connections import connect
    from pdpp_pipeline.authoring.life.money.scoring import Tally
    from pdpp_pipeline.authoring.life.scoring import score_people
    from pdpp_pipeline.home import Home
    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.runs.sync import sync

    total = Tally(0, 0, 0)
    for seed in seeds:
        files, home = folder / str(seed), Home.locate(folder / f"home-{seed}").open()
        truth = write_people(files, seed)
        for key in ("gmail", "slack", "github"):
            sync(connect(home, files, key))
        with Joined(home).open("identities") as database:
            total += (tally := score_people(database, truth))
        print(f"seed {seed}: {tally}", flush=True)
    print(f"{total.found - total.right} false joins, recall {total.right / total.true:.3f}")
    return total.found == total.right >= 0.9 * total.true


def write_mail(path: Path, numbers: list[int], count: int, is_seen: bool) -> None:
    """A run of the Gmail connector. A few correspondents write most, and many write once."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices("aeioubcdfghlmnprst", k=chance.randint(3, 9))) for _ in range(5000)
    ]
    people = []
    for _ in range(_CORRESPONDENTS):
        given, family = chance.choice(words[:300]), chance.choice(words[300:3000])
        address = f"{given}.{family}@{chance.choice(words[:500])}.example"
        people.append({"name": f"{given} {family}".title(), "email": address})
    weights = list(accumulate(1 / rank for rank in range(1, len(people) + 1)))
    with path.open("w") as trace:
        for number in numbers:
            chance.seed(number)
            other, *copied = chance.choices(people[1:], cum_weights=weights[:-1], k=1 + number % 3)
            sender, to = (people[0], other) if number % 5 == 0 else (other, people[0])
            at, key = iso(START + (END - START) * number // count), f"{number:016x}"
            data = {
                "id": key,
                "thread_id": f"{number // 3:016x}",
                "date": at,
                "received_at": at,
                "from_name": sender["name"],
                "from_email": sender["email"],
                "to": [to],
                "cc": copied,
                "bcc": [],
                "is_sent": sender is people[0],
                "is_seen": is_seen,
                "subject": " ".join(chance.choices(words, k=5)),
                "snippet": " ".join(chance.choices(words, k=25)),
            }
            record = {"type": "RECORD", "stream": "messages", "key": key, "data": data}
            trace.write(json.dumps(record) + "\n")
        done = {"type": "DONE", "status": "succeeded", "records_emitted": len(numbers)}
        trace.write(json.dumps(done) + "\n")


def cost(folder: Path, messages: int, years: int) -> bool:
    """The 1% is half new mail and half changed mail from every year, and 1% more payments."""
    from benchmarks.payments import sync_life

    def report(work: str, took: Measured) -> Measured:
        print(f"{work}: {took.cpu_seconds:.1f} s CPU, {took.peak_bytes / MB:.0f} MB", flush=True)
        return took

    def land(numbers: list[int], is_seen: bool) -> Measured:
        write_mail(folder / "trace.jsonl", numbers, messages, is_seen)
        return home.pdpp("replay", folder / "trace.jsonl", "--into", "gmail")

    def land_payments(days_short: float) -> float:
        import resource
        from datetime import timedelta

        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        sync_life(home, 100, years, scale=6, until=_LAST_DAY - timedelta(round(days_short)))
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    home = ScratchHome(folder)
    folder.mkdir(parents=True, exist_ok=True)
    home.pdpp("add", "gmail", "gmail", "--set", f"path={folder}")
    landing = report("landing the mail", land(list(range(messages)), False)).cpu_seconds
    if years:
        landing += (seconds := land_payments(years * _DAYS_OF_A_HUNDREDTH))
        print(f"syncing the payments: {seconds:.1f} s CPU")
    shutil.rmtree(home.root / "joined", ignore_errors=True)
    full = report("a full build", home.pdpp("sql", _TABLES))
    print((folder / "stdout").read_text())
    idle = report("a read with nothing changed", home.pdpp("sql", _TABLES))
    half = messages // 200
    land([*random.Random(1).sample(range(messages), half), *range(messages, messages + half)], True)
    small = report("a build after 1% of the mail", home.pdpp("sql", _TABLES))
    changed = small.cpu_seconds - idle.cpu_seconds
    if years:
        land_payments(0)
        took = report("a build after 1% of the payments", home.pdpp("sql", _TABLES))
        changed += took.cpu_seconds - idle.cpu_seconds
    records = min(home.pdpp("records", "gmail.messages").cpu_seconds for _ in range(3))
    person = home.printed("people", "--limit", "40", "--json")["data"][-1]["id"]
    passed = within("a full build against landing", full.cpu_seconds / landing, 1)
    passed &= within("a build after 1% against landing", changed / landing, 0.1)
    print(f"     against a full build: {changed / (full.cpu_seconds - idle.cpu_seconds):.2f}")
    passed &= within("the peak, in 500 MB", max(full.peak_bytes, small.peak_bytes) / 500 / MB, 1)
    for name, more in {"a day": ["2020-03-14"], "a person": ["--person", person]}.items():
        seconds = min(home.pdpp("timeline", *more).cpu_seconds for _ in range(3))
        passed &= within(f"{name}, {seconds:.2f} s against {records:.2f} s", seconds / records, 2)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(201, 211)))
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("--messages", type=int, default=800_000)
    parser.add_argument("--years-of-payments", type=int, default=30, help="30 have 100,000")
    parser.add_argument("--keep", type=Path, help="leave the homes in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if options.cost:
            sys.exit(not cost(folder, options.messages, options.years_of_payments))
        sys.exit(not accuracy(folder, options.seeds))


if __name__ == "__main__":
    main()
