"""What the joined tables cost, against landing their rows and against `pdpp records`.

python -m benchmarks.joins [--messages 800000] [--years-of-payments 30] [--keep DIR]
"""

import argparse
import json
import random
import sys
import tempfile
from datetime import date, timedelta
from itertools import accumulate
from pathlib import Path

from benchmarks.connectors.measure import MB, Measured, within
from benchmarks.harness import ScratchHome, measure_all_processes
from benchmarks.workload import END, START, iso

_TABLES = "SELECT count(*) AS events, count(DISTINCT person_id) AS people FROM timeline"
# The connectors are processes of their own, so this one's CPU time is that of the landing.
_SYNC_MONEY = """
import sys, time
from datetime import date
from pathlib import Path
from pdpp_pipeline.authoring.life.connections import OF_MONEY, connect
from pdpp_pipeline.authoring.life.money import write_money
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import load_connections
from pdpp_pipeline.runs.sync import sync

home, files = Home.locate(sys.argv[1]).open(), Path(sys.argv[2])
first, last, until = map(date.fromisoformat, sys.argv[3:])
write_money(files, 100, first, last, "Robin Vale", ["Sam Okafor"], scale=6, until=until)
present, began = load_connections(home), time.process_time()
for key in OF_MONEY:
    assert not sync(present.get(key) or connect(home, files, key)).failed
print(time.process_time() - began)
"""
_CORRESPONDENTS = 20_000
_LAST_DAY, _DAYS_OF_A_HUNDREDTH = date(2025, 12, 31), 3.65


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


def report(work: str, took: Measured) -> Measured:
    print(f"{work}: {took.cpu_seconds:.1f} s CPU, {took.peak_bytes / MB:.0f} MB", flush=True)
    return took


def land_mail(home: ScratchHome, numbers: list[int], count: int, is_seen: bool) -> Measured:
    write_mail(trace := home.folder / "trace.jsonl", numbers, count, is_seen)
    return home.pdpp("replay", trace, "--into", "gmail")


def land_payments(home: ScratchHome, years: int, days_short: float) -> float:
    first, until = date(_LAST_DAY.year + 1 - years, 1, 1), _LAST_DAY - timedelta(round(days_short))
    arguments = home.root, home.folder / "files", first, _LAST_DAY, until
    measure_all_processes([sys.executable, "-c", _SYNC_MONEY, *arguments], home.folder)
    return float((home.folder / "stdout").read_text())


def cost(folder: Path, messages: int, years: int) -> bool:
    """The 1% is half new mail and half changed mail from every year, and 1% more payments."""
    home = ScratchHome(folder)
    folder.mkdir(parents=True, exist_ok=True)
    home.pdpp("add", "gmail", "gmail", "--set", f"path={folder}")
    mail = report("landing the mail", land_mail(home, list(range(messages)), messages, False))
    money = land_payments(home, years, years * _DAYS_OF_A_HUNDREDTH)
    print(f"landing the payments: {money:.1f} s CPU")
    landing = mail.cpu_seconds + money
    full = report("a full build", home.pdpp("sql", _TABLES))
    print((folder / "stdout").read_text())
    idle = report("a read with nothing changed", home.pdpp("sql", _TABLES))

    half = messages // 200
    changed = [*random.Random(1).sample(range(messages), half), *range(messages, messages + half)]
    land_mail(home, changed, messages, True)
    builds = [report("a build after 1% of the mail", home.pdpp("sql", _TABLES))]
    land_payments(home, years, 0)
    builds.append(report("a build after 1% of the payments", home.pdpp("sql", _TABLES)))
    small = sum(build.cpu_seconds - idle.cpu_seconds for build in builds)

    passed = within("a full build against landing", full.cpu_seconds / landing, 1)
    passed &= within("the builds after 1% against landing", small / landing, 0.1)
    print(f"     against a full build: {small / (full.cpu_seconds - idle.cpu_seconds):.2f}")
    peak = max(build.peak_bytes for build in (full, *builds))
    passed &= within("the peak, in 500 MB", peak / 500 / MB, 1)
    records = min(home.pdpp("records", "gmail.messages").cpu_seconds for _ in range(3))
    person = home.printed("people", "--limit", "40", "--json")["data"][-1]["id"]
    for name, more in {"a day": ["2020-03-14"], "a person": ["--person", person]}.items():
        seconds = min(home.pdpp("timeline", *more).cpu_seconds for _ in range(3))
        passed &= within(f"{name}, {seconds:.2f} s against {records:.2f} s", seconds / records, 2)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=800_000)
    parser.add_argument("--years-of-payments", type=int, default=30, help="30 have 121,000")
    parser.add_argument("--keep", type=Path, help="leave the home in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        sys.exit(not cost(folder, options.messages, options.years_of_payments))


if __name__ == "__main__":
    main()
